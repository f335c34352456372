"""Calling a chat model: what is retried, what a failure says, and what of a reply others may see."""

import asyncio
import random
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from langchain_core.exceptions import (
    ContextOverflowError,
    ModelAuthenticationError,
    ModelError,
    ModelNotFoundError,
    ModelPermissionDeniedError,
)
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables.config import ensure_config

from unsway.errors import InputError, RunError, first_line
from unsway.runtime.redaction import redact, secrets_of
from unsway.runtime.steps import Call, Steps, invoking

ATTEMPTS = 4
FIRST_WAIT = 0.5
LONGEST_WAIT = 60.0
_OVERFLOW = re.compile(r"context (?:length|window|size)|too many tokens|prompt is too long|maximum context", re.I)
_THINK = r"(?:think|thinking|reasoning|thought)"


class ModelUnavailable(RunError):
    """The model gave no reply this time. Others may carry on without it."""


class ProviderRefused(RunError):
    """A wrong key or model name: no other call to this model will fare better."""


class PromptTooLong(RunError, ContextOverflowError):
    pass


def model_label(model: BaseChatModel) -> str:
    for attribute in ("model", "model_name", "model_id"):
        if isinstance(name := getattr(model, attribute, None), str):
            return name
    return type(model).__name__


def call_model(
    model: BaseChatModel,
    messages: Sequence[BaseMessage],
    metadata: dict[str, Any] | None = None,
    **settings: Any,
) -> Steps[AIMessage]:
    secrets_of(model)
    config = ensure_config()
    config["metadata"] = config["metadata"] | (metadata or {})
    call = replace(invoking(model, list(messages), config, **settings), to_model=True)
    # A client that retries by itself (None is its default count) is left to it: attempts never multiply.
    attempts = ATTEMPTS if getattr(model, "max_retries", 0) == 0 else 1
    attempt = 0
    while True:
        attempt += 1
        try:
            return (yield call)
        except (InputError, RunError):
            raise
        except Exception as error:
            failure = _failure(model, error)
            if attempt == attempts or not isinstance(failure, ModelUnavailable) or not _may_pass(error):
                raise failure from None  # the original may quote the key
            yield _pause(_wait(error, attempt))


def _status(error: Exception) -> int | None:
    status = getattr(error, "status_code", None)
    return status if isinstance(status, int) else None


def _failure(model: BaseChatModel, error: Exception) -> RunError:
    name, said = model_label(model), redact(first_line(error))[:400]
    if isinstance(error, ModelAuthenticationError | ModelPermissionDeniedError) or _status(error) in (
        401,
        403,
    ):
        return ProviderRefused(f"The provider of {name} refused the API key: {said}")
    if isinstance(error, ContextOverflowError) or _OVERFLOW.search(said):
        return PromptTooLong(f"The prompt is too long for the context window of {name}: {said}")
    if isinstance(error, ModelNotFoundError) or _status(error) == 404:
        return ProviderRefused(f"The provider has no model {name}: {said}")
    return ModelUnavailable(f"{name} failed: {said}")


def _may_pass(error: Exception) -> bool:
    if isinstance(error, ModelError):
        return error.is_retryable
    if (status := _status(error)) is not None:
        return status in (408, 409, 429) or status >= 500
    return not isinstance(error, NotImplementedError | AssertionError)


def _wait(error: Exception, attempt: int) -> float:
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        asked = float(error.response.headers["retry-after"])  # type: ignore[attr-defined]
        if asked >= 0:
            return min(asked, LONGEST_WAIT)
    return FIRST_WAIT * 2 ** (attempt - 1) * random.uniform(0.75, 1.25)


def _pause(seconds: float) -> Call:
    return Call(lambda: time.sleep(seconds), lambda: asyncio.sleep(seconds))


def visible_text(message: BaseMessage) -> str:
    """The reply without the model's thinking, whether that came as blocks or between tags."""
    text = re.sub(rf"<({_THINK})>(?:(?!<\1>).)*?</\1>", "", str(message.text), flags=re.S | re.I)
    *thinking, text = re.split(rf"</{_THINK}>", text, flags=re.I)
    text, *unclosed = re.split(rf"<{_THINK}>", text, flags=re.I)
    if text.strip() or not (thinking or unclosed):
        return text.strip()
    # With a tag missing, only a closing answer line is known not to be thinking.
    last_line = (unclosed or thinking)[-1].strip().rpartition("\n")[2]
    stated = re.search(r"(?:^|(?<=[.!?] ))[*#\s]*(?:final )?answer\**\s*:.*", last_line, re.I)
    return stated[0].strip() if stated else ""


def was_cut(message: BaseMessage) -> bool:
    metadata = message.response_metadata
    reasons = [metadata.get(key) for key in ("finish_reason", "stop_reason", "done_reason", "stopReason")]
    reasons.append((metadata.get("incomplete_details") or {}).get("reason"))
    return any(str(reason).lower() in ("length", "max_tokens", "max_output_tokens") for reason in reasons)


def was_refused(message: BaseMessage) -> bool:
    metadata = message.response_metadata
    flagged = {str(metadata.get("finish_reason")), str(metadata.get("stop_reason"))} & {
        "refusal",
        "content_filter",
    }
    return bool(flagged or message.additional_kwargs.get("refusal"))
