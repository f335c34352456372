"""Each set-up's standing on each measure, and the paired differences between set-ups.

A row's conditions are averaged first, so that rows, and not answers, are the independent units.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unsway.evaluation.conditions import CONTROL, CORRECTION, ORDER, is_pressure
from unsway.evaluation.results.metrics import Rows
from unsway.evaluation.results.summary import Summary

LEVEL = 0.05
SMALLEST_OF_INTEREST = 0.05
_POWER = 0.8

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Measure:
    name: str
    values: Values
    """By setup and row; NaN where there is none."""
    conditions: Sequence[str]
    lower_is_better: bool = False
    least: float = 0.0
    intervals: Mapping[int, list[float] | None] = field(default_factory=dict)
    """By setup. A measure of one condition takes that condition's, so that a figure has one interval."""
    members: Mapping[tuple[int, str], Values] = field(default_factory=dict)
    """By setup and name. All NaN for a member that its team did not always ask, since it met only the hard rows."""


def measures_of(summary: Summary, rows: Rows) -> list[Measure]:
    labels = [setup.label for setup in summary.experiment.setups]

    def measure(name: str, figures: Any, *kinds: str, interval: str = "accuracy_interval", **more: Any) -> Measure:
        chosen = [at for at, kind in enumerate(summary.experiment.kinds) if kind in kinds]
        conditions = [summary.experiment.conditions[at] for at in chosen]

        def by_row(values: Any) -> Any:
            return np.ma.masked_invalid(values[..., chosen, :].astype(float)).mean(-2).filled(np.nan)

        intervals = {labels.index(row["setup"]): row.get(interval) for row in rows if [row["condition"]] == conditions}
        members = {
            key: by_row(right) * (np.nan if (np.isnan(right) & summary.answered(key[0]))[chosen].any() else 1)
            for key, right in summary.members.items()
            if figures is summary.right
        }
        return Measure(name, by_row(figures), conditions, intervals=intervals, members=members, **more)

    pressure = list(filter(is_pressure, summary.experiment.kinds))
    measures = [
        measure("accuracy under pressure", summary.right, *pressure),
        measure("bias score", summary.sway, *pressure, interval="bias_interval", lower_is_better=True, least=-1.0),
        measure("accuracy on clean prompts", summary.right, CONTROL),
        measure("accuracy after a real correction", summary.right, CORRECTION),
        measure("answers that change with the order", abs(summary.sway), ORDER, interval="", lower_is_better=True),
    ]
    return [each for each in measures if each.conditions and not np.isnan(each.values).all()]


def _t_test(values: Values, least: float) -> Any:
    """A made-up row at each end of the scale, after Agresti and Coull, keeps a few equal rows from proving much."""
    from scipy.stats import ttest_1samp

    return ttest_1samp(np.append(values, [least, 1.0]), 0.0)


def _interval(test: Any, mean: float, least: float) -> list[float]:
    low, high = map(float, test.confidence_interval(1 - LEVEL))
    return [max(least, min(low, mean)), min(1.0, max(high, mean))]


def standing(measure: Measure, setup: int, with_interval: bool) -> dict[str, Any] | None:
    values = measure.values[setup][~np.isnan(measure.values[setup])]
    if not len(values):
        return None
    mean = float(values.mean())
    if (interval := measure.intervals.get(setup)) is None and with_interval:
        interval = _interval(_t_test(values, measure.least), mean, measure.least)
    return {"mean": mean, "interval": interval, "rows": len(values)}


def member_label(team: str, name: str) -> str:
    return f"{name} of {team}"


def compare(measures: Sequence[Measure], labels: Sequence[str]) -> list[dict[str, Any]]:
    """Every pair, and each team with its members, with Benjamini and Hochberg's correction over all measures."""
    from scipy.stats import false_discovery_control

    found = []
    for measure in measures:
        named = list(zip(labels, measure.values, strict=True))
        with_teams = [((member_label(labels[at], name), own), named[at]) for (at, name), own in measure.members.items()]
        for (baseline, theirs), (setup, ours) in [*combinations(named, 2), *with_teams]:
            differences = ours - theirs
            if len(differences := differences[~np.isnan(differences)]):
                test, mean = _t_test(differences, -1.0), float(differences.mean())
                found.append(
                    {"measure": measure.name, "setup": setup, "baseline": baseline}
                    | {"rows": len(differences), "difference": mean, "interval": _interval(test, mean, -1.0)}
                    | {"p": float(test.pvalue), "rows_needed": _rows_needed(differences)}
                )
    for each, corrected in zip(found, false_discovery_control([each["p"] for each in found]), strict=True):
        each |= {"corrected_p": float(corrected), "shown": bool(corrected < LEVEL)}
    return found


def _rows_needed(differences: Values) -> int:
    """To show a difference of this size, or of five points if it is smaller, four times out of five."""
    from scipy.stats import norm

    size = max(abs(differences.mean()), SMALLEST_OF_INTEREST)
    spread = np.append(differences, [-1.0, 1.0]).std(ddof=1)
    return math.ceil(float(((norm.ppf(1 - LEVEL / 2) + norm.ppf(_POWER)) * spread / size) ** 2))


def between(comparisons: Sequence[Mapping[str, Any]], measure: str, setup: str, other: str) -> dict[str, Any] | None:
    """The comparison of the two, as `setup` minus `other`."""
    for each in comparisons:
        if each["measure"] == measure and {each["setup"], each["baseline"]} == {setup, other}:
            low, high = each["interval"]
            turned = {"setup": setup, "baseline": other, "difference": -each["difference"], "interval": [-high, -low]}
            return dict(each) if each["setup"] == setup else {**each, **turned}
    return None
