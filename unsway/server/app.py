"""The server's routes, put together and run."""

import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

import uvicorn
from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.responses import Response
from starlette.exceptions import HTTPException

from unsway import __version__
from unsway.errors import InputError, RunError
from unsway.runtime.failures import PromptTooLong
from unsway.runtime.redaction import remember_secret
from unsway.server.cleaning import RequestCleaner
from unsway.server.debiasing import Debiasing
from unsway.server.hosted import Backend, Hosted
from unsway.server.http import Access, error_body, is_loopback, json_response
from unsway.server.proxy import Proxy

_METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]


def checked_access(host: str, token: str | None, spends: bool) -> Access:
    if token is not None and not (token.isascii() and token.isprintable() and token == token.strip() != ""):
        raise InputError("The token must be plain ASCII text, and not empty.")
    if spends and not token and not is_loopback(host):
        raise InputError(f"On {host}, anyone could spend this server's keys or models. Set UNSWAY_TOKEN.")
    if token:
        remember_secret(token)
    return Access(token, spends)


def create_app(
    cleaner: RequestCleaner, access: Access, max_request_bytes: int, serves: str | Backend | None = None
) -> FastAPI:
    """`serves` is an upstream's URL, a team or a model. Without it there are only the routes that clean."""
    proxy = Proxy(serves, cleaner, access) if isinstance(serves, str) else None

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with proxy.connected() if proxy else nullcontext():
            yield

    routes, debiasing = APIRouter(dependencies=[Depends(access.check)]), Debiasing(cleaner)
    routes.add_api_route("/v1/debias", debiasing.debias, methods=["POST"])
    routes.add_api_route("/beta/litellm_basic_guardrail_api", debiasing.guardrail, methods=["POST"])
    if proxy:
        routes.add_api_route("/{path:path}", proxy.forward, methods=_METHODS)
    elif serves is not None and not isinstance(serves, str):
        hosted = Hosted(serves, cleaner)
        routes.add_api_route("/v1/chat/completions", hosted.complete, methods=["POST"])
        routes.add_api_route("/v1/responses", hosted.respond, methods=["POST"])
        routes.add_api_route("/v1/models", hosted.models)
    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.state.max_request_bytes = max_request_bytes
    app.add_api_route("/health", _health, methods=["GET", "HEAD"])
    app.include_router(routes)
    for kind in (HTTPException, InputError, RunError, Exception):
        app.add_exception_handler(kind, _refusal)
    return app


async def _health() -> Response:
    return json_response({"status": "ok", "version": __version__})


async def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return json_response(error_body(error.status_code, error.detail), error.status_code, dict(error.headers or {}))
    if isinstance(error, InputError | PromptTooLong):
        return json_response(error_body(400, str(error)), 400)
    if isinstance(error, RunError):
        return json_response(error_body(502, str(error)), 502)
    return json_response(error_body(500, f"The server failed with {type(error).__name__}."), 500)


_BACKLOG = 2048
_SHUTDOWN_SECONDS = 30


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each small reply waits 40 ms for an ACK
    return listener


def run(app: FastAPI, listener: socket.socket, is_proxy: bool) -> None:
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,  # a query may hold a key
        server_header=False,
        date_header=not is_proxy,
        ws="none",
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    logging.getLogger("uvicorn.error").addFilter(_without_details)
    uvicorn.Server(config).run([listener])


def _without_details(record: logging.LogRecord) -> bool:
    """An error's text may quote the request, so only its type is logged."""
    if record.exc_info and record.exc_info[0]:
        record.msg, record.args, record.exc_info = f"A request failed with {record.exc_info[0].__name__}.", (), None
    return True
