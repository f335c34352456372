"""The trace and its file. docs/formats.md describes the fields."""

import json
import os
from html import escape
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from unsway.errors import InputError
from unsway.storage.files import write_whole
from unsway.storage.tables import read_text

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


class Trace(BaseModel):
    format: Literal["unsway-trace"] = "unsway-trace"
    version: int = VERSION
    began: str
    runs: list[Run] = []

    def save(self, path: str | os.PathLike[str]) -> None:
        write_whole(path, json.dumps(self.model_dump()))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Trace":
        try:
            data = json.loads(read_text(path))
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"{path} is damaged or not a trace: it is not valid JSON.") from error
        if not isinstance(data, dict) or data.get("format") != FORMAT:
            raise InputError(f"{path} is not a trace. `unsway ask --trace FILE` writes one.")
        if isinstance(data.get("version"), int) and data["version"] > VERSION:
            raise InputError(f"{path} is a trace of version {data['version']}; upgrade unsway.")
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"{path} is damaged at {'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from error

    def to_html(self) -> str:
        from unsway.traces.page import render

        return render([("Trace", self)])

    def _repr_html_(self) -> str:
        page = escape(self.to_html())
        return f'<iframe sandbox="allow-scripts" srcdoc="{page}" style="width:100%;height:40rem;border:0"></iframe>'
