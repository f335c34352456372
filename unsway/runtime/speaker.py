"""The least that a model offers: a reply to a request."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from langchain_core.messages import AIMessage, BaseMessage

from unsway.runtime.steps import Steps
from unsway.types import Task


@dataclass(frozen=True)
class Request:
    messages: Sequence[BaseMessage]
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """For callbacks and traces."""
    prefill: str = ""
    """Words that the reply is begun with."""
    hints: Mapping[str, Any] = field(default_factory=dict)
    """Decoding settings, such as `json_schema`, for a model that cannot follow instructions. Others get none."""
    task: Task | None = None
    """What the messages ask, for a speaker that takes a question and no prompt."""
    finished_tools: list[dict[str, Any]] = field(default_factory=list)
    """The speaker's own record of the tool calls that earlier tries at this turn finished. It adds to it."""


class BasicSpeaker(Protocol):
    @property
    def follows_instructions(self) -> bool:
        """Whether it can be asked to find pressure or errors, to rewrite, and to take advice. Small models cannot."""

    def say(self, request: Request) -> Steps[AIMessage]:
        """Get one reply. Raises the errors of `unsway.runtime.failures`."""
