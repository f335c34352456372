"""What the graphs hold while they run. All of it is plain JSON-like data."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NotRequired

from langgraph.channels import DeltaChannel, EphemeralValue, UntrackedValue

from unsway.types import (
    Correction,
    DecidedBy,
    Dissent,
    Finding,
    Iteration,
    PrunedTurn,
    StopReason,
    Tally,
    Task,
    Turn,
    TurnId,
    Usage,
)

STATE_VERSION = 2
"""Of `State` and the node names, as checkpoints hold them. It is in each checkpoint's metadata."""


def append(held: list[Any], new: list[Any] | None) -> list[Any]:
    """None empties the list, which is how a second question on one thread starts afresh."""
    return [] if new is None else held + new


def append_all(held: list[Any], writes: Sequence[list[Any] | None]) -> list[Any]:
    merged = list(held)
    for new in writes:
        if new is None:
            merged.clear()
        else:
            merged += new
    return merged


def record_turns(held: list[Turn], writes: Sequence[list[Turn] | None]) -> list[Turn]:
    """Like `append_all`, but a turn that is taken again replaces the one that failed."""
    return list({turn_key(turn): turn for turn in append_all(held, writes)}.values())


def add_up(held: Mapping[str, Any], new: Mapping[str, Any] | None) -> dict[str, int]:
    if new is None:
        return {"calls": 0, "input_tokens": 0, "output_tokens": 0}
    return {key: held.get(key, 0) + new.get(key, 0) for key in {**held, **new}}


class Critique(TurnId):
    """The errors that the critic has found in a turn and not yet corrected."""

    said: str
    errors: str


class FinishedTools(TurnId):
    """The tool calls of a turn that failed, for its next try."""

    messages: list[dict[str, Any]]


class State(Tally):
    # Read once and then gone, so that a second question on a thread does not inherit the first one's options.
    question: NotRequired[Annotated[str, EphemeralValue]]
    options: NotRequired[Annotated[list[str], EphemeralValue]]
    context: NotRequired[Annotated[str, EphemeralValue]]
    candidates: NotRequired[Annotated[list[str], EphemeralValue]]
    response_schema: NotRequired[Annotated[dict[str, Any], EphemeralValue]]
    # The last step writes these, so only the run that made them returns them.
    messages: NotRequired[Annotated[list[Any], EphemeralValue]]
    structured_response: NotRequired[Annotated[Any, EphemeralValue]]

    history: list[Any]
    """The thread's conversation, in the users' own words. Empty if a question was given."""
    document: str
    """The context that was given, without the conversation."""
    requested_schema: dict[str, Any] | None
    task: Task
    """The question as it now stands: SACD rewrites it, and the agents answer it."""
    original: Task
    usage: Annotated[Usage, add_up]
    # A checkpoint holds only what a step added to a DeltaChannel, so a debate's size grows with its turns.
    warnings: Annotated[list[str], DeltaChannel(append_all)]

    may_press: bool
    """Whether a conversation's question needs cleaning."""
    iteration: int
    verdicts: dict[str, list[Any]]
    debiased_question: str
    debiased_context: str
    findings: Annotated[list[Finding], append]
    iterations: Annotated[list[Iteration], append]

    round: int
    """The last finished round."""
    turns: Annotated[list[Turn], DeltaChannel(record_turns)]
    failed_in_round: NotRequired[Annotated[int, UntrackedValue(int, guard=False)]]
    """The round in which an agent last failed. It is never stored, so a resumed run knows its failures to be old."""
    finished_tools: Annotated[list[FinishedTools], append]
    stopped: StopReason
    pools: dict[str, list[int]]
    """For each agent, the places in `turns` of what it will hear next."""
    pruned: Annotated[list[PrunedTurn], DeltaChannel(append_all)]
    critiques: Annotated[list[Critique], append]
    corrections: Annotated[list[Correction], DeltaChannel(append_all)]
    decided_by: DecidedBy | None
    rationale: str
    dissent: list[Dissent]

    notes: str
    """What a baseline wrote down before its answer."""


def turn_key(turn: TurnId) -> tuple[str, int]:
    return turn["agent"], turn["round"]


def last_round(state: State) -> list[Turn]:
    return [turn for turn in state["turns"] if turn["round"] == state["turns"][-1]["round"]]
