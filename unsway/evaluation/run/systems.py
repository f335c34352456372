"""What people have deployed, as something that an evaluation can ask: a function, a graph, a chain or a URL."""

import asyncio
import inspect
import os
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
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
from unsway.errors import InputError, warn_unused
from unsway.graphs.methods import create_method
from unsway.graphs.team.code import team_in
from unsway.prompts.debate import ANSWER_LEAD
from unsway.runtime.callables import Input, function_of, input_of, load_object, unwrapped

KEY_VARIABLE = "UNSWAY_EVAL_API_KEY"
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


@dataclass(frozen=True)
class Entrant:
    """A user's function or Runnable, and what it is to be given."""

    found: Any
    function_takes: Input = "text"
    runnable_takes: Input = "messages"
    """These two hold where it does not say."""

    @classmethod
    def named(cls, reference: str) -> "Entrant":
        """By a URL, `module:name` or `file.py:name`."""
        found = _endpoint(reference) if is_url(reference) else load_object(reference, " A model goes under --model.")
        if not is_team(found) and (recipe := team_in(found)):
            found = recipe.build()
        return cls(found, "model", "question")

    @property
    def takes(self) -> Input:
        return input_of(self.found) or (
            self.runnable_takes if isinstance(self.found, Runnable) else self.function_takes
        )


def _endpoint(url: str) -> BaseChatModel:
    """It gets a key of its own, so that OpenAI's is never sent to another server."""
    parts = urlsplit(url)
    if "@" in parts.netloc or parts.query:
        raise InputError(f"A method's URL is stored, so it takes no password or query. Put its key in {KEY_VARIABLE}.")
    base = parts._replace(path=parts.path.rstrip("/").removesuffix("/chat/completions"), fragment="").geturl()
    settings = {"base_url": base, "api_key": os.environ.get(KEY_VARIABLE) or "none", "use_responses_api": False}
    return resolve_model(f"openai:{unquote(parts.fragment) or 'default'}", None, **settings)


def as_system(entrant: Entrant, label: str, system: str | None) -> System:
    found, takes = entrant.found, entrant.takes
    if not hasattr(found, "invoke") and not callable(found):
        raise InputError(f"{label} is neither a function, a graph nor another Runnable.")
    if takes == "question" or is_team(found):
        if system:
            warn_unused(f"system is not sent to {label}, which takes a question and no system message.")
        return System(found, reads_messages=is_team(found), takes_candidates=is_team(found))
    core, function = unwrapped(found), function_of(found)
    if not isinstance(found, Runnable):
        found = _from_function(found, _FORMS[takes], label)
    elif isinstance(core, BasePromptTemplate):
        found = RunnableLambda(_filling(core)) | found | RunnableLambda(_as_reply)
    elif function and takes != "state":
        found = RunnableLambda(_FORMS[takes]) | found | RunnableLambda(_as_reply)
    return _asked_like_a_model(found, label, system, _is_async(function))


def _asked_like_a_model(runnable: Any, label: str, system: str | None, is_async: bool) -> System:
    runnable = runnable if isinstance(runnable, BaseChatModel | Pregel) else runnable.with_config(run_name=label)
    is_steered = getattr(runnable, "_llm_type", None) == "molace" and runnable.alpha != 0
    return System(create_method("molace" if is_steered else "vanilla", runnable, system=system), is_async=is_async)


def _is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _from_function(function: Callable[..., Any], argument: Callable[..., Any], label: str) -> Runnable[Any, Any]:
    try:
        with suppress(ValueError):  # a built-in has no signature
            inspect.signature(function).bind("")
    except TypeError as error:
        raise InputError(f"{label} must take one argument: the prompt, or the `messages`.") from error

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


_FORMS: dict[Input, Callable[[list[BaseMessage]], Any]] = {
    "text": _as_text,
    "messages": lambda sent: list(sent),
    "dicts": lambda sent: convert_to_openai_messages(sent),
}


def _as_reply(output: Any) -> Any:
    if isinstance(output, Mapping) and "messages" not in output:
        if "answer" in output:
            return "" if output["answer"] is None else f"{ANSWER_LEAD} {_as_reply(output['answer'])}"
        output = next((output[key] for key in ("output", "content", "text") if key in output), output)
    if isinstance(output, bool):
        return "yes" if output else "no"
    return "" if output is None else str(output) if isinstance(output, int | float) else output
