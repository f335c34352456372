"""A user's functions and Runnables: what they take, and calling one that may be async."""

import asyncio
import importlib
import inspect
import runpy
import sys
from collections.abc import Awaitable, Callable, Container, Mapping
from contextlib import suppress
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any, Literal, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.prompts import BasePromptTemplate
from langchain_core.runnables import Runnable
from langchain_core.runnables.config import ContextThreadPoolExecutor

from unsway.errors import InputError, first_line
from unsway.runtime.steps import Call, Steps

Input = Literal["text", "messages", "dicts", "state", "question", "model"]
"""A prompt; LangChain's messages, or OpenAI's; a dict with `messages`, or with `question`; a chat model to build on."""
_TEXT_NAMES = ("prompt", "question", "text", "message", "query", "user_input")


def call_plugin(function: Callable[..., Any], *arguments: Any, offered: Mapping[str, Any]) -> Steps[Any]:
    """Call it with `arguments`, and with those of `offered` that it has further parameters for."""
    wanted = {name: copy(offered[name]) for name in _further_parameters(function, len(arguments)) if name in offered}
    call = partial(function, *arguments, **wanted)

    def run() -> Any:
        result = call()
        if not inspect.isawaitable(result):
            return result
        with ContextThreadPoolExecutor(1) as thread:  # this thread may be running a loop already, as in Jupyter
            return thread.submit(asyncio.run, _awaited(result)).result()

    async def arun() -> Any:
        result = call() if inspect.iscoroutinefunction(function) else await asyncio.to_thread(call)
        return await result if inspect.isawaitable(result) else result

    return (yield Call(run, arun))


def _further_parameters(function: Callable[..., Any], given: int) -> list[str]:
    """One whose default holds a value, as in `lambda turns, options=mine: …`, keeps it."""
    try:
        signature = inspect.signature(function)
        taken = signature.bind_partial(*range(given)).arguments
    except (TypeError, ValueError):
        return []
    return [
        name
        for name, parameter in signature.parameters.items()
        if name not in taken
        and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        and (parameter.default is parameter.empty or repr(parameter.default) in ("None", "''", "()", "[]"))
    ]


async def _awaited(result: Awaitable[Any]) -> Any:
    return await result


def unwrapped(runnable: Any) -> Any:
    """What takes the input: inside bindings, retries and fallbacks, and first in a pipe."""
    for wrapped in ("bound", "runnable", "first"):
        if isinstance(inner := getattr(runnable, "__dict__", {}).get(wrapped), Runnable):
            return unwrapped(inner)
    return runnable


def function_of(found: object) -> Callable[..., Any] | None:
    """The function itself, or the one inside a `RunnableLambda`."""
    if not isinstance(found, Runnable):
        return found if callable(found) and not hasattr(found, "invoke") else None
    inner = vars(unwrapped(found))
    return cast(Callable[..., Any] | None, inner.get("func") or inner.get("afunc"))


def input_of(found: object) -> Input | None:
    """What a user's function or Runnable takes: by its class, its parameter or its schema. None if it does not say."""
    core = unwrapped(found)
    if isinstance(core, BaseChatModel):
        return "messages"
    if (function := function_of(core)) and (named := _input_of_function(function, isinstance(core, Runnable))):
        return named
    if not isinstance(core, Runnable):
        return None if function else "question"
    fields: Container[str] = ()
    with suppress(Exception):  # many Runnables have no schema
        fields = core.get_input_jsonschema().get("properties", ())
    if isinstance(core, BasePromptTemplate):
        return "question" if len(core.input_variables) > 1 else "state" if "messages" in fields else "text"
    return "question" if "question" in fields else "state" if "messages" in fields else None


def _input_of_function(function: Callable[..., Any], in_runnable: bool) -> Input | None:
    try:
        first = next(iter(inspect.signature(function).parameters.values()))
    except (ValueError, TypeError, StopIteration):
        return None
    annotation = "" if first.annotation is first.empty else inspect.formatannotation(first.annotation).strip("'")
    if in_runnable and first.name == "state":
        return "state"
    if not in_runnable and (first.name in ("model", "llm", "chat_model") or "ChatModel" in annotation):
        return "model"
    if first.name in ("messages", "conversation", "history") or annotation.lower().startswith("list"):
        return "messages" if in_runnable or "Message]" in annotation else "dicts"
    return "text" if first.name in _TEXT_NAMES or annotation == "str" else None


def load_object(reference: str, advice: str = "") -> Any:
    """What `module:name` or `file.py:name` stands for. `advice` follows an error, unless it is a file's."""
    source, _, name = reference.rpartition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return (runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source)))[name]
    except Exception as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise InputError(f"Cannot load {reference}: {cause}.{'' if source.endswith('.py') else advice}") from error
