"""A run's objects as JSON data, without secrets."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from unsway.traces import schema as records
from unsway.types import Correction, DebateOutput, Finding, Iteration, PrunedTurn, SacdOutput, Task, Turn, Usage

_STRUCTURE = ("graph", "edges", "status", "name", "outcome", "cause", "id", "parent")
_OWN_KEYS = {"role", "content", "id", "turn", "kind"}.union(
    *(
        record.__annotations__
        for record in (Task, Turn, PrunedTurn, Correction, Finding, Iteration, Usage, DebateOutput, SacdOutput)
    )
)


def plain(value: Any, clear: Callable[[str], str]) -> Any:
    """The trace's own words stay, even if a password is one of them."""
    if isinstance(value, BaseModel) and type(value).__module__ == records.__name__:
        return {name: field if name in _STRUCTURE else plain(field, clear) for name, field in vars(value).items()}
    if isinstance(value, BaseMessage):
        return plain(as_record(value), clear)
    if isinstance(value, BaseModel):  # as its repr would, this leaves out the fields that it hides
        shown = (name for name, field in type(value).model_fields.items() if field.repr)
        return plain({name: getattr(value, name) for name in shown}, clear)
    if isinstance(value, Mapping):
        return {key if key in _OWN_KEYS else clear(str(key)): plain(item, clear) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, clear) for item in value]
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return clear(str(value))


def as_record(message: BaseMessage) -> dict[str, Any]:
    calls = tool_calls_of(message)
    return {"role": message.type, "content": message.content} | ({"tool_calls": calls} if calls else {})


def tool_calls_of(message: BaseMessage) -> list[dict[str, Any]]:
    return [{"name": call["name"], "args": call["args"]} for call in getattr(message, "tool_calls", [])]
