"""Logic that calls models, written once for `invoke` and `ainvoke`.

A function yields each slow call and is sent its result (or has its error raised at the yield). The graph's
node then makes the call in whichever way the graph is being run.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Generator
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from unsway.runtime.sharing import in_thread

Result = TypeVar("Result")


@dataclass(frozen=True)
class Call:
    run: Callable[[], Any]
    arun: Callable[[], Awaitable[Any]]
    to_model: bool = False


Steps = Generator[Call, Any, Result]


def blocking(function: Callable[..., Result], *args: Any) -> Steps[Result]:
    """Call a function that would hold up an event loop."""
    return cast(Result, (yield Call(lambda: function(*args), lambda: in_thread(function, *args))))


def invoking(runnable: Any, *arguments: Any) -> Call:
    return Call(lambda: runnable.invoke(*arguments), lambda: runnable.ainvoke(*arguments))


def pause(seconds: float) -> Call:
    return Call(lambda: time.sleep(seconds), lambda: asyncio.sleep(seconds))


def run(steps: Steps[Result]) -> Result:
    try:
        call = next(steps)
        while True:
            try:
                result = call.run()
            except Exception as error:
                call = steps.throw(error)
            else:
                call = steps.send(result)
    except StopIteration as finished:
        return cast(Result, finished.value)


async def arun(steps: Steps[Result]) -> Result:
    try:
        call = next(steps)
        while True:
            try:
                result = await call.arun()
            except Exception as error:
                call = steps.throw(error)
            else:
                call = steps.send(result)
    except StopIteration as finished:
        return cast(Result, finished.value)


def just(call: Call) -> Steps[Any]:
    return (yield call)
