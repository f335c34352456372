"""How long, how many at once and how often a graph may call its models. All its runs share the limits."""

import asyncio
import contextvars
import math
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from langchain_core.rate_limiters import InMemoryRateLimiter

from unsway.errors import InputError, require_count
from unsway.runtime.steps import Call

_POLL_SECONDS = 0.005


class Limits:
    def __init__(
        self, timeout: float | None = None, max_concurrency: int | None = None, requests_per_second: float | None = None
    ) -> None:
        for name, value in (("timeout", timeout), ("requests_per_second", requests_per_second)):
            if value is not None and not (isinstance(value, int | float) and 0 < value < math.inf):
                raise InputError(f"{name} must be a number above 0, not {value!r}.")
        if max_concurrency is not None:
            require_count("max_concurrency", max_concurrency, 100_000)
        self._timeout = timeout
        self._slots = threading.Semaphore(max_concurrency or 2**31)
        self._rate = None
        if requests_per_second:
            self._rate = InMemoryRateLimiter(
                requests_per_second=requests_per_second, check_every_n_seconds=_POLL_SECONDS
            )

    def around(self, call: Call) -> Call:
        return Call(lambda: self._run(call), lambda: self._arun(call)) if call.to_model else call

    def _run(self, call: Call) -> Any:
        with self._slots:
            if self._rate:
                self._rate.acquire()
            if self._timeout is None:
                return call.run()
            reply = _in_background(call.run)
            if not wait([reply], self._timeout).done:
                raise self._late()
            return reply.result()

    async def _arun(self, call: Call) -> Any:
        # Polled, because threads and any number of event loops share the slots.
        while not self._slots.acquire(blocking=False):
            await asyncio.sleep(_POLL_SECONDS)
        try:
            if self._rate:
                await self._rate.aacquire()
            async with asyncio.timeout(self._timeout) as deadline:
                return await call.arun()
        except TimeoutError as error:
            raise (self._late() if deadline.expired() else error) from None
        finally:
            self._slots.release()

    def _late(self) -> TimeoutError:
        return TimeoutError(f"no reply within {self._timeout:g} s")


def _in_background(work: Callable[[], Any]) -> Future[Any]:
    """On a daemon thread: a blocked call cannot be stopped, and a pool would wait for it at exit."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return future
