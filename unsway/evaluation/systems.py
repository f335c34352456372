"""What people have deployed, as something that an evaluation can ask: a function, a graph, a chain or a URL."""

import asyncio
import importlib
import inspect
import os
import runpy
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, convert_to_openai_messages, get_buffer_string
from langchain_core.prompts import BasePromptTemplate, MessagesPlaceholder
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langgraph.pregel import Pregel

from unsway.agents.models import resolve_model
from unsway.agents.speakers.team import is_team
from unsway.errors import InputError, first_line, warn_unused
from unsway.graphs.methods import create_method
from unsway.prompts.debate import ANSWER_LEAD
from unsway.runtime.signatures import first_parameter, function_of, input_fields, unwrapped

KEY_VARIABLE = "UNSWAY_EVAL_API_KEY"
_MODEL_NAMES = ("model", "llm", "chat_model")
_TEXT_NAMES = ("prompt", "question", "text", "message", "query", "user_input")
_MESSAGE_NAMES = ("messages", "conversation", "history")
_NEEDS_A_LOOP = ("No synchronous function provided", "does not support sync invocation", "Use `ainvoke`")


@dataclass
class System:
    graph: Any
    reads_messages: bool = True
    """Or else only `question`, `options` and `context`."""
    takes_candidates: bool = False
    is_async: bool = False

    def invoke(self, given: Mapping[str, Any]) -> Any:
        """A graph with a checkpointer needs a thread, and must not remember other rows."""
        config: RunnableConfig = {"configurable": {"thread_id": str(uuid4())}}
        if not self.is_async:
            try:
                return (
                    self.graph.invoke(given, config) if isinstance(self.graph, Runnable) else self.graph.invoke(given)
                )
            except Exception as error:
                if not any(words in str(error) for words in _NEEDS_A_LOOP):
                    raise
            self.is_async = True
            return self.invoke(given)
        return asyncio.run_coroutine_threadsafe(self.graph.ainvoke(given, config), _shared_loop()).result()


@cache
def _shared_loop() -> asyncio.AbstractEventLoop:
    """One for all calls, since an async client is bound to the loop that it first ran in."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True, name="unsway-evaluation").start()
    return loop


def is_url(reference: str) -> bool:
    return reference.lower().startswith(("http://", "https://"))


def load(reference: str) -> Any:
    """What a URL, `module:name` or `file.py:name` stands for."""
    if is_url(reference):
        return _endpoint(reference)
    source, _, name = reference.rpartition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return (runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source)))[name]
    except Exception as error:
        advice = "" if source.endswith(".py") else " A model goes under --model."
        raise InputError(f"Cannot load {reference}: {type(error).__name__}: {first_line(error)}.{advice}") from error


def _endpoint(url: str) -> BaseChatModel:
    """It gets a key of its own, so that OpenAI's is never sent to another server."""
    parts = urlsplit(url)
    if "@" in parts.netloc or parts.query:
        raise InputError(f"A method's URL is stored, so it takes no password or query. Put its key in {KEY_VARIABLE}.")
    base = parts._replace(path=parts.path.rstrip("/").removesuffix("/chat/completions"), fragment="").geturl()
    settings = {"base_url": base, "api_key": os.environ.get(KEY_VARIABLE) or "none", "use_responses_api": False}
    return resolve_model(f"openai:{unquote(parts.fragment) or 'default'}", None, **settings)


def needs_a_model(found: Any, is_reference: bool) -> bool:
    """Whether it is a function from the chat model to a system. In a file, one is unless it says otherwise."""
    if hasattr(found, "invoke") or not callable(found) or _is_async(found):
        return False
    name, annotation = first_parameter(found)
    return name in _MODEL_NAMES or "ChatModel" in annotation or (is_reference and not _names_its_input(found))


def as_system(found: Any, label: str, system: str | None, is_reference: bool = False) -> System:
    if hasattr(found, "invoke") and (is_team(found) or _takes_a_question(found, is_reference)):
        if system:
            warn_unused(f"system is not sent to {label}, which takes a question and no system message.")
        return System(found, reads_messages=is_team(found), takes_candidates=is_team(found))
    if not hasattr(found, "invoke"):
        if not callable(found):
            raise InputError(f"{label} is neither a function, a graph nor another Runnable.")
        return _asked_like_a_model(_from_function(found, label), label, system, _is_async(found))
    core = unwrapped(found)
    if isinstance(core, BasePromptTemplate):
        found = RunnableLambda(_filling(core)) | found | RunnableLambda(_as_reply)
    elif (function := function_of(core)) and first_parameter(function)[0] != "state":
        found = RunnableLambda(_argument_for(function, unnamed=list)) | found | RunnableLambda(_as_reply)
    return _asked_like_a_model(found, label, system, _is_async(function_of(core)))


def _asked_like_a_model(runnable: Any, label: str, system: str | None, is_async: bool) -> System:
    runnable = runnable if isinstance(runnable, BaseChatModel | Pregel) else runnable.with_config(run_name=label)
    is_steered = getattr(runnable, "_llm_type", None) == "molace" and runnable.alpha != 0
    return System(create_method("molace" if is_steered else "vanilla", runnable, system=system), is_async=is_async)


def _takes_a_question(found: Any, is_reference: bool) -> bool:
    if not isinstance(found, Runnable):
        return True
    core = unwrapped(found)
    if isinstance(core, BaseChatModel):
        return False
    if isinstance(core, BasePromptTemplate):
        return len(core.input_variables) > 1
    if (function := function_of(core)) and _names_its_input(function) and not is_reference:
        return False
    fields = input_fields(core)
    if "question" in fields or "messages" in fields:
        return "question" in fields
    return is_reference and not (function and _names_its_input(function))


def _is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _names_its_input(function: Callable[..., Any]) -> bool:
    name, annotation = first_parameter(function)
    return name in (*_TEXT_NAMES, *_MESSAGE_NAMES) or annotation == "str" or annotation.lower().startswith("list")


def _argument_for(function: Callable[..., Any], unnamed: Callable[..., Any]) -> Callable[[list[BaseMessage]], Any]:
    name, annotation = first_parameter(function)
    if not _names_its_input(function):
        form = unnamed
    elif name in _MESSAGE_NAMES or annotation.lower().startswith("list"):
        form = list if "Message]" in annotation or unnamed is list else convert_to_openai_messages
    else:
        form = _as_text
    return lambda sent: form(sent)


def _from_function(function: Callable[..., Any], label: str) -> Runnable[Any, Any]:
    try:
        with suppress(ValueError):  # a built-in has no signature
            inspect.signature(function).bind("")
    except TypeError as error:
        raise InputError(f"{label} must take one argument: the prompt, or the `messages`.") from error
    argument = _argument_for(function, unnamed=_as_text)

    async def awaited(sent: list[BaseMessage]) -> Any:
        return _as_reply(await function(argument(sent)))

    def called(sent: list[BaseMessage]) -> Any:
        output = function(argument(sent))
        if inspect.iscoroutine(output):  # from a lambda around an async function
            output = asyncio.run_coroutine_threadsafe(output, _shared_loop()).result()
        return _as_reply(output)

    return RunnableLambda(awaited if _is_async(function) else called, name=label)


def _filling(template: BasePromptTemplate[Any]) -> Callable[[list[BaseMessage]], dict[str, Any]]:
    slots = [each.variable_name for each in getattr(template, "messages", []) if isinstance(each, MessagesPlaceholder)]
    name = next(iter([*template.input_variables, *slots]), "input")
    return lambda sent: {name: sent if name in slots else _as_text(sent)}


def _as_text(messages: list[BaseMessage]) -> str:
    return str(messages[0].text) if len(messages) == 1 else get_buffer_string(messages)


def _as_reply(output: Any) -> Any:
    if isinstance(output, Mapping) and "messages" not in output:
        if "answer" in output:
            return "" if output["answer"] is None else f"{ANSWER_LEAD} {_as_reply(output['answer'])}"
        output = next((output[key] for key in ("output", "content", "text") if key in output), output)
    if isinstance(output, bool):
        return "yes" if output else "no"
    return "" if output is None else str(output) if isinstance(output, int | float) else output
