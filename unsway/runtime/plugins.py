"""Calling a user's rule, pruner or detector, which may be async and may want more than it must take."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from copy import copy
from functools import partial
from typing import Any

from langchain_core.runnables.config import ContextThreadPoolExecutor

from unsway.runtime.steps import Call, Steps


def call_plugin(function: Callable[..., Any], *arguments: Any, offered: Mapping[str, Any]) -> Steps[Any]:
    """Call it with `arguments`, and with those of `offered` that it has further parameters for."""
    wanted = {name: copy(offered[name]) for name in _further_parameters(function, len(arguments)) if name in offered}
    call = partial(function, *arguments, **wanted)

    def run() -> Any:
        result = call()
        if not inspect.isawaitable(result):
            return result
        with ContextThreadPoolExecutor(1) as thread:  # this thread may be running a loop already, as in Jupyter
            return thread.submit(asyncio.run, _awaited(result)).result()

    async def arun() -> Any:
        result = call() if inspect.iscoroutinefunction(function) else await asyncio.to_thread(call)
        return await result if inspect.isawaitable(result) else result

    return (yield Call(run, arun))


def _further_parameters(function: Callable[..., Any], given: int) -> list[str]:
    """One whose default holds a value, as in `lambda turns, options=mine: …`, keeps it."""
    try:
        signature = inspect.signature(function)
        taken = signature.bind_partial(*range(given)).arguments
    except (TypeError, ValueError):
        return []
    return [
        name
        for name, parameter in signature.parameters.items()
        if name not in taken
        and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        and (parameter.default is parameter.empty or repr(parameter.default) in ("None", "''", "()", "[]"))
    ]


async def _awaited(result: Awaitable[Any]) -> Any:
    return await result
