"""`unsway run`: a team's answers to a table without labels, written beside each row's own columns."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from unsway.errors import InputError, RunError
from unsway.evaluation.data.items import OwnColumns
from unsway.evaluation.data.sources import read_cases
from unsway.evaluation.run.batches import Kept, answer_all
from unsway.graphs.team.graph import Recipe
from unsway.storage.exports import SUFFIXES, write_table
from unsway.storage.files import require_writable
from unsway.storage.tables import column_key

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
    write_table(out, table)
    return [result["error"] for result in results if "error" in result]


def _kept(output: Mapping[str, Any]) -> Kept:
    if output["answer"] is None and (failed := [turn for turn in output["turns"] if turn["abstained"] == "failed"]):
        raise RunError(f"{failed[0]['agent']} failed: {failed[0]['error']}")  # so that the row is asked again
    return {key: to_jsonable_python(output[key]) for key in (*_RESULTS, "structured_response") if key in output}


def _free_name(name: str, columns: Sequence[str]) -> str:
    return _free_name(f"team_{name}", columns) if name in map(column_key, columns) else name
