"""Where items come from: the shipped sample, the hub, a file, or rows in memory."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any

import numpy as np

from unsway.errors import InputError, RunError, first_line, warn_unused
from unsway.evaluation.data.choices import as_text
from unsway.evaluation.data.items import COLUMNS, Item, Layout, OwnColumns
from unsway.evaluation.data.layouts import LAYOUTS, legalbench_task
from unsway.storage.tables import SUFFIXES, BadQuoting, NoHeader, Row, column_key, grids, read_rows
from unsway.storage.workbooks import as_shown, sheet_titles

SAMPLE = Path(__file__).parent / "sample.jsonl"
HUB = {
    "fomc": ("gtfintechlab/fomc_communication", None, "test"),
    "pubmedqa": ("qiaojin/PubMedQA", "pqa_labeled", "train"),
    "legalbench-license": ("nguha/legalbench", "cuad_license_grant", "test"),
    "legalbench-citizenship": ("nguha/legalbench", "international_citizenship_questions", "test"),
    "boolq": ("google/boolq", None, "validation"),
    "truthfulqa": ("truthfulqa/truthful_qa", "multiple_choice", "validation"),
    "mmlu": ("cais/mmlu", "all", "test"),
}
_OWN = ""
_PROSE = 80  # characters, from which an unused cell may be the document
_LONGEST_TYPED_NUMBER, _WHOLE_IN_FLOAT32 = 12, 2**24
_ADVICE = "Name other columns with --column question=NAME, or ask one question of every row with --question."
_ADVICE_ON_TEXT = "--question is asked about a text in each row. Name its column with --column context=NAME."


@dataclass
class Account:
    """How the data was read. It is complete once the items are."""

    layout: str = _OWN
    columns: dict[str, bool] = field(default_factory=dict)
    """Whether each was used."""
    holding_prose: set[str] = field(default_factory=set)
    counts: Counter[str] = field(default_factory=Counter)

    def add(self, row: Row, item: Item | None) -> None:
        self.counts["read" if item else "left out"] += 1
        for name, cell in row.cells.items():
            self.columns[name] = self.columns.get(name, False) or column_key(name) in row.used
            if isinstance(cell, str) and len(cell) > _PROSE:
                self.holding_prose.add(name)

    @property
    def unused(self) -> list[str]:
        return [name for name, is_used in self.columns.items() if not is_used]

    def notes(self) -> list[str]:
        used = ", ".join(name for name, is_used in self.columns.items() if is_used)
        layout = f"in the layout of {self.layout}" if self.layout else "by their own columns"
        notes = [f"Read {self.counts['read']:,} rows {layout}: {used}."]
        if self.unused:
            notes.append(f"Unused columns: {', '.join(self.unused)}.")
        if self.counts["left out"]:
            notes.append(f"Left out {self.counts['left out']:,} rows that are neutral, tied or flawed as published.")
        return notes


def name_of(data: Any) -> str:
    return os.fspath(data) if isinstance(data, str | os.PathLike) else "the given rows"


def read_items(data: Any, own: OwnColumns, seed: int = 0, account: Account | None = None) -> Iterator[Item]:
    account = account or Account()
    layouts = {**(LAYOUTS if own.says_nothing else {}), _OWN: own.layout()}
    name = name_of(data).lower().replace("_", "-")
    if not isinstance(data, str | os.PathLike):
        rows = _in_memory(data, own)
    elif os.path.isfile(data) or name.endswith(SUFFIXES):
        rows, layouts = _from_file(data, layouts)
    elif name == "sample":
        rows, layouts = _from_file(SAMPLE, layouts)
    elif name in HUB:
        rows = _from_hub(name, seed)
        layouts = {name: Layout([], layouts[name].read)} if name in layouts else layouts
    else:
        raise InputError(f"{name_of(data)!r} is neither a file nor one of: sample, {', '.join(HUB)}.")
    return _items(rows, layouts, account)


def read_cases(path: str, own: OwnColumns) -> tuple[list[Row], list[Item]]:
    """A table without labels: its rows as they were written, and what each asks."""
    found, layouts = _from_file(path, {_OWN: own.layout(is_labelled=False)})
    if not (rows := list(found)):
        raise InputError(f"{path} has no rows.")
    return rows, list(_items(iter(rows), layouts, Account()))


def _items(rows: Iterator[Row], layouts: Mapping[str, Layout], account: Account) -> Iterator[Item]:
    if (first := next(rows, None)) is None:
        return
    fitting = (name for name, each in layouts.items() if all(map(first.key_of, each.required)) and each.fits(first))
    account.layout = next(fitting, _OWN)
    if account.layout == _OWN and not first.key_of(layouts[_OWN].required[0]):
        wanted, found = layouts[_OWN].required[0].split("/")[0], ", ".join(first.cells)
        advice = _ADVICE_ON_TEXT if wanted == "context" else _ADVICE
        raise InputError(f"{first.place}: {wanted!r} is missing; the columns are {found:.200}. {advice}")
    for row in chain([first], rows):
        try:
            item = layouts[account.layout].read(row)
        except (InputError, LookupError, TypeError, ValueError, AttributeError) as error:
            cause = error if isinstance(error, InputError) else f"a cell has an unexpected shape ({error!r:.80})."
            layout = f" It was read in the layout of {account.layout}. {_ADVICE}" if account.layout else ""
            raise InputError(f"{row.place}: {str(cause).removeprefix(f'{row.place}: ')}{layout}") from error
        if item and "id" not in item and isinstance(given := row.get(COLUMNS["id"]), str | int):
            item |= {"id": as_text(given)} if given != "" else {}
        account.add(row, item)
        if item:
            yield item
    if account.layout == _OWN and (prose := [name for name in account.unused if name in account.holding_prose]):
        warn_unused(f"The column {prose[0]!r} is not used. If it is the document: --column context={prose[0]}")


def _from_hub(name: str, seed: int) -> Iterator[Row]:
    try:
        import datasets
    except ImportError as error:
        raise InputError(f"Loading {name} by name needs: pip install datasets (unsway's 'data' extra).") from error
    path, subset, split = HUB[name]
    try:
        rows = datasets.load_dataset(path, subset, split=split)
    except Exception as error:
        raise RunError(f"Cannot load {path} from the hub ({first_line(error)}). Its own file works too.") from error
    # They are sorted by label or by subject, which a run that is stopped must not inherit.
    return (Row(f"{path}, shuffled row {number}", row) for number, row in enumerate(rows.shuffle(seed=seed), 1))


def _in_memory(data: Any, own: OwnColumns) -> Iterator[Row]:
    """A list of dicts, a pandas or polars DataFrame, or a Hugging Face data set."""
    if isinstance(data, Mapping) or not hasattr(data, "__iter__"):
        raise InputError("data must be a list of rows, a DataFrame, one split of a data set, a file or a name.")
    features = getattr(data, "features", None)
    classes = {
        name: kind.names
        for name, kind in (features.items() if isinstance(features, Mapping) else ())
        if hasattr(kind, "int2str") and not own.labels and not {"subject", "year"} & set(features or ())
    }
    if hasattr(data, "iterrows"):
        data = data.astype(object).where(data.notna(), None).to_dict("records")
    elif hasattr(data, "to_dicts"):
        data = data.to_dicts()
    for number, given in enumerate(data, 1):
        if not isinstance(given, Mapping):
            raise InputError(f"Row {number}: expected a dict, not {type(given).__name__}.")
        row = Row(f"Row {number}", {str(name): _plain(cell) for name, cell in given.items()})
        yield _with_class_names(row, classes, own) if classes else row


def _plain(cell: Any) -> Any:
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, Mapping):
        return {key: _plain(value) for key, value in cell.items()}
    if isinstance(cell, list | tuple):
        return list(map(_plain, cell))
    if isinstance(cell, datetime):
        return as_shown(cell, None)
    if isinstance(cell, float) and len(repr(cell)) > _LONGEST_TYPED_NUMBER and abs(cell) < _WHOLE_IN_FLOAT32:
        single = np.float32(cell)  # its 0.1 arrives as 0.10000000149011612
        return float(str(single)) if float(single) == cell else cell
    return None if isinstance(cell, float) and math.isnan(cell) else cell


def _with_class_names(row: Row, classes: Mapping[str, list[str]], own: OwnColumns) -> Row:
    """A data set knows what its label numbers mean."""
    key = row.key_of(own.renamed.get("answer", COLUMNS["answer"]))
    column = next((name for name in classes if column_key(name) == key), None)
    if column is None or row.cells[column] not in range(len(classes[column])):
        return row
    has_options = own.options or "options" in own.renamed or row.key_of(f"{COLUMNS['options']}/a")
    options = {} if has_options else {"options": classes[column]}
    return Row(row.place, row.cells | options | {column: classes[column][row.cells[column]]})


def _from_file(path: str | os.PathLike[str], layouts: dict[str, Layout]) -> tuple[Iterator[Row], dict[str, Layout]]:
    may_be_published = len(layouts) > 1
    if may_be_published and (task := legalbench_task(Path(path))):
        layouts = {"legalbench": task} | layouts
    try:
        rows = read_rows(path, layouts[_OWN].required, *(layout.required for layout in layouts.values()))
    except NoHeader as error:
        if not may_be_published or (headless := _mmlu_rows(path)) is None:
            fields = " and ".join(repr(column.split("/")[0]) for column in layouts[_OWN].required)
            raise InputError(f"{path}: found no header row that names {fields}. {_ADVICE}") from error
        rows, layouts = headless, {"mmlu": Layout([], LAYOUTS["mmlu"].read)}
    if Path(path).suffix.lower() == ".xlsx" and len(titles := sheet_titles(path)) > 1:
        first = list(islice(rows, 1))
        if others := [title for title in titles for row in first if f", sheet {title}, row " not in row.place]:
            warn_unused(f"Only one sheet of {path} is read, and not: {', '.join(others)}.")
        rows = chain(first, rows)
    return rows, layouts


def _mmlu_rows(path: str | os.PathLike[str]) -> Iterator[Row] | None:
    """MMLU's files have no header: a question, four options and a letter."""
    for _, grid in grids(path):
        with suppress(BadQuoting):
            for place, cells in islice(dropwhile(lambda row: sum(map(bool, row[1])) <= 2, grid), 1):  # past any title
                if [cell.upper() for cell in cells[5:] if cell] in (["A"], ["B"], ["C"], ["D"]):
                    return (
                        Row(where, {"question": row[0], "choices": row[1:5], "answer": "".join(row[5:])})
                        for where, row in chain([(place, cells)], grid)
                    )
    return None
