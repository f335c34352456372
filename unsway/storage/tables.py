"""Rows from a user's JSONL, JSON, CSV, TSV or xlsx file, each of which knows its place."""

import csv
import json
import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from unsway.errors import InputError
from unsway.storage.files import MAX_BYTES
from unsway.storage.workbooks import sheet_rows, sheet_titles

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx")
_SEPARATORS = ",;\t|"
_ROW_LISTS = ("examples", "data", "rows", "records", "items", "questions")
_HEADER_WITHIN = 20  # rows, to allow for a title and notes above it

FilePath = str | os.PathLike[str]
Grid = Iterator[tuple[str, list[str]]]
"""Each row's place and cells."""


class NoHeader(InputError):
    pass


class BadQuoting(InputError):
    """Before a header is found, this only means that the separator is another."""


@dataclass(frozen=True)
class Row:
    place: str
    cells: dict[str, Any]
    """The row as written, under its own column names."""
    around: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """What its JSON document holds beside the rows."""
    used: set[str] = field(default_factory=set, compare=False)
    """The keys of the columns that have been read."""

    @cached_property
    def by_key(self) -> dict[str, Any]:
        return {column_key(name): value for name, value in self.cells.items()}

    def key_of(self, column: str) -> str | None:
        """`column` may be "a/b", for whichever of the two comes first."""
        return next((name for name in _alternatives(column) if self.by_key.get(name) is not None), None)

    def get(self, column: str) -> Any:
        if (key := self.key_of(column)) is None:
            return None
        self.used.add(key)
        return self.by_key[key]

    def text(self, column: str, optional: bool = False) -> str:
        value, name = self.get(column), column.partition("/")[0]
        if value is not None and not isinstance(value, str):
            raise InputError(f"{self.place}: {name!r} must be text, not {value!r:.40}.")
        if not optional and not (value or "").strip():
            raise InputError(f"{self.place}: {name!r} is missing or empty.")
        return value or ""


def column_key(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").split())


def _alternatives(column: str) -> list[str]:
    return [column_key(name) for name in (column, *column.split("/"))]


@contextmanager
def _opened(path: FilePath, most_bytes: int = MAX_BYTES) -> Iterator[TextIO]:
    try:
        if os.path.getsize(path) > most_bytes:
            raise InputError(f"{path} is larger than the limit of {most_bytes // 10**6} MB.")
        with open(path, encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 ('CSV UTF-8' in Excel).") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def read_text(path: FilePath, most_bytes: int = MAX_BYTES) -> str:
    with _opened(path, most_bytes) as file:
        return file.read()


def read_rows(path: FilePath, required: Sequence[str], *or_else: Sequence[str]) -> Iterator[Row]:
    """`required`, or one of `or_else`, names the columns that tell the header from a title. "a/b" means a or b."""
    suffix = Path(path).suffix.lower()
    if suffix in (".jsonl", ".ndjson"):
        return _json_lines(path)
    if suffix == ".json":
        return _json_document(path)
    for separator, grid in grids(path):
        with suppress(BadQuoting):
            for place, cells in islice(grid, _HEADER_WITHIN):
                header = Row(place, dict.fromkeys(cells, ""))
                if any(all(map(header.key_of, columns)) for columns in (required, *or_else)):
                    return _under_header(place, cells, grid, separator)
    wanted = " and ".join(" or ".join(map(repr, column.split("/"))) for column in required)
    raise NoHeader(f"{path}: found no header row that names {wanted}.")


def grids(path: FilePath) -> Iterator[tuple[str, Grid]]:
    """The ways to read a file as a table: one for each separator, or for each sheet."""
    suffix = Path(path).suffix.lower()
    if suffix == ".xlsx":
        return (("", sheet_rows(path, title)) for title in sheet_titles(path))
    if suffix in (".csv", ".tsv", ".txt"):
        return ((separator, _delimited(path, separator)) for separator in _SEPARATORS)
    raise InputError(f"{path}: expected a file that ends in {', '.join(SUFFIXES)}.")


def _json_lines(path: FilePath) -> Iterator[Row]:
    with _opened(path) as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                try:
                    yield _json_row(f"{path}, line {number}", json.loads(line))
                except json.JSONDecodeError as error:
                    raise InputError(f"{path}, line {number}: not one whole JSON object ({error.msg}).") from error


def _json_document(path: FilePath) -> Iterator[Row]:
    """A list of objects, perhaps under a key such as "data", or an object of objects."""
    try:
        document = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return _json_lines(path)
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from error
    if isinstance(document, list):
        listed, around = document, {}
    elif isinstance(document, dict) and all(isinstance(entry, dict) for entry in document.values()):
        return (_json_row(f"{path}, entry {name}", entry) for name, entry in document.items())
    else:
        around = _json_row(f"{path}, entry 1", document).by_key
        lists = [around[key] for key in _ROW_LISTS if isinstance(around.get(key), list) and "question" not in around]
        if len(lists) > 1:
            raise InputError(f"{path} holds several lists of rows. Keep one of: {', '.join(_ROW_LISTS)}.")
        listed = lists[0] if lists else [document]
    return (_json_row(f"{path}, entry {number}", entry, around) for number, entry in enumerate(listed, 1))


def _json_row(place: str, cells: Any, around: Mapping[str, Any] | None = None) -> Row:
    if not isinstance(cells, dict):
        raise InputError(f"{place}: expected a JSON object.")
    return Row(place, cells, around or {})


def _delimited(path: FilePath, separator: str) -> Grid:
    if separator == "\t":
        try:
            deque(_records(path, separator), maxlen=0)
        except BadQuoting:  # many programs quote nothing between tabs, so a quotation mark is text
            yield from _records(path, separator, quoting=csv.QUOTE_NONE)
            return
    yield from _records(path, separator)


def _records(path: FilePath, separator: str, **dialect: Any) -> Grid:
    with _opened(path) as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True, **dialect)
        line = 1
        try:
            for cells in reader:
                if any(cell.strip() for cell in cells):
                    yield f"{path}, line {line}", [cell.strip() for cell in cells]
                line = reader.line_num + 1
        except csv.Error as error:
            raise BadQuoting(f"{path}, line {line}: {error}. Check the quotation marks.") from error


def _under_header(header_place: str, header: list[str], grid: Grid, separator: str) -> Iterator[Row]:
    names = [column_key(name) for name in header if name]
    if len(set(names)) < len(names):
        raise InputError(f"{header_place}: two columns have the same name.")
    for place, cells in grid:
        if separator and any(cells[len(header) :]):
            raise InputError(f"{place}: more cells than columns. Quote text that holds {separator!r}.")
        if [column_key(cell) for cell in cells if cell] != names:
            padded = cells + [""] * len(header)
            named = enumerate(zip(header, padded, strict=False), 1)
            yield Row(place, {name or f"column {at}": cell for at, (name, cell) in named if name or cell})
