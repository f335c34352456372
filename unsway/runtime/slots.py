"""A semaphore that threads and any number of event loops share. Waiters are served in order, and none polls."""

import asyncio
import threading
from collections import deque
from concurrent.futures import Future


class Slots:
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
