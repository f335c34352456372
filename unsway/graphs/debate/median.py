"""The median of the agents' estimates."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from unsway.agents.answers.numbers import Quantity, read_quantity
from unsway.types import Turn


@dataclass(frozen=True)
class Median:
    answer: str | None
    middle: list[Turn]
    """The turns that gave it, or the two that it lies between."""
    warnings: list[str]
    agreement: float = 0.0
    """The share of all members whose estimate is within a tenth of it."""


def median_of(turns: Sequence[Turn], must_be_given: bool) -> Median:
    """`must_be_given` takes the lower of two middle values, in place of their mean."""
    answered = [turn for turn in turns if turn["answer"] is not None]
    read = [(estimate, turn) for turn in answered if (estimate := read_quantity(turn["answer"] or ""))]
    counted = sorted(_comparable(read), key=lambda pair: (pair[0].value, not pair[0].unit, pair[0].text))
    if not counted:
        cause = "their units differ" if read else "none is a single number"
        return Median(None, [], [f"The answers have no median, because {cause}."] if answered else [])
    used = {turn["agent"] for _, turn in counted}
    warnings = [
        f"{turn['agent']}'s answer {turn['answer']!r:.60} is not one number in the others' unit, and was left out."
        for turn in answered
        if turn["agent"] not in used
    ]
    (low, low_turn), (high, _) = counted[(len(counted) - 1) // 2], counted[len(counted) // 2]
    mean = low.value if must_be_given else (low.value + high.value) / 2
    agreement = round(sum(abs(estimate.value - mean) <= abs(mean) / 10 for estimate, _ in counted) / len(turns), 4)
    if mean == low.value:
        return Median(low_turn["answer"], [turn for one, turn in counted if one.value == mean], warnings, agreement)
    alike = [estimate for estimate in (low, high) if (estimate.value < 0) == (mean < 0)]
    wording = max(alike, key=lambda estimate: (bool(estimate.value), bool(estimate.unit)))
    middle = [turn for estimate, turn in counted if estimate.value in (low.value, high.value)]
    return Median(wording.reworded(mean), middle, warnings, agreement)


def _comparable(read: list[tuple[Quantity, Turn]]) -> list[tuple[Quantity, Turn]]:
    """Those in the unit that most use. A bare number, or one without its "per year", is taken to be in it too."""
    units = Counter(estimate.unit.partition(" per ")[0] for estimate, _ in read if estimate.unit)
    rates = Counter(estimate.unit for estimate, _ in read if " per " in estimate.unit)
    if any(counts and 2 * max(counts.values()) <= counts.total() for counts in (units, rates)):
        return []
    usual = {"", *(counts.most_common(1)[0][0] for counts in (units, rates) if counts)}
    sizes = Counter(estimate.size for estimate, _ in read if estimate.unit in usual - {""})
    size = sizes.most_common(1)[0][0] if sizes else 1
    return [
        (estimate if estimate.unit else replace(estimate, value=estimate.value * size), turn)
        for estimate, turn in read
        if estimate.unit in usual
    ]
