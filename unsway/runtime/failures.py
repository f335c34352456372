"""What a provider's error means, in one table. A status or a LangChain class counts before any wording."""

import re
import traceback
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from langchain_core import exceptions as standard

from unsway.errors import RunError, first_line
from unsway.runtime.redaction import redact


class ModelUnavailable(RunError):
    """The model gave no reply this time. Others may carry on without it."""


class ContentRefused(ModelUnavailable):
    """The provider will not take this prompt, now or later. It may take others."""


class OutOfBudget(ModelUnavailable):
    pass


class ProviderRefused(RunError):
    """No other call to this model will fare better."""


class TemperatureRefused(ProviderRefused):
    pass


class PromptTooLong(RunError, standard.ContextOverflowError):
    pass


@dataclass(frozen=True)
class Fault:
    """One row of the table. An error must have one of its statuses, if it lists any, and its wording."""

    error: type[RunError]
    message: str
    statuses: Collection[int | None] = ()
    wording: str = ""
    may_pass: bool = False

    def matches(self, status: int | None, text: str) -> bool:
        return (not self.statuses or status in self.statuses) and bool(re.search(self.wording, text, re.I))


_NO_CREDIT = "The account for {model} has no credit or quota left"
_BAD_KEY = "The provider of {model} refused the API key"
_BAD_CONTENT = "The provider of {model} refused the content"
_NO_MODEL = "The provider has no model {model}"
_TOO_LONG = "The prompt is too long for the context window of {model}"
_FAILED = "{model} failed"
_OVERFLOW = (
    r"context[ _](?:length|window|size|limit)|maximum (?:context|prompt length|model length|number of tokens)"
    r"|(?:prompt|input) is too long|too many (?:input )?tokens|max_new_tokens` must be|must have less than \d+ tokens"
    r"|reduce the length of|max_model_len|max_tokens must be at least 1, got -"
)
_FAULTS = (
    Fault(ProviderRefused, _NO_CREDIT, [402]),
    Fault(
        ProviderRefused,
        _NO_CREDIT,
        [400, 403, 429],
        r"insufficient[_ ](?:quota|balance|credits)|credit balance|billing_hard_limit|(?:spending|key|usage) limit",
    ),
    Fault(PromptTooLong, "The prompt is larger than the rate limit of {model} allows", [429], r"request too large"),
    Fault(ModelUnavailable, _FAILED, [408, 409, 429], may_pass=True),
    Fault(
        ContentRefused,
        _BAD_CONTENT,
        [400, 403, 422, 451],
        r"content[_ ](?:filter|policy|management)|moderation|flagged|ResponsibleAIPolicy|invalid_prompt"
        r"|usage (?:policy|guidelines)|data_inspection_failed|Content Exists Risk|refused to produce",
    ),
    Fault(ContentRefused, _BAD_CONTENT, [None], r"content filter"),
    Fault(ProviderRefused, _BAD_KEY, [401]),
    Fault(ProviderRefused, _BAD_KEY, [403], r"\bkey\b|credential"),
    Fault(ProviderRefused, "The provider of {model} refused access", [403]),
    Fault(ProviderRefused, _BAD_KEY, [400, None], r"API_KEY_INVALID|API key (?:not valid|expired)|incorrect API key"),
    Fault(PromptTooLong, _TOO_LONG, [413]),
    Fault(PromptTooLong, _TOO_LONG, wording=_OVERFLOW),
    Fault(ProviderRefused, _NO_MODEL, [404]),
    Fault(
        ProviderRefused,
        _NO_MODEL,
        [400, 422],
        r"invalid[_ ]model|model_not_found|model_decommissioned|not a valid model|model identifier is invalid",
    ),
    Fault(
        TemperatureRefused,
        "{model} does not take this temperature",
        [400, 422, None],
        r"temperature\W+(?:\w+ ){0,2}(?:not support|deprecated|only|cannot)|unsupported \w+\W+temperature",
    ),
    Fault(ModelUnavailable, _FAILED, range(400, 500)),
    Fault(ModelUnavailable, _FAILED, may_pass=True),
)
_STANDARD_STATUSES = {
    standard.ModelAuthenticationError: 401,
    standard.ModelPermissionDeniedError: 403,
    standard.ModelNotFoundError: 404,
    standard.ModelRateLimitError: 429,
    standard.ModelRefusalError: 451,
    standard.ModelInvalidRequestError: 400,
}
_BUGS = (TypeError, AttributeError, NameError, LookupError, ArithmeticError, AssertionError)
_CLIENT_MODULE = re.compile(r"(?:langchain_(?!core\b)\w+|openai|anthropic|ollama|groq|google|botocore)\b")


def classify(error: Exception, model: str) -> tuple[RunError, bool]:
    """Our error for a client's, without any key, and whether another attempt may succeed."""
    status = _status(error)
    text = f"{error} {getattr(error, 'body', '')}"[:10_000]
    fault = next(fault for fault in _FAULTS if fault.matches(status, text))
    may_pass = fault.may_pass and not any(headers.get("x-should-retry") == "false" for headers in _headers(error))
    return fault.error(f"{fault.message.format(model=model)}: {redact(_described(error))[:400]}"), may_pass


def is_bug(error: Exception) -> bool:
    """Whether the code is at fault. A client that trips over a garbled reply raises the same types, but may recover."""
    if isinstance(error, NotImplementedError | ImportError) or "unexpected keyword argument" in str(error):
        return True
    if not isinstance(error, _BUGS):
        return False
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    innermost = next((name for name in reversed(modules) if not name.startswith(("langchain_core", "pydantic"))), "")
    return not _CLIENT_MODULE.match(innermost)


def requested_wait(error: Exception) -> float | None:
    """The seconds that the server asked for, in `retry-after-ms`, `Retry-After` or Google's `retryDelay`."""
    if delay := re.search(r"retry_?delay\W+(?:seconds\W+)?(\d+(?:\.\d+)?)", " ".join(map(str, _chain(error))), re.I):
        return float(delay[1])
    for headers in _headers(error):
        with suppress(KeyError, ValueError):
            return float(headers["retry-after-ms"]) / 1000
        with suppress(KeyError, ValueError):
            return float(headers["retry-after"])
        with suppress(KeyError, ValueError, TypeError):
            return max(0.0, (parsedate_to_datetime(headers["retry-after"]) - datetime.now(UTC)).total_seconds())
    return None


def is_silence(error: Exception) -> bool:
    """Whether a client gave up on a request that it had sent. The provider may still finish it, and bill it."""
    names = {type(link).__name__ for link in _chain(error)}
    is_unreached = any(isinstance(link, OSError) and not isinstance(link, TimeoutError) for link in _chain(error))
    return "ReadTimeout" in names and not is_unreached


def _headers(error: Exception) -> list[Any]:
    return [getattr(getattr(link, "response", None), "headers", None) or {} for link in _chain(error)]


def _described(error: Exception) -> str:
    """OpenAI's aiohttp transport reports a refused connection as a time-out, so the system's own error is sought."""
    causes = [link for link in _chain(error) if isinstance(link, OSError) and not isinstance(link, TimeoutError)]
    return f"Connection error: {first_line(causes[0])}" if causes and causes[0] is not error else first_line(error)


def _status(error: Exception) -> int | None:
    stated = next((status for link in _chain(error) for status in _stated_statuses(link)), None)
    if isinstance(error, standard.ContextOverflowError) and stated != 429:  # "too many tokens" may be a rate limit
        return 413
    return stated or next((status for kind, status in _STANDARD_STATUSES.items() if isinstance(error, kind)), None)


def _stated_statuses(error: BaseException) -> list[int]:
    if type(error).__module__ == "aiohttp.http_exceptions":  # its parser gives a reply that broke off the code 400
        return []
    response: Any = getattr(error, "response", None)
    if isinstance(response, dict):  # boto3
        in_response = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        if response.get("Error", {}).get("Code", "").lower() == "throttlingexception":
            in_response = 429
    else:
        in_response = getattr(response, "status_code", None)
    statuses = [getattr(error, "status_code", None), in_response, getattr(error, "code", None)]  # code: Google
    statuses += [body.get("code") for body in error.args if isinstance(body, dict)]  # OpenRouter, inside a 200
    return [status for status in statuses if isinstance(status, int) and 400 <= status < 600]


def _chain(error: BaseException) -> Iterator[BaseException]:
    for _ in range(5):
        yield error
        if error.__cause__ is None:
            return
        error = error.__cause__
