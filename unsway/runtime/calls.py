"""Calling a chat model, with retries."""

import random
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, cast
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.exceptions import IncompleteStreamError
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs, var_child_runnable_config
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp

from unsway.errors import InputError, RunError
from unsway.runtime.failures import OutOfBudget, classify, is_bug, is_silence, requested_wait
from unsway.runtime.replies import USAGE
from unsway.runtime.steps import Call, Result, Steps, pause

ATTEMPTS = 4
FIRST_WAIT = 0.5
LONGEST_WAIT = 60.0

on_unusable_reply: ContextVar[Callable[[UUID | None, Exception], None] | None] = ContextVar("unsway", default=None)
"""Is told a node's run id, and what LangChain's callbacks do not hear of its last call: such as a late reply."""


def tell_traces(error: Exception) -> None:
    if listener := on_unusable_reply.get():
        listener(getattr(config_with({}).get("callbacks"), "parent_run_id", None), error)


def config_with(metadata: Mapping[str, Any]) -> RunnableConfig:
    """The running node's config, with more metadata for one call."""
    config = var_child_runnable_config.get() or {}
    return {**config, "metadata": {**config.get("metadata", {}), **metadata}}


def with_handler(config: RunnableConfig, handler: BaseCallbackHandler) -> RunnableConfig:
    merged = merge_configs({"callbacks": config.get("callbacks")}, {"callbacks": [handler]})
    return {**config, "callbacks": merged["callbacks"]}


def unstreamed(steps: Steps[Result], role: str | None = None) -> Steps[Result]:
    """Its model calls reach traces and usage counters, but neither a graph's stream nor `astream_events`."""
    config = config_with({"role": role} if role else {})
    if isinstance(callbacks := config.get("callbacks"), BaseCallbackManager):
        config["callbacks"] = callbacks = callbacks.copy()
        for handler in [handler for handler in callbacks.handlers if hasattr(handler, "tap_output_aiter")]:
            callbacks.remove_handler(handler)
    token = var_child_runnable_config.set({**config, "tags": [*config.get("tags", []), TAG_NOSTREAM]})
    try:
        return (yield from steps)
    finally:
        with suppress(ValueError):  # a cancelled run's generator is closed in another context
            var_child_runnable_config.reset(token)


def with_retries(call: Call, model: str, was_retried: Callable[[Exception], bool]) -> Steps[AIMessage]:
    """Make the call until it succeeds or fails for good. What its client has retried is not retried again."""
    attempt = 1
    while True:
        try:
            return cast(AIMessage, (yield call))
        except Exception as error:
            if isinstance(error, TimeoutError | IncompleteStreamError | OutOfBudget):
                tell_traces(error)
            if isinstance(error, InputError | RunError | GraphBubbleUp) or is_bug(error):
                raise
            failure, may_pass = classify(error, model)
            vars(failure).update((key, value) for key, value in vars(error).items() if key == USAGE)
            gives_up = not may_pass or attempt == ATTEMPTS or was_retried(error) or is_silence(error)
            seconds = _seconds_to_wait(error, attempt)
        if gives_up:
            raise failure from None  # the original may quote the key
        yield pause(seconds)
        attempt += 1


def is_retried_by_clients(error: Exception) -> bool:
    """No client retries a reply that broke off. Mistral's raises httpx's own error for a status, without retrying."""
    return not isinstance(error, IncompleteStreamError) and type(error).__name__ != "HTTPStatusError"


def shows_retries(error: Exception) -> bool:
    """OpenAI's and Anthropic's clients count their retries in a header."""
    request = vars(error).get("request")
    return bool(getattr(request, "headers", {}).get("x-stainless-retry-count", "0") != "0")


def _seconds_to_wait(error: Exception, attempt: int) -> float:
    requested = requested_wait(error)
    if requested is not None and requested >= 0:
        return min(requested, LONGEST_WAIT)
    return float(FIRST_WAIT * 2 ** (attempt - 1) * random.uniform(0.75, 1.25))
