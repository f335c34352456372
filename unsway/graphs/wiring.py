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

from unsway.agents.turn import usage_of
from unsway.graphs.state import STATE_VERSION, Question, State, add_up
from unsway.questions import read_task
from unsway.runtime import steps
from unsway.runtime.limits import Limits

Update = dict[str, Any]
Builder = StateGraph[Any, Any, Any, Any]
Graph = CompiledStateGraph[Any, Any, Any, Any]

_CLEARED = ("usage", "warnings", "findings", "iterations", "turns", "pruned", "critiques", "corrections")
_STEP_LIMIT = 100_000
_THREADS = 256


class Quick(Runnable[Any, Any]):
    """A node or a branch that takes no time. LangGraph would send a plain function to a thread and back."""

    def __init__(self, function: Callable[[Any], Any] = lambda state: {}) -> None:
        self._function, self.name = function, "quick"

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._function(input)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._function(input)


class StepsNode(Runnable[Any, Update]):
    """A node from a function of `unsway.runtime.steps`. What its model calls used is added to its update."""

    def __init__(self, function: Callable[[Any], steps.Steps[Update]], limits: Limits | None = None) -> None:
        self._function, self._limits = function, limits

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Update:
        with set_config_context(config or {}) as context:
            return context.run(steps.run, self._metered(input))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Update:
        with set_config_context(config or {}) as context:
            return await asyncio.create_task(steps.arun(self._metered(input)), context=context)

    def _metered(self, given: Any) -> steps.Steps[Update]:
        inner = self._function(given)
        used: dict[str, int] = {}
        try:
            call = next(inner)
            while True:
                try:
                    result = yield self._limits.around(call) if self._limits else call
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
        return super().stream(input, self._own(config, input), **kwargs)

    def astream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return super().astream(input, self._own(config, input), **kwargs)

    def _own(self, config: RunnableConfig | None, given: Any) -> RunnableConfig:
        inherited, bound = ensure_config(config), self.config or {}
        described = {
            "unsway_graph": self.name,
            "unsway_edges": edges_of(self),
            "unsway_state_version": STATE_VERSION,
            "unsway_resumed": given is None,
        }
        return {
            **(config or {}),
            "recursion_limit": _STEP_LIMIT,
            "max_concurrency": inherited.get("max_concurrency") or bound.get("max_concurrency") or _THREADS,
            "metadata": bound.get("metadata", {}) | inherited["metadata"] | described,
        }


def edges_of(graph: Graph) -> list[list[str]]:
    branches = [
        (source, target)
        for source, named in graph.builder.branches.items()
        for branch in named.values()
        for target in (branch.ends or {}).values()
    ]
    return [list(edge) for edge in sorted({*graph.builder.edges, *branches})]


def is_resumed() -> bool:
    return bool(ensure_config()["metadata"].get("unsway_resumed"))


def new_graph(output: type) -> Builder:
    """A builder whose first node, "prepare", checks the question and clears what an earlier one left."""
    builder: Builder = StateGraph(State, input_schema=Question, output_schema=output)
    builder.add_node("prepare", Quick(_prepare), input_schema=Question)
    builder.add_edge(START, "prepare")
    return builder


def _prepare(state: Question) -> Update:
    task = read_task(state)
    texts = {"task": task, "original": task, "debiased_question": task["question"], "debiased_context": task["context"]}
    return texts | {"iteration": 0, "round": 0, "pools": {}, "notes": ""} | dict.fromkeys(_CLEARED)


def compile_graph(builder: Builder, name: str, checkpointer: Checkpointer) -> Graph:
    graph = builder.compile(checkpointer=checkpointer, name=name)
    graph.__class__ = _BoundedGraph
    return graph
