"""Forwarding to one upstream. Only the conversation in a request is ever changed."""

import asyncio
import json
import urllib.request
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from functools import partial
from urllib.parse import unquote

import aiohttp
from fastapi import HTTPException, Request
from fastapi.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send
from yarl import URL

from unsway.bias.conversation.thinking import RefusedThinking, without_signed
from unsway.errors import InputError, RunError
from unsway.server import metrics
from unsway.server.cleaning import HEADER, Found, RequestCleaner
from unsway.server.formats.format import Format, Item
from unsway.server.formats.routes import format_at, may_hold_conversation, replying_route
from unsway.server.http import TOKEN_HEADERS, Access, decoded, parse_object, read_body, while_connected

_ONE_HOP = frozenset(
    """connection http2-settings keep-alive proxy-authenticate proxy-authorization te trailer transfer-encoding
    upgrade""".split()
)
_SET_AGAIN = frozenset({"host", "content-length", "expect", "x-unsway-token", HEADER})
_ONE_REQUEST = frozenset({"accept", "accept-encoding", "content-encoding", "content-type", "idempotency-key"})
_CONNECT_SECONDS, _SILENT_SECONDS = 30, 900
_LONGEST_HEADER = 128 * 1024
_SECOND_OPINION = aiohttp.ClientTimeout(total=120, sock_connect=_CONNECT_SECONDS)
_Send = Callable[..., Awaitable[aiohttp.ClientResponse]]
_Headers = list[tuple[str, str]]


class Proxy:
    def __init__(self, upstream: str, cleaner: RequestCleaner, access: Access) -> None:
        self._upstream, self._cleaner, self._access = _checked(upstream), cleaner, access
        self._thinking = RefusedThinking()
        # aiohttp's own reading of the environment would also send the passwords in ~/.netrc.
        is_direct = urllib.request.proxy_bypass(str(self._upstream.host))
        self._http_proxy = None if is_direct else urllib.request.getproxies().get(self._upstream.scheme)

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=_SILENT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),  # one caller's cookies are not another's
            auto_decompress=False,
            max_field_size=_LONGEST_HEADER,
            max_line_size=_LONGEST_HEADER,
            skip_auto_headers=["accept", "accept-encoding", "content-type", "user-agent"],
        ) as self._session:
            yield

    async def forward(self, request: Request) -> Response:
        route, opts_out, target = request.url.path.rstrip("/"), _opts_out(request), self._target(request)
        headers = [
            (name, value)
            for name, value in _end_to_end(request.headers.raw, "utf-8")  # which is what aiohttp writes
            if name not in _SET_AGAIN and not (name in TOKEN_HEADERS and self._access.is_token(value))
        ]
        send = partial(self._session.request, request.method, allow_redirects=False, proxy=self._http_proxy)
        api = format_at(route) if request.method == "POST" else None
        said: dict[str, str] = {}
        if opts_out:
            said[HEADER] = json.dumps({"mode": "off"})
            metrics.REQUESTS.labels(api.name if api else "other", "off").inc()
        elif not api and may_hold_conversation(request.method, route):
            said |= self._cleaner.report("other", Found(unread="unknown route"))

        async def exchange(api: Format, body: bytes) -> aiohttp.ClientResponse:
            given, cleaned, found = await self._cleaned(api, request, target, body, partial(self._post, send, headers))
            said.update(self._cleaner.report(api.name, found))
            as_it_came = partial(send, target, headers=headers, data=body)
            if self._cleaner.monitor or not found.may_differ:
                return await as_it_came()

            async def send_as(changed: Item) -> aiohttp.ClientResponse:
                if changed == given:
                    return await as_it_came()
                plain = [(name, value) for name, value in headers if name != "content-encoding"]
                return await send(target, headers=plain, data=json.dumps(changed).encode())

            return await self._send(send_as, cleaned, api.key)

        try:
            if api and not opts_out:
                return _Relayed(await while_connected(request, exchange(api, await read_body(request))), said)
            return _Relayed(await _passed_on(request, partial(send, target), headers), said)
        except (aiohttp.ClientError, TimeoutError) as error:
            status = 504 if isinstance(error, TimeoutError) else 502
            raise HTTPException(status, f"The upstream gave no reply ({type(error).__name__}).", said) from None

    async def _cleaned(
        self, api: Format, request: Request, target: URL, body: bytes, post: Callable[[URL, Item], Awaitable[Item]]
    ) -> tuple[Item, Item, Found]:
        """The request as it came and as it should go."""
        route = replying_route(target.raw_path.rstrip("/"))
        asked_at = target.with_path(route or target.raw_path, encoded=True, keep_query=True)
        asked_at = asked_at.without_query_params("alt")  # which asks Gemini for a stream
        keys = sorted(
            header for header in request.headers.items() if "key" in header[0] or "authorization" in header[0]
        )
        # Gemini and Azure name the model in the path.
        caller = ascii((keys, asked_at.raw_query_string, asked_at.raw_path.partition("/responses")[0]))
        try:
            if (plain := decoded(request, body)) is None:
                return {}, {}, Found(unread="unknown encoding")
            given = parse_object(plain)
            return given, *await self._cleaner.clean(api, given, partial(post, asked_at) if route else None, caller)
        except Exception as error:  # whether the request is bad is for the upstream to say
            return {}, {}, Found(warnings=[type(error).__name__], unread="malformed")

    async def _post(self, send: _Send, headers: _Headers, url: URL, asked: Item) -> Item:
        own = [(name, value) for name, value in headers if name not in _ONE_REQUEST]
        own.append(("content-type", "application/json"))
        async with await send(url, headers=own, json=asked, timeout=_SECOND_OPINION) as reply:
            if not reply.ok:
                raise RunError(f"the upstream replied with the status {reply.status}")
            return parse_object(await reply.read())

    async def _send(self, send: _Send, body: Item, key: str) -> aiohttp.ClientResponse:
        """If the upstream refuses a thread that we have changed, it is sent again without its signed thinking."""
        items = body[key] if isinstance(body[key], list) else []

        def without(changes: Callable[[Item], Item]) -> Item:
            return body | {key: [item | changes(item) for item in items]} if items else body

        first, unsigned = without(self._thinking.without_refused), without(without_signed)
        reply = await send(first)
        if reply.status == 400 and unsigned != first:
            reply.release()
            if (reply := await send(unsigned)).ok:
                self._thinking.refuse(items)
        return reply

    def _target(self, request: Request) -> URL:
        """The upstream's own path stands for /v1, and no request leaves it."""
        path, base = request.scope["raw_path"].decode("latin-1"), self._upstream.raw_path.rstrip("/")
        if not path.startswith("/") or ".." in unquote(path).replace("\\", "/").split("/"):
            raise HTTPException(400, "The path leads out of the upstream.")
        if base and f"{path}/".startswith("/v1/"):
            path = path.removeprefix("/v1")
        query = "&".join(
            filter(None, [self._upstream.raw_query_string, request.scope["query_string"].decode("latin-1")])
        )
        return URL(f"{self._upstream.origin()}{base}{path}{'?' * bool(query)}{query}", encoded=True)


class _Relayed(StreamingResponse):
    """The upstream's reply, byte for byte as it arrives. If it breaks off, so does ours."""

    def __init__(self, reply: aiohttp.ClientResponse, said: dict[str, str]) -> None:
        super().__init__(reply.content.iter_any(), reply.status, said)
        self._reply = reply
        for name, value in _end_to_end(reply.raw_headers, "latin-1"):
            self.headers.append(name, value)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._reply:
            await super().__call__(scope, receive, send)


def _opts_out(request: Request) -> bool:
    asked = request.headers.get(HEADER, "on").strip().lower()
    if asked not in ("on", "off"):
        raise InputError("The header X-Unsway must be on or off.")
    return asked == "off"


async def _passed_on(request: Request, send: _Send, headers: _Headers) -> aiohttp.ClientResponse:
    """The body is streamed, so it has no limit."""
    body_read, length = asyncio.Event(), request.headers.get("content-length")

    async def chunks() -> AsyncIterator[bytes]:
        async for chunk in request.stream():
            yield chunk
        body_read.set()

    if not int(length or 0) and "transfer-encoding" not in request.headers:
        await request.body()
        return await while_connected(request, send(headers=headers))
    sized = [*headers, ("content-length", length)] if length else headers
    return await while_connected(request, send(headers=sized, data=chunks()), body_read)


def _end_to_end(raw: Iterable[tuple[bytes, bytes]], encoding: str) -> _Headers:
    headers = [(name.decode("latin-1").lower(), value.decode(encoding, "replace")) for name, value in raw]
    return [(name, value) for name, value in headers if name not in _ONE_HOP]


def holds_key(upstream: str) -> bool:
    """Any query may, but for the one that Azure needs."""
    return bool(_checked(upstream).query.keys() - {"api-version"})


def _checked(upstream: str) -> URL:
    try:
        url = URL(upstream.strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError("--upstream must be a URL that starts with http:// or https://.")
    if url.user or url.password:
        raise InputError("--upstream must hold no password: each caller sends its own key.")
    return url
