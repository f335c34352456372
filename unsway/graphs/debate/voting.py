"""Counting the last round's votes."""

from collections import Counter
from collections.abc import Sequence

from unsway.agents.reading.equivalence import canonical_answers
from unsway.types import Tally, Task, Turn

_UNSTATED_CONFIDENCE = 0.5


def ballots(turns: Sequence[Turn], task: Task) -> list[str | None]:
    """Each turn's answer, with equal free-text answers under one wording."""
    answers = [turn["answer"] for turn in turns]
    if task["options"]:
        return answers
    canonical = canonical_answers(filter(None, answers), task["question"])
    return [answer and canonical[answer] for answer in answers]


def count_votes(turns: Sequence[Turn], task: Task, by_confidence: bool = False) -> Tally:
    """A tie is marked, then broken by confidence and then alphabetically: never by the agents' order."""
    cast = ballots(turns, task)
    votes = Counter(filter(None, cast))
    confidence = {
        answer: round(sum(_confidence(turn) for turn, ballot in zip(turns, cast, strict=True) if ballot == answer), 9)
        for answer in votes
    }
    weights = confidence if by_confidence else votes
    ranked = sorted(votes, key=lambda answer: (-weights[answer], -confidence[answer], answer.casefold()))
    return Tally(
        answer=ranked[0] if ranked else None,
        votes={answer: votes[answer] for answer in ranked},
        tie=len(ranked) > 1 and weights[ranked[0]] == weights[ranked[1]],
        abstentions=[turn["agent"] for turn in turns if turn["answer"] is None],
    )


def _confidence(turn: Turn) -> float:
    return _UNSTATED_CONFIDENCE if turn["confidence"] is None else turn["confidence"]
