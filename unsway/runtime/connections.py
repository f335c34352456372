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
from typing import Any

from langchain_core.language_models import BaseChatModel

_open: dict[tuple[asyncio.AbstractEventLoop, str], tuple[Any, AsyncGenerator[None, None]]] = {}


class LoopClients:
    """Gives a model the running loop's HTTP client. A client or a proxy that the user set is left as it is."""

    def __init__(self) -> None:
        self._latest: tuple[Any, Any] = None, None

    async def connect(self, model: Any) -> BaseChatModel:
        if model._llm_type == "chat-ollama":
            return self._without_keep_alive(model)
        if _has_default_http_client(getattr(model, "root_async_client", None)) and not model.openai_proxy:
            client = await self._on_this_loop(model.root_async_client, "openai")
            return model.model_copy(update={"root_async_client": client, "async_client": client.chat.completions})
        is_plain_anthropic = model._llm_type == "anthropic-chat" and not (model.async_client or model.anthropic_proxy)
        if is_plain_anthropic and _has_default_http_client(model._async_client):
            connected = model.model_copy()
            vars(connected)["_async_client"] = await self._on_this_loop(model._async_client, "anthropic")
            return connected
        return model

    async def _on_this_loop(self, sdk_client: Any, sdk: str) -> Any:
        http_client = await _http_client(sdk)
        source, connected = self._latest
        if source != (sdk_client, http_client):
            connected = sdk_client.with_options(http_client=http_client)
            self._latest = (sdk_client, http_client), connected
        return connected

    def _without_keep_alive(self, model: Any) -> BaseChatModel:
        """Ollama's client cannot be swapped, and a new connection costs little beside its replies."""
        source, connected = self._latest
        if source is not model:
            limits = import_module("httpx").Limits(max_keepalive_connections=0)
            changes = {"async_client_kwargs": {"limits": limits} | (model.async_client_kwargs or {})}
            connected = type(model)(**dict(model) | changes | {"validate_model_on_init": False})
            self._latest = model, connected
        return connected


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
    return import_module("httpx2").create_ssl_context()
