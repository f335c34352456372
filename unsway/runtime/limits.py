"""How long, how many at once and how often a graph may call its models. All its runs share the limits."""

import asyncio
import contextvars
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from unsway.errors import InputError, require_count
from unsway.runtime.slots import Slots
from unsway.runtime.steps import Call

DEFAULT_CONCURRENCY = 256


class Limits:
    def __init__(
        self, timeout: float | None = None, max_concurrency: int | None = None, requests_per_second: float | None = None
    ) -> None:
        for name, value in (("timeout", timeout), ("requests_per_second", requests_per_second)):
            if value is not None and not (isinstance(value, int | float) and 0 < value < math.inf):
                raise InputError(f"{name} must be a number above 0, not {value!r}.")
        self._concurrency = DEFAULT_CONCURRENCY if max_concurrency is None else max_concurrency
        require_count("max_concurrency", self._concurrency, 100_000)
        self.timeout = timeout
        self._slots = Slots(self._concurrency)
        self._pace = _Pace(1 / requests_per_second) if requests_per_second else None
        self._overdue: set[Future[Any]] = set()

    def around(self, call: Call) -> Call:
        return Call(lambda: self._run(call), lambda: self._arun(call), to_model=True) if call.to_model else call

    def _run(self, call: Call) -> Any:
        self._wait_for_slot()
        reply: Future[Any] = Future()
        # A thread cannot be stopped, so a call that timed out is still in flight, and keeps its slot.
        reply.add_done_callback(lambda _: self._slots.release())
        try:
            if self._pace:
                self._pace.wait()
        except BaseException:
            reply.cancel()
            raise
        if self.timeout is None:
            _settle(reply, call.run)
            return reply.result()
        # A daemon, since a pool would wait for a blocked call at exit.
        threading.Thread(target=contextvars.copy_context().run, args=(_settle, reply, call.run), daemon=True).start()
        if not wait([reply], self.timeout).done:
            self._overdue.add(reply)
            reply.add_done_callback(self._overdue.discard)
            raise self._late()
        return reply.result()

    def _wait_for_slot(self) -> None:
        """Gives up if calls that timed out hold every slot, as they might for ever."""
        while True:
            was_blocked = set(self._overdue)
            try:
                return self._slots.acquire(self.timeout)
            except TimeoutError:
                if len(was_blocked & self._overdue) >= self._concurrency:
                    raise self._late() from None

    async def _arun(self, call: Call) -> Any:
        await self._slots.aacquire()
        deadline = None
        try:
            if self._pace:
                await self._pace.await_turn()
            async with asyncio.timeout(self.timeout) as deadline:
                return await call.arun()
        except TimeoutError:
            if deadline and deadline.expired():
                raise self._late() from None
            raise
        finally:
            self._slots.release()

    def _late(self) -> TimeoutError:
        return TimeoutError(f"no reply within {self.timeout:g} s")


class _Pace:
    """Lets one caller through every `interval` seconds. Only the first in line sleeps on a timer."""

    def __init__(self, interval: float) -> None:
        self._interval, self._next_start, self._first_in_line = interval, 0.0, Slots(1)

    def wait(self) -> None:
        self._first_in_line.acquire()
        try:
            start = max(self._next_start, time.monotonic())
            time.sleep(max(0, start - time.monotonic()))
            self._next_start = start + self._interval
        finally:
            self._first_in_line.release()

    async def await_turn(self) -> None:
        await self._first_in_line.aacquire()
        try:
            start = max(self._next_start, time.monotonic())
            await asyncio.sleep(start - time.monotonic())
            self._next_start = start + self._interval
        finally:
            self._first_in_line.release()


def _settle(future: Future[Any], work: Callable[[], Any]) -> None:
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)
