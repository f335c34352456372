"""What the graphs take, hold and give back. All of it is plain JSON-like data."""

from typing import Annotated, Any, NotRequired

from langgraph.channels import EphemeralValue
from typing_extensions import TypedDict

from unsway.agents.turn import Response
from unsway.questions import Task

STATE_VERSION = 1
"""Of `State` and the node names, as checkpoints hold them. It is in each checkpoint's metadata."""


def append(held: list[Any], new: list[Any] | None) -> list[Any]:
    """None empties the list, which is how a second question on one thread starts afresh."""
    return [] if new is None else held + new


def record_turns(held: list[Any], new: list[Any] | None) -> list[Any]:
    """Like `append`, but a turn that is taken again replaces the one that failed."""
    return [] if new is None else list({(turn["agent"], turn["round"]): turn for turn in held + new}.values())


def add_up(held: dict[str, int], new: dict[str, int] | None) -> dict[str, int]:
    if new is None:
        return {"calls": 0, "input_tokens": 0, "output_tokens": 0}
    return {key: held.get(key, 0) + new.get(key, 0) for key in held | new}


class Turn(Response):
    agent: str
    round: int
    heard: list[dict[str, Any]]
    """The `agent` and `round` of each turn that was in the prompt."""


class Question(TypedDict):
    # Read once and then gone, so that a second question on a thread does not inherit the first one's options.
    question: Annotated[str, EphemeralValue]
    options: NotRequired[Annotated[list[str], EphemeralValue]]
    context: NotRequired[Annotated[str, EphemeralValue]]


class Outcome(TypedDict):
    warnings: Annotated[list[str], append]
    usage: Annotated[dict[str, int], add_up]


class SacdOutput(Outcome):
    debiased_question: str
    debiased_context: str
    findings: Annotated[list[dict[str, Any]], append]
    iterations: Annotated[list[dict[str, Any]], append]


class DebateOutput(Outcome):
    answer: str | None
    votes: dict[str, int]
    tie: bool
    abstentions: list[str]
    stopped: str
    turns: Annotated[list[Turn], record_turns]
    pruned: Annotated[list[dict[str, Any]], append]
    corrections: Annotated[list[dict[str, Any]], append]


class TeamOutput(SacdOutput, DebateOutput):
    pass


class State(Question, TeamOutput):
    task: Task
    """The question as it now stands: SACD rewrites it, and the agents answer it."""
    original: Task
    iteration: int
    verdicts: dict[str, list[Any]]
    round: int
    """The last finished round."""
    pools: dict[str, list[int]]
    """For each agent, the places in `turns` of what it will hear next."""
    critiques: Annotated[list[dict[str, Any]], append]
    """The errors that the critic has found and not yet corrected."""
    notes: str
    """What a baseline wrote down before its answer."""


def last_round(state: State) -> list[Turn]:
    return [turn for turn in state["turns"] if turn["round"] == state["turns"][-1]["round"]]
