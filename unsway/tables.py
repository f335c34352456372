"""Rows from a user's JSONL, CSV or TSV file, each of which knows its line."""

import csv
import io
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unsway.errors import InputError

MOST_BYTES = 200_000_000
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 20  # rows, to allow for a title and notes above it


@dataclass(frozen=True)
class Row:
    place: str
    cells: dict[str, Any]
    """The row as written, under its own column names."""

    def get(self, column: str) -> Any:
        return next((value for name, value in self.cells.items() if _key(name) == _key(column)), None)

    def text(self, column: str, optional: bool = False) -> str:
        value = self.get(column)
        if value is not None and not isinstance(value, str):
            raise InputError(f"{self.place}: {column!r} must be text, not {value!r:.40}.")
        if not optional and not (value or "").strip():
            raise InputError(f"{self.place}: {column!r} is missing or empty.")
        return value or ""


def read_text(path: str | os.PathLike[str]) -> str:
    try:
        if os.path.getsize(path) > MOST_BYTES:
            raise InputError(f"{path} is larger than the limit of {MOST_BYTES // 10**6} MB.")
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 ('CSV UTF-8' in Excel).") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_rows(path: str | os.PathLike[str], required: Sequence[str]) -> Iterator[Row]:
    """`required` names the columns that tell the header from a title. "a/b" means either a or b."""
    suffix = Path(path).suffix.lower()
    if suffix in (".jsonl", ".ndjson"):
        return _json_rows(path)
    if suffix in (".csv", ".tsv", ".txt"):
        return _delimited_rows(path, required)
    raise InputError(f"{path}: expected a .jsonl, .csv or .tsv file.")


def _key(name: str) -> str:
    return name.strip().casefold()


def _json_rows(path: str | os.PathLike[str]) -> Iterator[Row]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        place = f"{path}, line {number}"
        try:
            cells = json.loads(line)
        except json.JSONDecodeError as error:
            raise InputError(f"{place}: not one whole JSON object ({error.msg}).") from error
        if not isinstance(cells, dict):
            raise InputError(f"{place}: expected a JSON object.")
        yield Row(place, cells)


def _find_header(path: str | os.PathLike[str], text: str, required: Sequence[str]) -> tuple[int, str]:
    for number, line in enumerate(text.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]):
        for separator in _SEPARATORS:
            names = {_key(name.strip(' "')) for name in line.split(separator)}
            if all(names & set(_key(column).split("/")) for column in required):
                return number, separator
    wanted = " and ".join(" or ".join(map(repr, column.split("/"))) for column in required)
    raise InputError(f"{path}: found no header row that names {wanted}.")


def _delimited_rows(path: str | os.PathLike[str], required: Sequence[str]) -> Iterator[Row]:
    text = read_text(path)
    skipped, separator = _find_header(path, text, required)
    body = io.StringIO(text.split("\n", skipped)[-1])
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        header = [name.strip() for name in next(reader)]
        names = [_key(name) for name in header if name]
        if len(set(names)) < len(names):
            raise InputError(f"{path}, line {line}: two columns have the same name.")
        line = skipped + reader.line_num + 1
        for cells in reader:
            place, line = f"{path}, line {line}", skipped + reader.line_num + 1
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(f"{place}: more cells than columns. Quote text that holds {separator!r}.")
            if any(cell.strip() for cell in cells) and [_key(cell) for cell in cells if cell] != names:
                yield Row(place, {name: cell.strip() for name, cell in zip(header, cells, strict=False) if name})
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Check the quotation marks.") from error
