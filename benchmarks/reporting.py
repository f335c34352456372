"""What several benchmarks share: reading rows, and printing a share with its interval."""

import json
from pathlib import Path
from typing import Any

from scipy.stats import binomtest


def rows_of(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def share(hits: int, count: int) -> str:
    low, high = binomtest(hits, count).proportion_ci(method="wilson")
    return f"{hits / count:.1%} ({low:.0%} to {high:.0%}) of {count}"
