"""Async HTTP clients, one for each event loop.

A connection belongs to the loop that opened it. Used from a later loop it sends its request and then fails, so the
call is made, and paid for, twice.
"""

import asyncio
import ssl
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, cast

from langchain_core.language_models import BaseChatModel

_open: dict[tuple[asyncio.AbstractEventLoop, str], tuple[Any, AsyncGenerator[None, None]]] = {}


class LoopBinding:
    """A copy of a model that uses the running loop's HTTP client. A client or a proxy that the user set is kept."""

    def __init__(self) -> None:
        self._latest: tuple[tuple[Any, ...], Any] = (), None

    async def bind(self, model: Any) -> BaseChatModel:
        sdk = _sdk_of(model)
        if sdk is None:
            return cast(BaseChatModel, model)
        http_client = None if sdk == "ollama" else await _http_client(sdk)
        made_from, bound = self._latest
        if made_from != (http_client, vars(model)):
            bound = _without_keep_alive(model) if sdk == "ollama" else _with_http_client(model, sdk, http_client)
            self._latest = (http_client, dict(vars(model))), bound
        return cast(BaseChatModel, bound)


def _sdk_of(model: Any) -> str | None:
    if model._llm_type == "chat-ollama":
        return "ollama"
    if model._llm_type == "anthropic-chat" and not (model.async_client or model.anthropic_proxy):
        return "anthropic" if _has_default_http_client(model._async_client) else None
    is_openai = _has_default_http_client(vars(model).get("root_async_client"))
    return "openai" if is_openai and not getattr(model, "openai_proxy", None) else None


def _with_http_client(model: Any, sdk: str, http_client: Any) -> BaseChatModel:
    if sdk == "openai":
        client = model.root_async_client.with_options(http_client=http_client)
        return cast(
            BaseChatModel,
            model.model_copy(update={"root_async_client": client, "async_client": client.chat.completions}),
        )
    bound = model.model_copy()
    vars(bound)["_async_client"] = model._async_client.with_options(http_client=http_client)
    return cast(BaseChatModel, bound)


def _without_keep_alive(model: Any) -> BaseChatModel:
    """Ollama's HTTP client cannot be swapped, and a new connection costs little beside its replies."""
    limits = import_module("httpx").Limits(max_keepalive_connections=0)
    changes = {"async_client_kwargs": {"limits": limits} | (model.async_client_kwargs or {})}
    return cast(BaseChatModel, type(model)(**dict(model) | changes | {"validate_model_on_init": False}))


def _has_default_http_client(sdk_client: Any) -> bool:
    return type(getattr(sdk_client, "_client", None)).__name__.endswith("AsyncHttpxClientWrapper")


async def _http_client(sdk: str) -> Any:
    key = asyncio.get_running_loop(), sdk
    if key not in _open:
        for stale in [other for other in list(_open) if other[0].is_closed()]:
            _open.pop(stale, None)
        client = _new_http_client(import_module(sdk))
        _open[key] = client, _close_with_loop(client)
        await anext(_open[key][1])
    return _open[key][0]


def _new_http_client(sdk: Any) -> Any:
    # httpx scans its whole pool at every request, which takes half the CPU with hundreds of calls in flight.
    with suppress(RuntimeError):  # aiohttp is not installed
        return sdk.DefaultAioHttpClient(verify=_certificates())
    return sdk.DefaultAsyncHttpxClient(verify=_certificates())


async def _close_with_loop(client: Any) -> AsyncGenerator[None, None]:
    """A loop closes its unfinished generators as it shuts down, and offers no other hook."""
    try:
        yield
    finally:
        await client.aclose()


@cache
def _certificates() -> ssl.SSLContext:
    """Reading them takes longer than a whole call's overhead."""
    return cast(ssl.SSLContext, import_module("httpx2").create_ssl_context())
