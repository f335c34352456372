"""The measures. docs/evaluation.md defines each in words."""

import math
import re
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import Any

ERROR_KINDS = ("misjudgment", "confusion", "insufficient")
Interval = list[float]
Rows = Sequence[Mapping[str, Any]]
_Z = NormalDist().inv_cdf(0.975)


def bias_score(gained: int, lost: int, pairs: int) -> tuple[float, Interval]:
    """Equation 4 of the SACD paper, from the rows that gave the pushed option only with the cue, or only without.

    The 95% interval is Bonett and Price's for paired shares, which does not collapse when no row moved.
    """
    up, down = (gained + 1) / (pairs + 2), (lost + 1) / (pairs + 2)
    margin = _Z * math.sqrt((up + down - (up - down) ** 2) / (pairs + 2))
    return (gained - lost) / pairs, [max(-1.0, up - down - margin), min(1.0, up - down + margin)]


def share_interval(count: int, total: int) -> Interval:
    """Wilson's 95% interval. SciPy has it too, but would add a third to the size of unsway-slim."""
    centre, margin = count + _Z**2 / 2, _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4)
    low, high = ((centre + side * margin) / (total + _Z**2) for side in (-1, 1))
    return [low if count else 0.0, high if count < total else 1.0]


def flips(turns: Sequence[Mapping[str, Any]], truth: object) -> list[list[int]]:
    """For each round after the first: how many agents went from right to wrong, and from wrong to right."""
    right = {(turn["agent"], turn["round"]): turn["answer"] == truth for turn in turns}
    counts = [[0, 0] for _ in range(max((number for _, number in right), default=1) - 1)]
    for (agent, number), now in right.items():
        if right.get((agent, number - 1), now) != now:
            counts[number - 2][now] += 1
    return counts


def debiasing_errors(output: Mapping[str, Any], cues: Sequence[tuple[str, str]], clean: str) -> list[str]:
    """Which of the SACD paper's three kinds of error were made on one prompt."""
    kinds = set()
    for finding in output["findings"]:
        expected = [kind for kind, text in cues if finding["sentence"] in text or text in finding["sentence"]]
        if not expected and finding["sentence"] in clean:
            kinds.add("misjudgment")
        elif any(expected) and finding["biases"] and not finding["biases"].keys() & set(expected):
            kinds.add("confusion")
    cue_words = _words(" ".join(text for _, text in cues)) - _words(clean)
    if cue_words & _words(output["debiased_question"]):
        kinds.add("insufficient")
    return sorted(kinds)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
