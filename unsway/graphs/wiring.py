"""What every graph here shares: its first node, nodes that run sync or async, and compiling."""

import asyncio
from collections.abc import Callable
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import ensure_config, set_config_context
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer

from unsway import steps
from unsway.agents.turn import usage_of
from unsway.graphs.state import Question, State, add_up
from unsway.questions import read_task

Update = dict[str, Any]
Builder = StateGraph[Any, Any, Any, Any]
Graph = CompiledStateGraph[Any, Any, Any, Any]

_LISTS = ("warnings", "findings", "iterations", "turns", "pruned", "corrections")
_STEP_LIMIT = 100_000
_THREADS = 256


class StepsNode(Runnable[Any, Update]):
    """A node from a function of `unsway.steps`. What its model calls used is added to its update."""

    def __init__(self, function: Callable[[Any], steps.Steps[Update]]) -> None:
        self._function = function

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Update:
        with set_config_context(ensure_config(config)) as context:
            return context.run(steps.run, _counted(self._function(input)))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Update:
        with set_config_context(ensure_config(config)) as context:
            return await asyncio.create_task(steps.arun(_counted(self._function(input))), context=context)


def _counted(inner: steps.Steps[Update]) -> steps.Steps[Update]:
    used: dict[str, int] = {}
    try:
        call = next(inner)
        while True:
            try:
                result = yield call
            except Exception as error:
                call = inner.throw(error)
                continue
            if isinstance(result, AIMessage):
                used = add_up(used, usage_of(result))
            call = inner.send(result)
    except StopIteration as finished:
        return finished.value | ({"usage": used} if used else {})


class _BoundedGraph(CompiledStateGraph[Any, Any, Any, Any]):
    """A graph whose loops end by themselves, so LangChain's limits would only break it.

    `batch`, pipes and `with_retry` fill in a recursion limit of 25, which overrides `with_config`; and the
    default thread pool would run a round's agents a few at a time.
    """

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return super().stream(input, self._roomy(config), **kwargs)

    def astream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return super().astream(input, self._roomy(config), **kwargs)

    def _roomy(self, config: RunnableConfig | None) -> RunnableConfig:
        asked = ensure_config(config).get("max_concurrency") or (self.config or {}).get("max_concurrency")
        return {**(config or {}), "recursion_limit": _STEP_LIMIT, "max_concurrency": asked or _THREADS}


def new_graph(output: type) -> Builder:
    """A builder whose first node, "prepare", checks the question and clears what an earlier one left."""
    builder: Builder = StateGraph(State, input_schema=Question, output_schema=output)
    builder.add_node("prepare", _prepare)
    builder.add_edge(START, "prepare")
    return builder


def _prepare(state: Question) -> Update:
    task = read_task(state)
    return {
        "task": task,
        "original": task,
        "iteration": 0,
        "round": 0,
        "pools": {},
        "usage": None,
    } | dict.fromkeys(_LISTS)


def compile_graph(builder: Builder, name: str, checkpointer: Checkpointer) -> Graph:
    graph = builder.compile(checkpointer=checkpointer, name=name)
    graph.__class__ = _BoundedGraph
    return graph.with_config(metadata={"unsway_graph": name})
