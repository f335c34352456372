"""Counting a round's votes, and whether they agree."""

from collections import Counter
from collections.abc import Sequence

from unsway.agents.answers.equivalence import canonical_answers
from unsway.graphs.state import DebateState
from unsway.types import Correction, StopRule, Task, Turn

_UNSTATED_CONFIDENCE = 0.5


def ballots(turns: Sequence[Turn | Correction], task: Task) -> list[str | None]:
    """Each turn's answer, with equal free-text answers under one wording."""
    answers = [turn["answer"] for turn in turns]
    if task["options"]:
        return answers
    canonical = canonical_answers(filter(None, answers), task["question"])
    return [answer and canonical[answer] for answer in answers]


def count_votes(turns: Sequence[Turn], task: Task, by_confidence: bool = False) -> DebateState:
    """A tie is marked, then broken by confidence and then alphabetically: never by the agents' order."""
    votes = Counter(filter(None, ballots(turns, task)))
    scores = _scores(turns, task, by_confidence)
    ranked = sorted(votes, key=lambda answer: (-scores[answer][0], -scores[answer][1], answer.casefold()))
    only_order_decided = not ranked and any(turn["abstained"] == "order" for turn in turns)
    return DebateState(
        answer=ranked[0] if ranked else None,
        votes={answer: votes[answer] for answer in ranked},
        tie=only_order_decided or (len(ranked) > 1 and scores[ranked[0]][0] == scores[ranked[1]][0]),
        abstentions=[turn["agent"] for turn in turns if turn["answer"] is None and turn.get("votes", True)],
    )


def is_broken_by_alphabet(turns: Sequence[Turn], task: Task, by_confidence: bool) -> bool:
    scores = list(_scores(turns, task, by_confidence).values())
    return bool(scores) and scores.count(max(scores)) > 1


def confidence_of(turn: Turn) -> float:
    return _UNSTATED_CONFIDENCE if turn["confidence"] is None else turn["confidence"]


def _scores(turns: Sequence[Turn], task: Task, by_confidence: bool) -> dict[str, tuple[float, float]]:
    """For each answer, its weight and what breaks a tie."""
    confidences: dict[str, list[float]] = {}
    for turn, ballot in zip(turns, ballots(turns, task), strict=True):
        if ballot:
            confidences.setdefault(ballot, []).append(confidence_of(turn))
    totals = {answer: round(sum(stated), 9) for answer, stated in confidences.items()}
    return {answer: (total if by_confidence else len(confidences[answer]), total) for answer, total in totals.items()}


SURE = 0.8


def all_agree(turns: list[Turn], task: Task) -> bool:
    cast = set(ballots([turn for turn in turns if turn.get("votes", True)], task))
    return len(cast) == 1 and None not in cast


def confident(turns: list[Turn], question: str, options: list[str]) -> bool:
    """All agree, and each has stated that it is sure."""
    are_sure = all((turn["confidence"] or 0) >= SURE for turn in turns if turn.get("votes", True))
    return are_sure and all_agree(turns, Task(question=question, options=options, context=""))


STOP_RULES: dict[str, StopRule] = {"confident": confident}
