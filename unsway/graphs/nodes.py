"""Nodes that serve `invoke` and `ainvoke` alike."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from typing import Any, TypeVar, cast

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config

from unsway.runtime import steps
from unsway.runtime.calls import with_handler
from unsway.runtime.limits import Limits
from unsway.runtime.metering import Meter
from unsway.runtime.replies import USAGE, WARNING, add_usage, usage_of
from unsway.types import Usage

Update = TypeVar("Update", bound=Mapping[str, Any])
DURABILITY = "__pregel_durability"
"""LangGraph's config key for a run's `durability`."""


class InlineNode(Runnable[Any, Any]):
    """A node or a branch that takes no time. LangGraph would send a plain function to a thread and back."""

    def __init__(self, function: Callable[[Any], Any] = lambda state: {}) -> None:
        self._function, self.name = function, "inline"

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._function(input)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._function(input)


class StepsNode(Runnable[Any, Update]):
    """A node from a function of `unsway.runtime.steps`. What its models and graphs use joins its update."""

    def __init__(self, function: Callable[[Any], steps.Steps[Update]], limits: Limits | None = None) -> None:
        self._function, self._limits = function, limits

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Update:
        with _configured(self._with_meter(config or {}, input)):
            return steps.run(self._metered(input))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Update:
        with _configured(self._with_meter(config or {}, input)):
            return await steps.arun(self._metered(input))

    def _with_meter(self, config: RunnableConfig, given: Any) -> RunnableConfig:
        allowance = self._limits and self._limits.allowance_of(given)
        return with_handler(config, Meter(allowance)) if allowance else config

    def _metered(self, given: Any) -> steps.Steps[Update]:
        inner = self._function(given)
        spent: list[Usage] = []
        warnings: list[str] = []
        try:
            call = next(inner)
            while True:
                try:
                    result = yield self._limits.around(call) if self._limits else call
                except Exception as error:
                    spent += filter(None, [vars(error).get(USAGE)])
                    call = inner.throw(error)
                    continue
                if call.to_model:
                    spent.append(usage_of(result))
                    warnings += filter(None, [result.response_metadata.get(WARNING)])
                elif isinstance(result, dict) and result.get("usage"):
                    spent.append(result["usage"])
                call = inner.send(result)
        except StopIteration as finished:
            update = finished.value
        if spent:
            update["usage"] = reduce(add_usage, spent)
        if warnings:
            update["warnings"] = [*update.get("warnings", []), *warnings]
        return cast(Update, update)


@contextmanager
def _configured(config: RunnableConfig) -> Iterator[None]:
    """Calls inherit the node's config, without the graph's description: an inner team would take it for its own."""
    metadata = {key: value for key, value in config.get("metadata", {}).items() if not key.startswith("unsway_")}
    # An agent's graph with `checkpointer=False` would crash on "sync".
    configurable = {key: value for key, value in config.get("configurable", {}).items() if key != DURABILITY}
    token = var_child_runnable_config.set({**config, "metadata": metadata, "configurable": configurable})
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)
