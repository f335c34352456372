"""Who may be served, reading a request within its limits, and refusing one."""

import asyncio
import ipaddress
import json
import secrets
import zlib
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from fastapi.responses import Response

from unsway.errors import InputError
from unsway.runtime.redaction import redact

Result = TypeVar("Result")
_GZIP_OR_DEFLATE = zlib.MAX_WBITS | 32


async def read_body(request: Request) -> bytes:
    limit = request.app.state.max_request_bytes
    too_large = HTTPException(413, f"The request is larger than the limit of {limit:,} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)


def decoded(request: Request, body: bytes) -> bytes | None:
    """None if it is in an encoding that we do not know. What unpacks past the limit is cut off."""
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding in ("gzip", "deflate"):
        return zlib.decompressobj(_GZIP_OR_DEFLATE).decompress(body, request.app.state.max_request_bytes)
    return body if encoding == "identity" else None


async def read_object(request: Request) -> dict[str, Any]:
    with suppress(zlib.error):
        if (body := decoded(request, await read_body(request))) is not None:
            return parse_object(body)
    raise InputError("The request's body must be plain, or in gzip or deflate.")


def parse_object(body: bytes) -> dict[str, Any]:
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, dict):
        raise InputError("The request's body must be a JSON object.")
    return parsed


def json_response(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """In ASCII, since a user's text may hold half of a surrogate pair."""
    return Response(json.dumps(content), status, headers, "application/json")


def error_body(status: int, message: str) -> dict[str, Any]:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": redact(message), "type": kind, "param": None, "code": None}}


async def while_connected(request: Request, work: Awaitable[Result], body_read: asyncio.Event | None = None) -> Result:
    """Stops the work if the caller hangs up, so that nobody pays for it. That shows only once the body is read."""

    async def hanging_up() -> None:
        if body_read:
            await body_read.wait()
        await request.receive()

    working, hang_up = asyncio.ensure_future(work), asyncio.ensure_future(hanging_up())
    try:
        await asyncio.wait([working, hang_up], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise HTTPException(499, "The caller hung up.")
        return working.result()
    finally:
        working.cancel()
        hang_up.cancel()


TOKEN_HEADERS = ("x-unsway-token", "x-api-key", "x-goog-api-key", "authorization")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


@dataclass(frozen=True, repr=False)
class Access:
    token: str | None
    spends: bool
    """Whether a request uses the server's own keys or models."""

    async def check(self, request: Request) -> None:
        if self.token:
            if not any(self.is_token(request.headers.get(name, "")) for name in TOKEN_HEADERS):
                raise HTTPException(401, "Give this server's token as the API key, or in X-Unsway-Token.")
        elif self.spends and not _is_from_this_machine(request):
            raise HTTPException(403, "Without a token, this server answers only to localhost. Set UNSWAY_TOKEN.")

    def is_token(self, header: str) -> bool:
        given = header[7:] if header.lower().startswith("bearer ") else header
        return self.token is not None and secrets.compare_digest(given.encode(), self.token.encode())


def _is_from_this_machine(request: Request) -> bool:
    """Any web page can make a browser post to loopback. It then names its own site in one of these headers."""
    addresses = [f"//{request.headers.get('host', '')}", request.headers.get("origin", "//localhost")]
    try:
        return all(is_loopback(urlsplit(address).hostname) for address in addresses)
    except ValueError:
        return False
