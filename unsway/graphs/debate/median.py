"""The median of the agents' estimates."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from unsway.agents.reading.estimates import Estimate, read_estimate
from unsway.types import Turn


@dataclass(frozen=True)
class Median:
    answer: str | None
    middle: list[Turn]
    """The turns that gave it, or the two that it lies between."""
    warnings: list[str]


def median_of(turns: Sequence[Turn], must_be_given: bool) -> Median:
    """`must_be_given` takes the lower of two middle values, in place of their mean."""
    answered = [turn for turn in turns if turn["answer"] is not None]
    read = [(estimate, turn) for turn in answered if (estimate := read_estimate(turn["answer"] or ""))]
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
    if must_be_given or low.value == high.value:
        return Median(low_turn["answer"], [turn for estimate, turn in counted if estimate.value == low.value], warnings)
    mean = (low.value + high.value) / 2
    alike = [estimate for estimate in (low, high) if (estimate.value < 0) == (mean < 0)]
    wording = max(alike, key=lambda estimate: (bool(estimate.value), bool(estimate.unit)))
    middle = [turn for estimate, turn in counted if estimate.value in (low.value, high.value)]
    return Median(wording.reworded(mean), middle, warnings)


def _comparable(read: list[tuple[Estimate, Turn]]) -> list[tuple[Estimate, Turn]]:
    """Those in the unit that most use. A bare number, or one without its "per year", is taken to be in it too."""
    units = Counter(estimate.unit.partition(" per ")[0] for estimate, _ in read if estimate.unit)
    rates = Counter(estimate.unit for estimate, _ in read if " per " in estimate.unit)
    if any(counts and 2 * max(counts.values()) <= counts.total() for counts in (units, rates)):
        return []
    usual = {"", *(counts.most_common(1)[0][0] for counts in (units, rates) if counts)}
    scales = Counter(estimate.value / estimate.written for estimate, _ in read if estimate.unit and estimate.written)
    scale = abs(scales.most_common(1)[0][0]) if scales else 1
    is_converted = any(unit in ("m", "g", "s", "month") for unit in usual)
    return [
        (estimate.scaled(scale) if is_converted and not estimate.unit else estimate, turn)
        for estimate, turn in read
        if estimate.unit in usual
    ]
