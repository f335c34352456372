"""Forwarding to one OpenAI-compatible upstream. Only the conversation in a request is ever changed."""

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
from unsway.server.cleaning import HEADER, Found, RequestCleaner
from unsway.server.http import TOKEN_HEADERS, Access, parse_object, read_body, while_connected
from unsway.server.openai_format import Item

_ONE_HOP = frozenset(
    "connection keep-alive proxy-authenticate proxy-authorization te trailer transfer-encoding upgrade".split()
)
_SET_AGAIN = frozenset({"host", "content-length", "expect", "x-unsway-token", HEADER})
_ONE_REQUEST = frozenset({"accept", "accept-encoding", "content-type", "idempotency-key"})
_CONNECT_SECONDS, _SILENT_SECONDS = 30, 900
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
            skip_auto_headers=["accept", "accept-encoding", "content-type", "user-agent"],
        ) as self._session:
            yield

    async def forward(self, request: Request) -> Response:
        body, route = await read_body(request), request.url.path.rstrip("/")
        headers = [
            (name, value)
            for name, value in _end_to_end(request.headers.items())
            if name not in _SET_AGAIN and not (name in TOKEN_HEADERS and self._access.is_token(value))
        ]
        send = partial(
            self._session.request,
            request.method,
            self._target(request),
            allow_redirects=False,
            proxy=self._http_proxy,
        )
        is_conversation = request.method == "POST" and route.endswith(("/chat/completions", "/responses"))
        said: dict[str, str] = {}

        async def exchange() -> aiohttp.ClientResponse:
            if not is_conversation:
                return await send(headers=headers, data=body or None)
            if _opts_out(request):
                said[HEADER] = json.dumps({"mode": "off"})
                return await send(headers=headers, data=body or None)
            given, cleaned, found = await self._cleaned(body, route, send, headers)
            said.update(self._cleaner.header(found))
            if self._cleaner.monitor or not found.may_differ:
                return await send(headers=headers, data=body or None)
            return await self._send(partial(send, headers=headers), cleaned, body if cleaned == given else None)

        try:
            return _Relayed(await while_connected(request, exchange()), said)
        except (aiohttp.ClientError, TimeoutError) as error:
            status = 504 if isinstance(error, TimeoutError) else 502
            raise HTTPException(status, f"The upstream gave no reply ({type(error).__name__}).", said) from None

    async def _cleaned(self, body: bytes, route: str, send: _Send, headers: _Headers) -> tuple[Item, Item, Found]:
        """The request as it came and as it should go."""

        async def post(asked: Item) -> Item:
            own = [(name, value) for name, value in headers if name not in _ONE_REQUEST]
            async with await send(headers=own, json=asked, timeout=_SECOND_OPINION) as reply:
                if not reply.ok:
                    raise RunError(f"the upstream replied with the status {reply.status}")
                return parse_object(await reply.read())

        clean = self._cleaner.response if route.endswith("/responses") else self._cleaner.chat_completion
        caller = ascii(sorted(header for header in headers if "key" in header[0] or "authorization" in header[0]))
        try:
            given = parse_object(body)
            return given, *await clean(given, post, caller)
        except Exception as error:  # whether the request is bad is for the upstream to say
            return {}, {}, Found(warnings=[type(error).__name__])

    async def _send(self, send: _Send, body: Item, as_it_came: bytes | None) -> aiohttp.ClientResponse:
        """If the upstream refuses a thread that we have changed, it is sent again without its signed thinking."""
        key = "messages" if "messages" in body else "input"
        items = body[key] if isinstance(body[key], list) else []

        def without(changes: Callable[[Item], Item]) -> Item:
            return body | {key: [item | changes(item) for item in items]} if items else body

        first, unsigned = without(self._thinking.without_refused), without(without_signed)
        reply = await send(data=as_it_came if as_it_came and first == body else json.dumps(first).encode())
        if reply.status == 400 and unsigned != first:
            reply.release()
            if (reply := await send(data=json.dumps(unsigned).encode())).ok:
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
        theirs = [(name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in reply.raw_headers]
        for name, value in _end_to_end(theirs):
            self.headers.append(name, value)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._reply:
            await super().__call__(scope, receive, send)


def _opts_out(request: Request) -> bool:
    asked = request.headers.get(HEADER, "on").strip().lower()
    if asked not in ("on", "off"):
        raise InputError("The header X-Unsway must be on or off.")
    return asked == "off"


def _end_to_end(headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers if name not in _ONE_HOP]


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
