"""A fitted vote: whom to ask next, which answer wins, and how likely it is to be right.

It is a conditional logit. An answer's chance is proportional to the exponential of its voters' summed weights, with one
more term for an answer that nobody gave. The weights are fitted together, so members that err alike share their say.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Ballots = Mapping[str, Hashable | None]
"""By the members that have been asked. None is an abstention."""
FIRST_ASKED = 2
_SPREAD = 0.5  # the prior's standard deviation of a weight around the weights' mean
_VAGUE = 3.0  # that of their mean, and of the term for an answer that nobody gave
_NEWTON_STEPS, _ENOUGH_ANSWERS = 25, 10


@dataclass(frozen=True)
class Observation:
    """What all members said to one labelled row."""

    ballots: Ballots
    right: frozenset[Hashable]
    options: int
    """0 for a question in free text."""


@dataclass(frozen=True)
class Weighing:
    weights: dict[str, float]
    """In the order in which members are asked: the most accurate first."""
    unvoted: float = 0.0
    calibration: tuple[float, float, float] = (1.0, 0.0, 0.0)
    """Log-odds of being right, from: the model's log-odds, the share of the weight that was not asked, and 1."""

    def winner(self, ballots: Ballots) -> Hashable | None:
        return next(iter(ranked(ballots, self.weights)), None)

    def next_to_ask(self, ballots: Ballots, options: int, min_confidence: float | None = None) -> list[str]:
        """Nobody, once the first two agree or the others could not change the answer, and it is sure enough."""
        rest = [name for name in self.weights if name not in ballots]
        if not ballots:
            return rest[:FIRST_ASKED]
        first, second, *_ = [*ranked(ballots, self.weights).values(), 0.0, 0.0]
        for count in range(len(rest) + 1):
            asked, left = (sum(self.weights[name] for name in part) for part in (rest[:count], rest[count:]))
            if self.first_two_agree(ballots) or first - second + asked > left:
                break
        if count or not min_confidence:
            return rest[:count]
        return rest if self.confidence(ballots, self.winner(ballots), options) < min_confidence else []

    def first_two_agree(self, ballots: Ballots) -> bool:
        said = {ballots.get(name) for name in list(self.weights)[:FIRST_ASKED]}
        return len(said) == 1 and None not in said

    def confidence(self, ballots: Ballots, answer: Hashable | None, options: int) -> float:
        if answer is None:
            return 0.0
        return 1 / (1 + math.exp(-float(np.dot(self.calibration, self._evidence(ballots, answer, options)))))

    def asked_of(self, row: Observation, min_confidence: float | None = None) -> Ballots:
        ballots: dict[str, Hashable | None] = {}
        while names := self.next_to_ask(ballots, row.options, min_confidence):
            ballots |= {name: row.ballots[name] for name in names}
        return ballots

    def _evidence(self, ballots: Ballots, answer: Hashable, options: int) -> list[float]:
        scores = ranked(ballots, self.weights)
        own = scores.pop(answer, self.unvoted)
        rivals = [*scores.values(), *[self.unvoted] * (len(scores) + 1 != options)]
        unasked = sum(weight for name, weight in self.weights.items() if name not in ballots)
        return [own - float(np.logaddexp.reduce(rivals)), unasked / (sum(self.weights.values()) or 1), 1.0]


def ranked(ballots: Ballots, weights: Mapping[str, float]) -> dict[Hashable, float]:
    """Each answer's weight, the winner first. A tie goes to the heaviest member, and then to the first in `weights`."""
    totals: dict[Hashable, float] = {}
    for name in sorted(weights, key=lambda name: -weights[name]):
        if (ballot := ballots.get(name)) is not None:
            totals[ballot] = totals.get(ballot, 0) + weights[name]
    return dict(sorted(((answer, round(total, 9)) for answer, total in totals.items()), key=lambda pair: -pair[1]))


def fitted(rows: Sequence[Observation], names: Sequence[str]) -> Weighing:
    names = sorted(names, key=lambda name: -sum(row.ballots[name] in row.right for row in rows))
    centred = np.eye(len(names)) - 1 / len(names)
    precision = np.diag([1 / len(names) / _VAGUE**2] * len(names) + [1 / _VAGUE**2])
    precision[:-1, :-1] += centred / _SPREAD**2
    *weights, unvoted = _logit([_alternatives(row, names) for row in rows], np.zeros(len(names) + 1), precision)
    # The prior alone would give the mean weight to a member who never answered.
    shown = [min(1, sum(row.ballots[name] is not None for row in rows) / _ENOUGH_ANSWERS) for name in names]
    earned = (round(max(weight, 0.0) * share, 4) for weight, share in zip(weights, shown, strict=True))
    weighing = Weighing(dict(zip(names, earned, strict=True)), round(unvoted, 4))
    # The weights were fitted with everyone asked, so they understate an early agreement.
    seen = [(ballots, row) for row in rows for ballots in (weighing.asked_of(row), row.ballots)]
    choices = [
        ([weighing._evidence(ballots, answer, row.options), [0.0] * 3], [answer in row.right, answer not in row.right])
        for ballots, row in seen
        if (answer := weighing.winner(ballots)) is not None
    ]
    slope, unasked, constant = (round(each, 4) for each in _logit(choices, np.array([1.0, 0, 0]), np.diag([8.0, 1, 4])))
    return replace(weighing, calibration=(slope, unasked, constant))


_Choice = tuple[list[list[float]], list[bool]]
"""Each alternative's features, and whether it is right."""


def _alternatives(row: Observation, names: Sequence[str]) -> _Choice:
    given = [answer for answer in dict.fromkeys(row.ballots.values()) if answer is not None]
    features = [[*(float(row.ballots[name] == answer) for name in names), 0.0] for answer in given]
    right = [answer in row.right for answer in given]
    if len(given) == row.options > 0:
        return features, right
    return [*features, [0.0] * len(names) + [1.0]], [*right, not any(right)]


def _logit(choices: Sequence[_Choice], prior: NDArray[np.floating], precision: NDArray[np.floating]) -> list[float]:
    """The likeliest coefficients under a normal prior, by Newton's method."""
    most = max((len(right) for _, right in choices), default=1)
    features, truth = np.zeros((len(choices), most, len(prior))), np.zeros((len(choices), most))
    absent = np.full_like(truth, -np.inf)
    for at, (rows, right) in enumerate(choices):
        features[at, : len(rows)], truth[at, : len(rows)], absent[at, : len(rows)] = (
            rows,
            np.divide(right, sum(right)),
            0,
        )
    coefficients = prior.copy()
    for _ in range(_NEWTON_STEPS):
        scores = features @ coefficients + absent
        chances = np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))
        deviations = features - np.einsum("ra,raf->rf", chances, features)[:, None]
        gradient = np.einsum("ra,raf->f", truth, deviations) - precision @ (coefficients - prior)
        curvature = np.einsum("ra,raf,rag->fg", chances, deviations, deviations, optimize=True) + precision
        step = np.linalg.solve(curvature, gradient)
        coefficients = coefficients + step / max(1.0, float(np.abs(step).max()))
    return [float(each) for each in coefficients]
