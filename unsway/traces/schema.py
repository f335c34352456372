"""What a trace holds. docs/formats.md describes the fields."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from pydantic import BaseModel

from unsway.errors import InputError

FORMAT, VERSION = "unsway-trace", 2
Outcome = Literal["finished", "failed", "timed out", "cancelled", "waiting"]


class Span(BaseModel):
    start: float
    end: float | None = None
    outcome: Outcome | None = None
    """None only while it runs."""
    error: str | None = None


class NodeVisit(Span):
    name: str
    step: int
    input: Any = None
    output: Any = None


class Work(Span):
    node: int
    """The place in the run's `nodes` of the visit that it is part of."""
    role: str | None = None
    agent: str | None = None
    round: int | None = None


class ModelCall(Work):
    model: str
    messages: list[dict[str, Any]]
    settings: dict[str, Any] = {}
    reply: Any = None
    tool_calls: list[dict[str, Any]] = []
    response_metadata: dict[str, Any] = {}
    usage: dict[str, int] = {}
    attempt: int = 1
    retried: bool = False


class ToolUse(Work):
    name: str
    input: Any = None
    output: Any = None


class Pause(BaseModel):
    """Where a run stood still: for a person, after a failure, or after Ctrl-C."""

    cause: Literal["waiting", "failed", "interrupted"]
    at: float
    request: Any = None
    """What the person was asked, or the error."""
    reply: Any = None
    seconds: float | None = None
    """Until it went on; None if it has not. The run's other times leave this out."""


class Move(BaseModel):
    """What came of a turn."""

    agent: str
    round: int
    outcome: Literal["answered", "argued", "abstained", "failed"]
    ballot: str | None = None
    """Its answer, with equal answers under one wording."""
    switched_from: str | None = None
    unsteered: str | None = None
    """The plain model's answer, if steering changed it."""
    review: Literal["corrected", "passed", "failed"] | None = None


class Conversation(BaseModel):
    written: list[dict[str, Any]]
    """Each has `role`, `content` and `id` and, if it disputes an answer, `turn`."""
    sent: list[dict[str, Any]] = []


class Run(BaseModel):
    """One question to one graph, through any pauses. Times are seconds since the trace began."""

    graph: str
    edges: list[tuple[str, str]]
    status: Literal["finished", "failed", "interrupted", "waiting"] = "interrupted"
    error: str | None = None
    start: float
    end: float | None = None
    task: dict[str, Any] = {}
    output: dict[str, Any] = {}
    """The graph's output or, if it did not finish, what it had so far."""
    nodes: list[NodeVisit] = []
    calls: list[ModelCall] = []
    id: str = ""
    thread: str | None = None
    settings: dict[str, Any] = {}
    parent: str | None = None
    """The id of the run that this is a part of. `agent` and `round` then name the turn, if it is one."""
    agent: str | None = None
    round: int | None = None
    tools: list[ToolUse] = []
    pauses: list[Pause] = []
    moves: list[Move] = []
    conversation: Conversation | None = None
    resumed_with: Any = None

    @property
    def is_resumption(self) -> bool:
        return bool(self.nodes) and ("__start__", self.nodes[0].name) not in self.edges


class TraceRecord(BaseModel):
    format: Literal["unsway-trace"] = "unsway-trace"
    version: int = VERSION
    began: str
    runs: list[Run] = []


@contextmanager
def blaming_the_trace(name: str) -> Iterator[None]:
    """A run's output is free-form, so damage in it only shows when it is used."""
    from jinja2 import TemplateError

    try:
        yield
    except InputError:
        raise
    except (TemplateError, LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"{name} is damaged: {type(error).__name__}: {error}") from error
