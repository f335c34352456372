"""Writing rows as CSV, TSV, xlsx or JSONL, so that no text becomes a formula."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import cast

from unsway.errors import InputError
from unsway.storage.files import write_whole

SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl")
_EXACT_BELOW, _LONGEST_CELL = 10**15, 32_767  # in Excel


def write_table(path: Path, table: Sequence[Mapping[str, object]]) -> None:
    """Every row has the same keys, in the same order."""
    write_whole(path, _written(table, path.suffix.lower()))


def _written(table: Sequence[Mapping[str, object]], suffix: str) -> str | bytes:
    if suffix == ".jsonl":
        return "".join(f"{json.dumps(row)}\n" for row in table)
    grid = [
        [_cell(value) for value in row] for row in (list(table[0] if table else ()), *(row.values() for row in table))
    ]
    if suffix == ".xlsx":
        return _workbook(grid)
    text = io.StringIO()
    csv.writer(text, delimiter="\t" if suffix == ".tsv" else ",").writerows([map(_defused, row) for row in grid])
    return "\ufeff" * (not text.getvalue().isascii()) + text.getvalue()  # without the mark, Excel does not read UTF-8


def _cell(value: object) -> str | float:
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False) if value else ""
    is_exact = isinstance(value, float) or (isinstance(value, int) and abs(value) < _EXACT_BELOW)
    return "" if value is None else cast(float, value) if is_exact else str(value)


def _defused(cell: str | float) -> str | float:
    """A spreadsheet would run a text that begins like a formula. A negative number is none."""
    if not isinstance(cell, str) or not cell.lstrip().startswith(("=", "+", "-", "@")):
        return cell
    return cell if cell[1:].replace(".", "", 1).isdecimal() and cell[0] == "-" else f"'{cell}"


def _workbook(grid: Sequence[Sequence[str | float]]) -> bytes:
    from openpyxl import Workbook  # slow to load
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    workbook, saved = Workbook(), io.BytesIO()
    for number, row in enumerate(grid, 1):
        for column, value in enumerate(row, 1):
            if len(str(value)) > _LONGEST_CELL:
                raise InputError(
                    f"Row {number} has a cell that is too long for Excel. Give --out a .csv or .jsonl file."
                )
            cell = workbook.worksheets[0].cell(number, column)
            cell.value = ILLEGAL_CHARACTERS_RE.sub(" ", value) if isinstance(value, str) else value
            cell.data_type = "s" if isinstance(value, str) else cell.data_type
    workbook.save(saved)
    return saved.getvalue()
