"""A trace for each request of a server."""

import asyncio
import uuid
import warnings
from datetime import UTC, datetime
from pathlib import Path

from starlette.types import ASGIApp, Receive, Scope, Send

from unsway.errors import InputError
from unsway.storage.files import require_writable
from unsway.traces.trace import Trace, record_trace


def private_folder(path: str) -> Path:
    try:
        Path(path).mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {path}: {error.strerror}.") from error
    require_writable(Path(path, "trace.json"))
    return Path(path)


class Tracing:
    """ASGI middleware. A trace is written after its reply, and a failure to write one fails no request."""

    def __init__(self, app: ASGIApp, folder: Path) -> None:
        self._app, self._folder = app, folder

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            with record_trace() as trace:
                await self._app(scope, receive, send)
        finally:
            if trace.runs:
                await asyncio.to_thread(self._save, trace)

    def _save(self, trace: Trace) -> None:
        try:
            trace.save(self._folder / f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{uuid.uuid4().hex[:4]}.json")
        except OSError as error:
            warnings.warn(f"A trace was not saved in {self._folder}: {error.strerror}.", stacklevel=1)
