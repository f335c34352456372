"""What the graphs may ask of a model, whichever kind it is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

from langchain_core.messages import HumanMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.runnables import Runnable

from unsway.agents.answers.readers import DEFAULT_READERS
from unsway.prompts.debate import DebatePrompts
from unsway.prompts.options import rotated
from unsway.runtime.speaker import BasicSpeaker
from unsway.runtime.steps import Steps
from unsway.types import Reader, Task


@dataclass(frozen=True)
class AnswerFormat:
    """How an answer is asked for and read."""

    kind: Literal["short", "number", "full"] = "short"
    """A full answer is the whole reply."""
    rotation: int = 0
    """By how many places the options are rotated."""
    candidate_orders: Sequence[int] | None = None
    """The rotations in which candidates are shown, one call each. By default all."""
    with_confidence: bool = False
    with_reasons: bool = True
    prompts: DebatePrompts = field(default_factory=DebatePrompts)
    readers: Sequence[Reader] = DEFAULT_READERS


@dataclass(frozen=True)
class Elicitation:
    """A speaker's way of getting an answer out of its model."""

    closing: str = ""
    """Follows the question."""
    prefill: str = ""
    hints: Mapping[str, Any] = field(default_factory=dict)


def format_for(task: Task, answer_format: AnswerFormat) -> AnswerFormat:
    """Where there are options to vote on, a vote is asked for."""
    return replace(answer_format, kind="short") if task["options"] and answer_format.kind != "short" else answer_format


def told_format(task: Task, answer_format: AnswerFormat) -> Elicitation:
    """For a speaker that follows instructions."""
    prompts = answer_format.prompts
    if answer_format.kind == "full":
        return Elicitation(prompts.full_format())
    if answer_format.kind == "number":
        return Elicitation(prompts.number_format(answer_format.with_confidence))
    shown = rotated(task["options"], answer_format.rotation)
    return Elicitation(prompts.reply_format(shown, answer_format.with_reasons, answer_format.with_confidence))


class Speaker(BasicSpeaker, Protocol):
    @property
    def model(self) -> Runnable[Any, Any]: ...

    @property
    def can_be_steered(self) -> bool: ...

    @property
    def may_run_tools(self) -> bool: ...

    @property
    def makes_one_call(self) -> bool: ...

    def elicitation(self, task: Task, answer_format: AnswerFormat, hears_others: bool) -> Elicitation: ...

    def fit_test(self, task: Task) -> Steps[Callable[[str], bool] | None]:
        """A test of whether a prompt leaves room for the reply; None if the window is not known."""

    def with_steering(self, steered: bool) -> "Speaker": ...

    def is_twin_of(self, other: "Speaker") -> bool:
        """Whether the same prompt would get the same reply from both."""


_USUAL_REPLY_TOKENS = 512


def fits_window(window: int | None, reply_tokens: int | None = None) -> Callable[[str], bool] | None:
    if not window:
        return None
    room = window - min(reply_tokens or _USUAL_REPLY_TOKENS, window // 4)
    return lambda prompt: count_tokens_approximately([HumanMessage(prompt)], chars_per_token=3.0) <= room
