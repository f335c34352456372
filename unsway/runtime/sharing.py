"""Sharing the processor between long jobs in threads, a small piece at a time."""

import asyncio
import heapq
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any, TypeVar

Result = TypeVar("Result")
_ABANDONED: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


async def in_thread(function: Callable[..., Result], *args: Any) -> Result:
    """A thread cannot be cancelled, so the function stops at its next turn."""
    token = _ABANDONED.set(abandoned := threading.Event())
    try:
        return await asyncio.to_thread(function, *args)
    finally:
        abandoned.set()
        _ABANDONED.reset(token)


class Turns:
    """The job that has had the fewest turns goes next, so a short one never waits for the whole of a long one."""

    def __init__(self, at_once: int) -> None:
        self._free, self._arrivals, self._changed = at_once, count(), threading.Condition()
        self._waiting: list[tuple[int, int]] = []

    @contextmanager
    def take(self, had: int) -> Iterator[None]:
        with self._changed:
            heapq.heappush(self._waiting, place := (had, next(self._arrivals)))
            try:
                self._changed.wait_for(lambda: self._free and self._waiting[0] == place)
            finally:
                self._waiting.remove(place)
                heapq.heapify(self._waiting)
                self._changed.notify_all()
            self._free -= 1
        try:
            if (abandoned := _ABANDONED.get()) and abandoned.is_set():
                raise asyncio.CancelledError
            yield
        finally:
            with self._changed:
                self._free += 1
                self._changed.notify_all()
