"""What several benchmarks share: reading rows, and printing a share with its interval."""

import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from scipy.stats import binomtest


def rows_of(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def share(hits: int, count: int) -> str:
    low, high = binomtest(hits, count).proportion_ci(method="wilson")
    return f"{hits / count:.1%} ({low:.0%} to {high:.0%}) of {count}"


def remembered(log: Path, work: Callable[[Any], Any], cases: Sequence[Any], at_once: int = 1) -> list[Any]:
    """`work` for each case. Results are added to the log in order, so that a stopped run goes on where it was."""
    log.parent.mkdir(parents=True, exist_ok=True)
    log.touch()
    results = [json.loads(line) for line in log.read_text().splitlines()]
    with ThreadPoolExecutor(at_once) as pool, log.open("a") as file:
        for result in pool.map(work, cases[len(results) :]):
            results.append(result)
            print(json.dumps(result), file=file, flush=True)
    return results[: len(cases)]
