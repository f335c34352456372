"""`unsway run`: a team's answers to a table without labels, written beside each row's own columns."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from pydantic_core import to_jsonable_python

from unsway.errors import InputError, RunError
from unsway.evaluation.data.items import OwnColumns
from unsway.evaluation.data.sources import read_cases
from unsway.evaluation.run.batches import Kept, answer_all
from unsway.graphs.team.graph import Recipe
from unsway.storage.files import require_writable, write_whole
from unsway.storage.tables import column_key

SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl")
_EXACT_BELOW, _LONGEST_CELL = 10**15, 32_767  # in Excel
_RESULTS = ("answer", "confidence", "votes", "rationale", "warnings")


def answer_table(recipe: Recipe, cases: str, out: Path, own: OwnColumns, concurrency: int) -> list[str]:
    """Returns the error of each row that failed."""
    if out.suffix.lower() not in SUFFIXES:
        raise InputError(f"--out must end in one of: {', '.join(SUFFIXES)}.")
    if out.resolve() == Path(cases).resolve():
        raise InputError("--out must not be the file of cases.")
    require_writable(out)
    rows, items = read_cases(cases, own)
    log = out.with_suffix(".progress")
    results = answer_all(recipe, items, _kept, log, concurrency)
    columns = list(dict.fromkeys(name for row in rows for name in row.cells))
    keys = dict.fromkeys([*_RESULTS, *(key for result in results for key in result)])
    added = {key: _free_name(key, columns) for key in keys}
    table = [
        {name: row.cells.get(name) for name in columns} | {name: result.get(key) for key, name in added.items()}
        for row, result in zip(rows, results, strict=True)
    ]
    write_whole(out, _written(table, out.suffix.lower()))
    return [result["error"] for result in results if "error" in result]


def _kept(output: Mapping[str, Any]) -> Kept:
    if output["answer"] is None and (failed := [turn for turn in output["turns"] if turn["abstained"] == "failed"]):
        raise RunError(f"{failed[0]['agent']} failed: {failed[0]['error']}")  # so that the row is asked again
    return {key: to_jsonable_python(output[key]) for key in (*_RESULTS, "structured_response") if key in output}


def _free_name(name: str, columns: Sequence[str]) -> str:
    return _free_name(f"team_{name}", columns) if name in map(column_key, columns) else name


def _written(table: Sequence[Mapping[str, Any]], suffix: str) -> str | bytes:
    if suffix == ".jsonl":
        return "".join(f"{json.dumps(row)}\n" for row in table)
    grid = [[_cell(value) for value in row] for row in (list(table[0]), *(row.values() for row in table))]
    if suffix == ".xlsx":
        return _workbook(grid)
    text = io.StringIO()
    csv.writer(text, delimiter="\t" if suffix == ".tsv" else ",").writerows([map(_defused, row) for row in grid])
    return f"\ufeff{text.getvalue()}"  # without the mark, Excel does not read UTF-8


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
