"""What a user's function or Runnable takes as its input."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from langchain_core.runnables import Runnable


def unwrapped(runnable: Any) -> Any:
    """What takes the input: inside bindings, retries and fallbacks, and first in a pipe."""
    for wrapped in ("bound", "runnable", "first"):
        if isinstance(inner := getattr(runnable, "__dict__", {}).get(wrapped), Runnable):
            return unwrapped(inner)
    return runnable


def function_of(runnable: Any) -> Any:
    """The function inside a `RunnableLambda`, or None."""
    return vars(runnable).get("func") or vars(runnable).get("afunc")


def input_fields(runnable: Runnable[Any, Any]) -> Mapping[str, Any]:
    with suppress(Exception):  # many Runnables have no schema
        return dict(runnable.get_input_jsonschema().get("properties", {}))
    return {}


def first_parameter(function: Callable[..., Any]) -> tuple[str, str]:
    """Its name and annotation, which are empty if unknown."""
    with suppress(ValueError, TypeError, StopIteration):
        first = next(iter(inspect.signature(function).parameters.values()))
        annotation = "" if first.annotation is first.empty else inspect.formatannotation(first.annotation)
        return first.name, annotation.strip("'")
    return "", ""
