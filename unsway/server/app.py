"""The server's routes, put together."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, nullcontext

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.responses import Response
from starlette.exceptions import HTTPException

from unsway import __version__
from unsway.bias.detect.network import shared_tagger
from unsway.errors import InputError, RunError
from unsway.runtime.failures import PromptTooLong
from unsway.runtime.redaction import remember_secret
from unsway.server.cleaning import RequestCleaner
from unsway.server.debiasing import Debiasing
from unsway.server.hosted import Backend, Hosted
from unsway.server.http import Access, error_body, is_loopback, json_response
from unsway.server.metrics import metrics
from unsway.server.proxy import Proxy

_METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
_THREADS = 1024


def checked_access(host: str, token: str | None, spends: bool) -> Access:
    if token is not None and not (token.isascii() and token.isprintable() and token == token.strip() != ""):
        raise InputError("The token must be plain ASCII text, and not empty.")
    if spends and not token and not is_loopback(host):
        raise InputError(f"On {host}, anyone could spend this server's keys or models. Set UNSWAY_TOKEN.")
    return Access(token, spends)


def create_app(
    cleaner: RequestCleaner, access: Access, max_request_bytes: int, serves: str | Backend | None = None
) -> FastAPI:
    """`serves` is an upstream's URL, a team or a model. Without it there are only the routes that clean."""
    if access.token:
        remember_secret(access.token)
    proxy = Proxy(serves, cleaner, access) if isinstance(serves, str) else None

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        # Reading takes turns, so a short request must not wait for a thread behind long ones.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        await asyncio.to_thread(shared_tagger)  # so that the first caller does not wait for it
        async with proxy.connected() if proxy else nullcontext():
            yield

    routes, debiasing = APIRouter(dependencies=[Depends(access.check)]), Debiasing(cleaner)
    routes.add_api_route("/v1/debias", debiasing.debias, methods=["POST"])
    routes.add_api_route("/beta/litellm_basic_guardrail_api", debiasing.guardrail, methods=["POST"])
    routes.add_api_route("/metrics", metrics)
    if proxy:
        routes.add_api_route("/{path:path}", proxy.forward, methods=_METHODS, include_in_schema=False)
    elif serves is not None and not isinstance(serves, str):
        hosted = Hosted(serves, cleaner)
        routes.add_api_route("/v1/chat/completions", hosted.complete, methods=["POST"])
        routes.add_api_route("/v1/responses", hosted.respond, methods=["POST"])
        routes.add_api_route("/v1/models", hosted.models)
    app = FastAPI(title="unsway", version=__version__, lifespan=lifespan, docs_url=None, redoc_url=None)
    app.state.max_request_bytes = max_request_bytes
    app.add_api_route("/health", _health, methods=["GET", "HEAD"], include_in_schema=False)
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
