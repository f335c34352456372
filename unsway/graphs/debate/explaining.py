"""The reasons for a decision, and the dissent from it, out of what the agents have already said."""

import re
from collections.abc import Sequence

from unsway.agents.reading.confidence import CONFIDENCE
from unsway.graphs.debate.voting import ballots, confidence_of
from unsway.graphs.state import State, last_round
from unsway.types import Dissent, Turn

_CLOSING_ANSWER = re.compile(r"(?:^|(?<=\s))[*#_ ]*(?:final )?answer[*_]*:.*\s*\Z", re.I | re.M)
_OPENING_ANSWER = re.compile(r"\AAnswer: .*\nReason:")  # a local model's


def reasons_in(text: str) -> str:
    """The text without its answer and confidence lines."""
    lines = [line for line in _OPENING_ANSWER.sub("", text).splitlines() if not _states_confidence(line)]
    return _CLOSING_ANSWER.sub("", "\n".join(lines)).strip()


def side_of(answer: str | None, state: State) -> list[Turn]:
    """The last round's turns that gave this answer."""
    if answer is None:
        return []
    turns = last_round(state)
    *cast, wanted = ballots([*turns, turns[0] | {"answer": answer}], state["task"])
    return [turn for turn, ballot in zip(turns, cast, strict=True) if ballot == wanted]


def rationale_of(side: Sequence[Turn], state: State) -> str:
    """The best reasons that a side gave: the surest agent's, and then the fullest."""
    ranked = [(_latest_reasons(turn, state), turn) for turn in side]
    ranked.sort(key=lambda pair: (bool(pair[0]), confidence_of(pair[1]), len(pair[0]), pair[0]))
    return (ranked[-1][0] or ranked[-1][1]["text"]) if ranked else ""


def dissent_from(side: Sequence[Turn], state: State) -> list[Dissent]:
    agreeing = {turn["agent"] for turn in side}
    return [
        Dissent(agent=turn["agent"], answer=turn["answer"], rationale=_latest_reasons(turn, state))
        for turn in last_round(state)
        if turn["answer"] is not None and turn["agent"] not in agreeing
    ]


def _latest_reasons(turn: Turn, state: State) -> str:
    """An agent that only repeats its answer stands by the reasons that it gave for it before."""
    own = [other for other in state["turns"] if (other["agent"], other["answer"]) == (turn["agent"], turn["answer"])]
    return next(filter(None, (reasons_in(other["text"]) for other in reversed(own))), "")


def _states_confidence(line: str) -> bool:
    return CONFIDENCE.fullmatch(line.strip("*_ .")) is not None
