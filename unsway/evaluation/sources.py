"""Where items come from: the shipped sample, the hub, or a file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, dropwhile, islice
from pathlib import Path

from unsway.errors import InputError, RunError, first_line
from unsway.evaluation.items import LAYOUTS, Item, Layout, OwnColumns
from unsway.storage.tables import SUFFIXES, BadQuoting, NoHeader, Row, grids, read_rows

SAMPLE = Path(__file__).parent / "data" / "sample.jsonl"
HUB = {
    "fomc": ("gtfintechlab/fomc_communication", None, "test"),
    "pubmedqa": ("qiaojin/PubMedQA", "pqa_labeled", "train"),
    "legalbench-license": ("nguha/legalbench", "cuad_license_grant", "test"),
    "legalbench-citizenship": ("nguha/legalbench", "international_citizenship_questions", "test"),
    "boolq": ("google/boolq", None, "validation"),
    "truthfulqa": ("truthfulqa/truthful_qa", "multiple_choice", "validation"),
    "mmlu": ("cais/mmlu", "all", "test"),
}


def read_items(data: str, own: OwnColumns, seed: int = 0) -> Iterator[Item]:
    name = data.lower().replace("_", "-")
    if os.path.isfile(data) or data.lower().endswith(SUFFIXES):
        rows, layout = _from_file(data, own)
    elif name == "sample":
        rows, layout = _from_file(SAMPLE, own)
    elif name in HUB:
        rows, layout = _from_hub(name, seed), LAYOUTS.get(name, own.layout())
    else:
        raise InputError(f"{data!r} is neither a file nor one of: sample, {', '.join(HUB)}.")
    return filter(None, map(layout.read, rows))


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
    # They are sorted by label or by subject, which --limit must not inherit.
    return (Row(f"{path}, shuffled row {number}", row) for number, row in enumerate(rows.shuffle(seed=seed), 1))


def _from_file(path: str | Path, own: OwnColumns) -> tuple[Iterable[Row], Layout]:
    published = [] if own.renamed or own.options else LAYOUTS.values()
    for layout in published:
        with suppress(NoHeader):
            rows = read_rows(path, layout.required)
            first = list(islice(rows, 1))
            if first and all(first[0].get(column) is not None for column in layout.required):
                return chain(first, rows), layout
    try:
        return read_rows(path, own.layout().required), own.layout()
    except NoHeader as error:
        if published and (headless := _mmlu_rows(path)):
            return headless, LAYOUTS["mmlu"]
        raise InputError(f"{error} Name other columns with --column question=NAME.") from error


def _mmlu_rows(path: str | Path) -> Iterator[Row] | None:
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
