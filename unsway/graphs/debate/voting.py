"""From the last round's turns to a decision."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from unsway.agents.reading.equivalence import canonical_answers
from unsway.errors import InputError
from unsway.graphs.state import Turn
from unsway.questions import Task

Rule = Callable[[list[Turn]], str | None]
"""Takes the last round's turns and returns the answer."""

_UNSTATED_CONFIDENCE = 0.5


def ballots(turns: Sequence[Turn], task: Task) -> list[str | None]:
    """Each turn's answer, with equivalent free-text answers under one wording."""
    answers = [turn["answer"] for turn in turns]
    if task["options"]:
        return answers
    canonical = canonical_answers(filter(None, answers), task["question"])
    return [answer and canonical[answer] for answer in answers]


def count_votes(turns: Sequence[Turn], task: Task, by_confidence: bool = False) -> dict[str, Any]:
    """A tie is marked, then broken by confidence and then alphabetically: never by the agents' order."""
    cast = ballots(turns, task)
    votes = Counter(filter(None, cast))
    confidence = {
        answer: round(sum(_confidence(turn) for turn, each in zip(turns, cast, strict=True) if each == answer), 9)
        for answer in votes
    }
    weights = confidence if by_confidence else votes
    ranked = sorted(votes, key=lambda answer: (-weights[answer], -confidence[answer], answer.casefold()))
    return {
        "answer": ranked[0] if ranked else None,
        "votes": {answer: votes[answer] for answer in ranked},
        "tie": len(ranked) > 1 and weights[ranked[0]] == weights[ranked[1]],
        "abstentions": [turn["agent"] for turn in turns if turn["answer"] is None],
    }


def apply_rule(rule: Rule, turns: list[Turn], task: Task) -> str | None:
    answer = rule([turn.copy() for turn in turns])
    if answer is not None and (not isinstance(answer, str) or (task["options"] and answer not in task["options"])):
        raise InputError(f"The decision rule returned {answer!r:.80}. It must return an option or None.")
    return answer


def _confidence(turn: Turn) -> float:
    return _UNSTATED_CONFIDENCE if turn["confidence"] is None else turn["confidence"]
