"""Rules that end a debate before its last round."""

from unsway.graphs.debate.voting import ballots
from unsway.types import StopRule, Task, Turn

SURE = 0.8


def all_agree(turns: list[Turn], task: Task) -> bool:
    cast = set(ballots([turn for turn in turns if turn.get("votes", True)], task))
    return len(cast) == 1 and None not in cast


def confident(turns: list[Turn], question: str, options: list[str]) -> bool:
    """All agree, and each has stated that it is sure."""
    are_sure = all((turn["confidence"] or 0) >= SURE for turn in turns if turn.get("votes", True))
    return are_sure and all_agree(turns, Task(question=question, options=options, context=""))


STOP_RULES: dict[str, StopRule] = {"confident": confident}
