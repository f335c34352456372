"""What each graph holds while it runs. A node's update has the same type. Apart from messages, it is all plain data.

The keys are channels of stored checkpoints. A DeltaChannel stores only what a step adds, so that a debate's size grows
with its turns and a thread's with its messages.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal

from langchain_core.messages import BaseMessage, RemoveMessage, convert_to_messages
from langgraph.channels import DeltaChannel, EphemeralValue, UntrackedValue
from langgraph.errors import EmptyChannelError
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from typing_extensions import TypedDict

from unsway.bias.verdict import Verdict
from unsway.types import (
    Correction,
    DebiasedMessage,
    DecidedBy,
    Dissent,
    Finding,
    Iteration,
    PrunedTurn,
    StopReason,
    Task,
    TextField,
    Turn,
    TurnId,
    Usage,
)

STATE_VERSION = 3
"""Of these states and the node names. It is in each checkpoint's metadata."""
Records = dict[str, DebiasedMessage]
"""By message id."""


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


def merge_all(held: Records, writes: Sequence[Records]) -> Records:
    return {key: record for records in (held, *writes) for key, record in records.items()}


def add_up(held: Mapping[str, Any], new: Mapping[str, Any] | None) -> dict[str, int]:
    if new is None:
        return {"calls": 0, "input_tokens": 0, "output_tokens": 0}
    return {key: held.get(key, 0) + new.get(key, 0) for key in {**held, **new}}


def add_all_messages(held: Any, writes: Sequence[Any]) -> list[BaseMessage]:
    """LangGraph's `add_messages`, except that it never fails: a stored write is replayed whenever the thread opens."""
    by_id: dict[str | None, BaseMessage] = {}
    for write in (held, *writes):
        with suppress(ValueError, NotImplementedError, TypeError):
            for message in convert_to_messages(write if isinstance(write, list) else [write]):
                if not isinstance(message, RemoveMessage):
                    by_id[message.id] = message
                elif message.id == REMOVE_ALL_MESSAGES:
                    by_id.clear()
                else:
                    by_id.pop(message.id, None)
    return list(by_id.values())


class _Conversation(DeltaChannel[Any]):
    """It is absent while it is empty, so that a run on a question leaves a parent graph's `messages` alone."""

    def is_available(self) -> bool:
        return super().is_available() and bool(self.value)

    def get(self) -> Any:
        if not self.is_available():
            raise EmptyChannelError
        return self.value


class RunState(TypedDict, total=False):
    """What every graph has."""

    # Read once and then gone, so that a second question on a thread does not inherit the first one's options.
    question: Annotated[str, EphemeralValue]
    options: Annotated[list[str], EphemeralValue]
    context: Annotated[str, EphemeralValue]
    task: Task
    """The question as it now stands: SACD rewrites it, and the agents answer it."""
    original: Task
    debiased_question: str
    debiased_context: str
    usage: Annotated[Usage, add_up]
    warnings: Annotated[list[str], DeltaChannel(append_all)]


class SacdState(RunState, total=False):
    iteration: int
    verdicts: dict[TextField, list[Verdict]]
    findings: Annotated[list[Finding], append]
    iterations: Annotated[list[Iteration], append]


class AnswerState(RunState, total=False):
    """Of a graph that answers."""

    candidates: Annotated[list[str], EphemeralValue]
    response_schema: Annotated[dict[str, Any], EphemeralValue]
    requested_schema: dict[str, Any] | None
    messages: Annotated[list[BaseMessage], _Conversation(add_all_messages, snapshot_frequency=1000)]
    """The thread's conversation, in the users' own words."""
    history: list[BaseMessage]
    """Where a checkpoint of version 2 holds that. It is moved to `messages` at the next write."""
    cleaned: Annotated[Records, DeltaChannel(merge_all, snapshot_frequency=1000)]
    turns: Annotated[list[Turn], DeltaChannel(record_turns)]
    stopped: StopReason | Literal[""]
    """Empty while it goes on."""
    answer: str | None
    votes: dict[str, int]
    tie: bool
    abstentions: list[str]
    confidence: float | None
    not_asked: dict[str, str]
    usage_by_agent: dict[str, Usage]
    decided_by: DecidedBy | None
    rationale: str
    dissent: list[Dissent]
    structured_response: Annotated[Any, EphemeralValue]


class Critique(TurnId):
    """The errors that the critic has found in a turn and not yet corrected."""

    said: str
    errors: str


class FinishedTools(TurnId):
    """The tool calls of a turn that failed, for its next try."""

    messages: list[dict[str, Any]]


class DebateState(AnswerState, total=False):
    round: int
    """The last finished round."""
    failed_in_round: Annotated[int, UntrackedValue(int, guard=False)]
    """The round in which an agent last failed. It is never stored, so a resumed run knows its failures to be old."""
    finished_tools: Annotated[list[FinishedTools], append]
    pools: dict[str, list[int]]
    """For each agent, the places in `turns` of what it will hear next."""
    pruned: Annotated[list[PrunedTurn], DeltaChannel(append_all)]
    critiques: Annotated[list[Critique], append]
    corrections: Annotated[list[Correction], DeltaChannel(append_all)]
    withheld: str | None
    """The answer of which the team is not sure enough."""


class TeamState(SacdState, DebateState, total=False):
    may_press: bool
    """Whether a conversation's question needs cleaning."""


class MethodState(TeamState, total=False):
    notes: str
    """What a baseline wrote down before its answer."""


def turn_key(turn: TurnId) -> tuple[str, int]:
    return turn["agent"], turn["round"]


def last_round(state: AnswerState) -> list[Turn]:
    return [turn for turn in state["turns"] if turn["round"] == state["turns"][-1]["round"]]


def as_decided(state: DebateState) -> DebateState:
    """A later round that the budget cut short does not count, since those whom it silenced have not changed sides."""
    turns = last_round(state)
    if turns[0]["round"] == 1 or all(turn["abstained"] != "budget" for turn in turns):
        return state
    return {**state, "turns": state["turns"][: -len(turns)]}
