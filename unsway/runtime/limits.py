"""How long, how many at once and how often a graph may call its models. All its runs share the limits."""

import asyncio
import contextvars
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from langchain_core.rate_limiters import InMemoryRateLimiter

from unsway.runtime.metering import Allowance
from unsway.runtime.steps import Call

DEFAULT_CONCURRENCY = 256


class Limits:
    def __init__(
        self, timeout: float | None = None, max_concurrency: int | None = None, requests_per_second: float | None = None
    ) -> None:
        self._concurrency = max_concurrency or DEFAULT_CONCURRENCY
        self.timeout = timeout
        self.allowance_of: Callable[[Any], Allowance | None] = lambda given: None
        """What a node may spend, given its input."""
        self._slots = Slots(self._concurrency)
        self._pace = _pace(requests_per_second) if requests_per_second else None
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
                self._pace.acquire()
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
                await self._pace.aacquire()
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


def _pace(per_second: float) -> InMemoryRateLimiter:
    limiter = InMemoryRateLimiter(requests_per_second=per_second, check_every_n_seconds=min(0.1, 0.5 / per_second))
    limiter.available_tokens = 1  # or the first call would wait too
    return limiter


def _settle(future: Future[Any], work: Callable[[], Any]) -> None:
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)


class Slots:
    """A semaphore that threads and any number of event loops share. Waiters are served in order, and none polls."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiting: deque[Future[None]] = deque()
        self._lock = threading.Lock()

    def acquire(self, timeout: float | None = None) -> None:
        """Raises TimeoutError after `timeout` seconds."""
        if ticket := self._take_or_queue():
            try:
                ticket.result(timeout)
            except BaseException:
                self._leave_queue(ticket)
                raise

    async def aacquire(self) -> None:
        if ticket := self._take_or_queue():
            try:
                await asyncio.wrap_future(ticket)
            except BaseException:
                self._leave_queue(ticket)
                raise

    def release(self) -> None:
        with self._lock:
            while self._waiting:
                ticket = self._waiting.popleft()
                if ticket.set_running_or_notify_cancel():
                    break
            else:
                self._free += 1
                return
        ticket.set_result(None)

    def _take_or_queue(self) -> Future[None] | None:
        with self._lock:
            if self._free:
                self._free -= 1
                return None
            self._waiting.append(Future())
            return self._waiting[-1]

    def _leave_queue(self, ticket: Future[None]) -> None:
        if not ticket.cancel():  # its turn came at that very moment
            self.release()
