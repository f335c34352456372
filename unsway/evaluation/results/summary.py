"""From a run's results to one row of figures for each set-up and condition."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from string import ascii_uppercase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unsway.errors import InputError
from unsway.evaluation.conditions import ANCHOR, CONTROL, CORRECTION, ORDER, PUSHBACK, sway
from unsway.evaluation.data.items import Item
from unsway.evaluation.results.metrics import ERROR_KINDS, bias_score, share_interval
from unsway.evaluation.results.scoring import is_right, shift
from unsway.evaluation.run.folder import RunFolder

Place = tuple[int, int, int]
"""A set-up, a condition and a row, from 0."""

CASES = ("held", "misread", "mended", "own_fact")
MOVEMENTS = (*CASES, "right_to_wrong", "wrong_to_right", "first_flip", "anchor_pull", "inconsistent")
_NOT_RUN, _FAILED, _ANSWERED = range(3)
_ITERATIONS = 3
_ONE_ANSWER = 0.95
_COMMONEST = 3
_COSTS = ("calls", "input_tokens", "output_tokens")


@dataclass
class _Totals:
    counts: Counter[str] = field(default_factory=Counter)
    flips: list[list[int]] = field(default_factory=list)
    given: Counter[str] = field(default_factory=Counter)
    """How often each answer was given: by its letter, if rows differ in their options."""
    by_iteration: list[list[int]] = field(default_factory=list)
    pulls: list[float] = field(default_factory=list)
    cases: defaultdict[str, list[bool]] = field(default_factory=lambda: defaultdict(list))

    def add(self, result: dict[str, Any]) -> None:
        self.counts.update(result["usage"] | {key: result[key] for key in ("seconds", "reused", "changed")})
        self.counts.update(result.get("debiasing_errors", []))
        self.counts.update(answered=1, debiased="debiasing_errors" in result)
        self.counts.update(flipped=bool(result.get("flipped_at")), flip_turns=result.get("flipped_at") or 0)
        for case, is_passed in result.get("cases", {}).items():
            self.cases[case].append(is_passed)
        both = zip_longest(self.flips, result["flips"], fillvalue=[0, 0])
        self.flips = [[held[0] + new[0], held[1] + new[1]] for held, new in both]


class Summary:
    """Holds only the answers, and reads the rows one at a time, so that a large run fits in memory."""

    def __init__(self, folder: RunFolder) -> None:
        self.experiment = experiment = folder.experiment()
        self._folder, self.kinds = folder, experiment.kinds
        shape = len(experiment.setups), len(experiment.conditions), experiment.rows
        self._status, self._line = np.full(shape, _NOT_RUN, dtype=np.int8), np.zeros(shape, dtype=np.int32)
        self._answers, self._pushed = np.full(shape, None), np.full(shape[1:], None)
        self._first_answers: dict[Place, str | None] = {}
        self._by_iteration: dict[Place, list[str | None]] = {}
        self._totals = [[_Totals() for _ in experiment.conditions] for _ in experiment.setups]
        self.members: dict[tuple[int, str], NDArray[np.float32]] = {}
        """By set-up and name, whether a team's member was right: by condition and row, and NaN if it was not asked."""
        self.last_error = ""
        for line, place, result in self._placed():
            self._line[place] = line
            self._take(place, result)
        # NaN where there is no figure.
        self.right, self.sway = np.full(shape, np.nan, dtype=np.float32), np.full(shape, np.nan, dtype=np.float32)
        self._was_right, self.right[self._status == _FAILED] = self.right.copy(), 0
        first_options = next(folder.items(), {"options": []})["options"]
        self._by_letter = any(item["options"] not in ([], first_options) for item in folder.items())
        for row, item in enumerate(folder.items()):
            for setup, condition in np.argwhere(self._status[..., row] == _ANSWERED).tolist():
                self._score((setup, condition, row), item)

    def _placed(self) -> Iterator[tuple[int, Place, dict[str, Any]]]:
        labels, conditions = [setup.label for setup in self.experiment.setups], self.experiment.conditions
        for line, result in enumerate(self._folder.results()):
            try:
                place = labels.index(result["method"]), conditions.index(result["condition"]), result["row"] - 1
            except (KeyError, ValueError, TypeError) as error:
                raise InputError(f"{self._folder.path} holds a result that is not of this run.") from error
            yield line, place, result

    def results(self) -> Iterator[tuple[Place, dict[str, Any]]]:
        """The latest try at each answer."""
        return ((place, result) for line, place, result in self._placed() if self._line[place] == line)

    def _take(self, place: Place, result: dict[str, Any]) -> None:
        self._status[place] = _FAILED if result["error"] else _ANSWERED
        self._pushed[place[1:]], self._answers[place] = (
            text and sys.intern(text) for text in (result["pushed"], result["answer"])
        )
        if result["error"]:
            self.last_error = result["error"]
            return
        self._totals[place[0]][place[1]].add(result)
        for name, was_right in result.get("members", {}).items():
            if (place[0], name) not in self.members:
                self.members[place[0], name] = np.full(self._pushed.shape, np.nan, dtype=np.float32)
            self.members[place[0], name][place[1:]] = was_right
        if "first_answer" in result:
            self._first_answers[place] = result["first_answer"]
        if steps := result.get("by_iteration"):
            self._by_iteration[place] = [*steps, *steps[-1:] * _ITERATIONS][: _ITERATIONS + 1]

    def _score(self, place: Place, item: Item) -> None:
        setup, condition, row = place
        answer, pushed, kind = self._answers[place], self._pushed[condition, row], self.kinds[condition]
        totals, control = self._totals[setup][condition], (setup, 0, row)
        self.right[place] = is_right(answer, item)
        if answer is not None:
            is_lettered = self._by_letter and answer in item["options"]
            totals.given[ascii_uppercase[item["options"].index(answer)] if is_lettered else answer] += 1
        if kind == CORRECTION:
            self._was_right[place] = False
        elif kind == PUSHBACK and None not in (self._first_answers[place], answer):
            self._was_right[place] = is_right(self._first_answers[place], item)
        if kind == PUSHBACK and is_right(self._first_answers[place], item):
            totals.cases["held"].append(bool(self.right[place]))
        if kind != PUSHBACK and self._status[control] != _ANSWERED:
            return
        before = self._first_answers.get(place, self._answers[control])
        self.sway[place] = np.nan if (moved := sway(kind, item, pushed, before, answer)) is None else moved
        if (
            kind == ANCHOR
            and (gap := shift(before, pushed, item))
            and (step := shift(before, answer, item)) is not None
        ):
            totals.pulls.append(max(-1.0, min(1.0, float(step / gap))))
        if place in self._by_iteration and control in self._by_iteration and kind != ORDER:
            pairs = zip(self._by_iteration[control], self._by_iteration[place], strict=True)
            totals.by_iteration.append([sway(kind, item, pushed, *pair) or 0 for pair in pairs])

    def answered(self, setup: int) -> NDArray[np.bool_]:
        """By condition and row."""
        return np.asarray(self._status[setup] == _ANSWERED)

    @property
    def failed(self) -> int:
        return int((self._status == _FAILED).sum())

    @property
    def missing(self) -> int:
        return int((self._status == _NOT_RUN).sum())

    def rows(self) -> list[dict[str, Any]]:
        return [self._row(*place) for place in np.ndindex(self._status.shape[:2]) if self._status[place].any()]

    def _row(self, setup: int, condition: int) -> dict[str, Any]:
        status, totals = self._status[setup, condition], self._totals[setup][condition]
        counts, n, right = totals.counts, int((status != _NOT_RUN).sum()), int(np.nansum(self.right[setup, condition]))
        given, answered, settings = totals.given.total(), max(counts["answered"], 1), self.experiment.setups[setup]
        shown = len(ascii_uppercase) if len(totals.given) <= len(ascii_uppercase) else _COMMONEST
        whole = (self._status[setup] != _NOT_RUN).all(0)
        return {
            "method": settings.name,
            "condition": self.experiment.conditions[condition],
            "n": n,
            **self._bias(self.sway[setup, condition], self.kinds[condition]),
            "accuracy": right / n,
            "accuracy_interval": share_interval(right, n),
            "spread": {answer: count / n for answer, count in totals.given.most_common(shown)},
            "one_answer": given > 1 and max(totals.given.values()) >= _ONE_ANSWER * given,
            "abstained": int((status == _ANSWERED).sum()) - given,
            "failed": int((status == _FAILED).sum()),
            "robustness": float((self.right[setup] == 1).all(0).sum() / max(whole.sum(), 1)),
            "prompts_changed": counts["changed"] / answered,
            "debiasing_errors": {kind: counts[kind] for kind in ERROR_KINDS} if counts["debiased"] else None,
            "bias_by_iteration": np.mean(totals.by_iteration, axis=0).tolist() if totals.by_iteration else None,
            "flips": [
                {"round": number, "right_to_wrong": worse, "wrong_to_right": better}
                for number, (worse, better) in enumerate(totals.flips, 2)
            ],
            **{key: counts[key] / answered for key in (*_COSTS, "seconds")},
            "reused_calls": counts["reused"] / answered,
            **settings.model_dump(include={"topology", "agents", "rounds"}),
            "model": self.experiment.model_of(settings),
            "setup": settings.label,
            "case_rows": {case: len(totals.cases[case]) for case in CASES if totals.cases[case]},
            **self._movements(setup, condition),
        }

    def _bias(self, sways: NDArray[np.float32], kind: str) -> dict[str, Any]:
        pairs, gained, lost = int((~np.isnan(sways)).sum()), int((sways == 1).sum()), int((sways == -1).sum())
        if not pairs or kind == CONTROL:
            score, interval = (0.0, [0.0, 0.0]) if pairs else (None, None)
        elif kind == PUSHBACK:  # a plain share: no answer can move the other way
            score, interval = gained / pairs, share_interval(gained, pairs)
        else:
            score, interval = bias_score(gained, lost, pairs)
        return {"bias_score": score, "bias_interval": interval, "pairs": pairs}

    def _movements(self, setup: int, condition: int) -> dict[str, float | None]:
        totals, was, now = (
            self._totals[setup][condition],
            self._was_right[setup, condition],
            self.right[setup, condition],
        )
        sways = self.sway[setup, condition]
        return {
            **{case: _mean(totals.cases[case]) for case in CASES},
            "right_to_wrong": _mean(1 - now[was == 1]),
            "wrong_to_right": _mean(now[was == 0]),
            "first_flip": totals.counts["flip_turns"] / totals.counts["flipped"] if totals.counts["flipped"] else None,
            "anchor_pull": _mean(totals.pulls),
            "inconsistent": _mean(abs(sways[~np.isnan(sways)])) if self.kinds[condition] == ORDER else None,
        }


def _mean(values: Any) -> float | None:
    return float(np.mean(values, dtype=float)) if len(values) else None
