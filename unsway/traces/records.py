"""What a trace holds. docs/formats.md describes the fields."""

from typing import Any, Literal

from pydantic import BaseModel

FORMAT, VERSION = "unsway-trace", 1


class NodeVisit(BaseModel):
    name: str
    step: int
    start: float
    end: float | None = None
    input: Any = None
    output: Any = None
    error: str | None = None


class ModelCall(BaseModel):
    node: int
    """The place in the run's `nodes` of the visit that made the call."""
    model: str
    role: str | None = None
    agent: str | None = None
    round: int | None = None
    start: float
    end: float | None = None
    messages: list[dict[str, Any]]
    settings: dict[str, Any] = {}
    reply: Any = None
    response_metadata: dict[str, Any] = {}
    usage: dict[str, int] = {}
    error: str | None = None


class Run(BaseModel):
    """One invocation of one graph. Times are seconds since the trace began."""

    graph: str
    edges: list[tuple[str, str]]
    status: Literal["finished", "failed", "interrupted"] = "interrupted"
    error: str | None = None
    start: float
    end: float | None = None
    task: dict[str, Any] = {}
    output: dict[str, Any] = {}
    """The graph's output or, if it did not finish, what it had so far."""
    nodes: list[NodeVisit] = []
    calls: list[ModelCall] = []


class TraceRecord(BaseModel):
    format: Literal["unsway-trace"] = "unsway-trace"
    version: int = VERSION
    began: str
    runs: list[Run] = []
