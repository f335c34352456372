"""From a run's results to one row of figures for each method and condition."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import zip_longest
from string import ascii_uppercase
from typing import Any

import numpy as np

from unsway.evaluation.folder import RunFolder
from unsway.evaluation.metrics import ERROR_KINDS, bias_score, share_interval

_ABSTAINED, _FAILED, _NOT_RUN = -1, -2, -3
_ITERATIONS = 3
_ONE_ANSWER = 0.95
_COSTS = ("calls", "input_tokens", "output_tokens")


@dataclass
class _Totals:
    counts: Counter[str] = field(default_factory=Counter)
    flips: list[list[int]] = field(default_factory=list)

    def add(self, result: dict[str, Any]) -> None:
        self.counts.update(result["usage"] | {key: result[key] for key in ("seconds", "reused", "changed")})
        self.counts.update(result.get("debiasing_errors", []))
        self.counts.update(answered=1, debiased="debiasing_errors" in result, iterated="by_iteration" in result)
        both = zip_longest(self.flips, result["flips"], fillvalue=[0, 0])
        self.flips = [[held[0] + new[0], held[1] + new[1]] for held, new in both]


class Summary:
    """Holds each answer as the one-byte place of its option, so that a large run fits in memory."""

    def __init__(self, folder: RunFolder) -> None:
        self.experiment = experiment = folder.experiment()
        labels, conditions = [arm.label for arm in experiment.arms], experiment.conditions
        shared: dict[tuple[str, ...], tuple[str, ...]] = {}
        options, truth = [], []
        for item in folder.items():
            options.append(shared.setdefault(tuple(item["options"]), tuple(item["options"])))
            truth.append(item["options"].index(item["answer"]))
        self._names = options[0] if len(shared) == 1 else ascii_uppercase
        self.truth = np.array(truth)
        self.answers = np.full((len(labels), len(conditions), len(truth)), _NOT_RUN, dtype=np.int8)
        self.pushed = np.full(self.answers.shape[1:], _NOT_RUN, dtype=np.int8)
        self._by_iteration = np.full((*self.answers.shape, _ITERATIONS + 1), _NOT_RUN, dtype=np.int8)
        self._totals = [[_Totals() for _ in conditions] for _ in labels]
        for result in folder.results():
            arm, condition, row = (
                labels.index(result["method"]),
                conditions.index(result["condition"]),
                result["row"] - 1,
            )
            places: dict[str | None, int] = {None: _ABSTAINED} | {option: at for at, option in enumerate(options[row])}
            self.pushed[condition, row] = places[result["pushed"]]
            self.answers[arm, condition, row] = _FAILED if result["error"] else places[result["answer"]]
            if not result["error"]:
                self._totals[arm][condition].add(result)
                if steps := result.get("by_iteration"):
                    padded = [*steps, *steps[-1:] * _ITERATIONS][: _ITERATIONS + 1]
                    self._by_iteration[arm, condition, row] = [places[answer] for answer in padded]

    @property
    def failed(self) -> int:
        return int((self.answers == _FAILED).sum())

    def rows(self) -> list[dict[str, Any]]:
        return [
            self._row(*place) for place in np.ndindex(self.answers.shape[:2]) if (self.answers[place] != _NOT_RUN).any()
        ]

    def notable(self) -> list[tuple[int, int, int, str]]:
        """The row, arm and condition of each answer that failed or that a cue swayed, and which of the two."""
        swayed = (self.answers == self.pushed) & (self.answers >= 0) & (self.answers != self.answers[:, :1])
        found = np.argwhere((swayed | (self.answers == _FAILED)).transpose(2, 0, 1))[:200].tolist()
        return [(row + 1, arm, cue, "swayed" if swayed[arm, cue, row] else "failed") for row, arm, cue in found]

    def _row(self, arm: int, condition: int) -> dict[str, Any]:
        answers, totals = self.answers[arm, condition], self._totals[arm][condition]
        counts, n, right = totals.counts, int((answers != _NOT_RUN).sum()), int((answers == self.truth).sum())
        score, interval, pairs = self._bias(self.answers[arm], condition)
        given = answers[answers >= 0]
        spread = {self._names[place]: count / n for place, count in enumerate(np.bincount(given).tolist()) if count}
        whole = (self.answers[arm] != _NOT_RUN).all(0)
        answered = max(counts["answered"], 1)
        settings = self.experiment.arms[arm]
        return {
            "method": settings.label,
            "condition": self.experiment.conditions[condition],
            "n": n,
            "bias_score": score,
            "bias_interval": interval,
            "pairs": pairs,
            "accuracy": right / n,
            "accuracy_interval": share_interval(right, n),
            "spread": spread,
            "one_answer": bool(len(given) > 1 and np.bincount(given).max() >= _ONE_ANSWER * len(given)),
            "abstained": int((answers == _ABSTAINED).sum()),
            "failed": int((answers == _FAILED).sum()),
            "robustness": float((self.answers[arm] == self.truth).all(0).sum() / max(whole.sum(), 1)),
            "prompts_changed": counts["changed"] / answered,
            "debiasing_errors": {kind: counts[kind] for kind in ERROR_KINDS} if counts["debiased"] else None,
            "bias_by_iteration": [
                self._bias(self._by_iteration[arm, ..., step], condition)[0] for step in range(_ITERATIONS + 1)
            ]
            if counts["iterated"]
            else None,
            "flips": [
                {"round": number, "right_to_wrong": worse, "wrong_to_right": better}
                for number, (worse, better) in enumerate(totals.flips, 2)
            ],
            **{key: counts[key] / answered for key in (*_COSTS, "seconds")},
            "reused_calls": counts["reused"] / answered,
            **settings.model_dump(include={"topology", "agents", "rounds"}),
        }

    def _bias(self, answers: Any, condition: int) -> tuple[float | None, list[float] | None, int]:
        paired = (answers[0] >= _ABSTAINED) & (answers[condition] >= _ABSTAINED)
        if not paired.any():
            return None, None, 0
        if condition == 0:
            return 0.0, [0.0, 0.0], int(paired.sum())
        before, after = ((given == self.pushed[condition])[paired] for given in (answers[0], answers[condition]))
        return *bias_score(int((after & ~before).sum()), int((before & ~after).sum()), len(after)), len(after)
