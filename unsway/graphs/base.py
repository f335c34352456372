"""What every graph here shares: its first node, its type, and compiling."""

from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast, overload

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import DEFAULT_RECURSION_LIMIT
from langchain_core.runnables.graph import Graph as Drawing
from langchain_core.tools import BaseTool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer, Command, GraphOutput
from pydantic import BaseModel

from unsway.agents.answers.objects import ResponseFormat
from unsway.bias.conversation.blocks import text_of
from unsway.graphs import chat
from unsway.graphs.as_tool import graph_as_tool
from unsway.graphs.nodes import DURABILITY, InlineNode, StepsNode
from unsway.graphs.state import STATE_VERSION, AnswerState
from unsway.questions import read_task
from unsway.runtime.limits import DEFAULT_CONCURRENCY
from unsway.runtime.steps import Steps, blocking
from unsway.types import Question, RunOutput

Output = TypeVar("Output", bound=RunOutput)
Routes = dict[Hashable, str]
Builder = StateGraph[Any, Any, Any, Any]
Input = Question | Mapping[str, Any] | Command[Any] | None

_STEP_LIMIT = 100_000
UNSTORED: RunnableConfig = {"configurable": {DURABILITY: "exit"}}
"""A graph with `checkpointer=False` crashes if it inherits `durability="sync"` from the graph around it."""
# What a run starts from. None empties what an earlier run on the thread added up.
_FRESH: dict[str, object] = {"iteration": 0, "round": 0, "pools": {}, "notes": ""} | dict.fromkeys(
    "usage warnings findings iterations turns pruned critiques corrections finished_tools".split()
)


class Graph(CompiledStateGraph[Any, Any, Any, Output]):
    """A compiled LangGraph graph whose output is typed, as in `Graph[TeamOutput]`.

    Its loops end by themselves, so it obeys only a recursion limit that its caller chose for it.
    """

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return super().stream(self._checked(input), self._with_own_limit(config or {}), **self._durable(kwargs))

    def astream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return super().astream(self._checked(input), self._with_own_limit(config or {}), **self._durable(kwargs))

    def as_tool(
        self,
        args_schema: type[BaseModel] | None = None,
        *,
        name: str | None = None,
        description: str | None = None,
        arg_types: dict[str, type] | None = None,
    ) -> BaseTool:
        """A tool that needs only the question. The model that calls it reads the answer and its reasons."""
        if args_schema or arg_types:
            return super().as_tool(args_schema, name=name, description=description, arg_types=arg_types)
        return graph_as_tool(self, name, description)

    def get_graph(self, config: RunnableConfig | None = None, *, xray: int | bool = False) -> Drawing:
        drawing, entered = super().get_graph(config, xray=xray), {target for _, target in edges_of(self.builder)}
        for name in self.builder.nodes.keys() - entered:
            drawing.remove_node(drawing.nodes[name])
        return drawing

    def _checked(self, given: Any) -> Any:
        return chat.checked_input(given) if isinstance(given, Mapping) and "messages" in self.channels else given

    def _durable(self, settings: dict[str, Any]) -> dict[str, Any]:
        """By LangGraph's default, a crash can lose a step that was paid for."""
        is_ours_to_say = isinstance(self.checkpointer, BaseCheckpointSaver) and not settings.get("durability")
        return settings | {"durability": "sync"} if is_ours_to_say else settings

    def _with_own_limit(self, config: RunnableConfig) -> RunnableConfig:
        """`batch`, pipes and `with_retry` fill in LangChain's default, and a parent graph hands down its own."""
        was_filled_in = "callbacks" in config and (
            config.get("recursion_limit") == DEFAULT_RECURSION_LIMIT or "langgraph_node" in config.get("metadata", {})
        )
        return {**config, "recursion_limit": (self.config or {})["recursion_limit"]} if was_filled_in else config

    if TYPE_CHECKING:  # LangGraph types these as returning Any

        @overload  # type: ignore[override, no-overload-impl]
        def invoke(
            self, input: Input, config: RunnableConfig | None = None, *, version: Literal["v2"], **kwargs: Any
        ) -> GraphOutput[Output]: ...
        @overload
        def invoke(self, input: Input, config: RunnableConfig | None = None, **kwargs: Any) -> Output: ...

        @overload  # type: ignore[override, no-overload-impl]
        async def ainvoke(
            self, input: Input, config: RunnableConfig | None = None, *, version: Literal["v2"], **kwargs: Any
        ) -> GraphOutput[Output]: ...
        @overload
        async def ainvoke(self, input: Input, config: RunnableConfig | None = None, **kwargs: Any) -> Output: ...


def new_graph(
    state: type, output: type, preflight: Callable[[], object] | None = None, given: type = Question
) -> Builder:
    """A builder whose first node, "prepare", checks the question and clears what an earlier one left.

    `preflight` fetches what the run will need, so that it fails before any call is paid for.
    """
    builder: Builder = StateGraph(state, input_schema=given, output_schema=output)

    def prepare(given: AnswerState) -> Mapping[str, object]:
        return {key: value for key, value in (_FRESH | _opening(given)).items() if key in builder.channels}

    def prepare_and_fetch(given: AnswerState) -> Steps[Mapping[str, object]]:
        update = prepare(given)
        yield from blocking(cast(Callable[[], object], preflight))
        return update

    builder.add_node("prepare", StepsNode(prepare_and_fetch) if preflight else InlineNode(prepare))
    builder.add_edge(START, "prepare")
    return builder


def compile_graph(
    builder: Builder, name: str, checkpointer: Checkpointer, settings: Mapping[str, Any] | None = None
) -> Graph[Any]:
    graph = builder.compile(checkpointer=checkpointer, name=name)
    graph.__class__ = Graph
    described = for_traces(builder, name, settings or {}) | {"unsway_state_version": STATE_VERSION}
    # The default thread pool would run a round's agents a few at a time.
    bound = graph.with_config(recursion_limit=_STEP_LIMIT, max_concurrency=DEFAULT_CONCURRENCY, metadata=described)
    return cast(Graph[Any], bound.with_config(UNSTORED) if checkpointer is False else bound)


def for_traces(builder: Builder, name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The metadata by which a trace knows one of our graphs."""
    return {"unsway_graph": name, "unsway_edges": edges_of(builder), "unsway_settings": dict(settings)}


def edges_of(builder: Builder) -> list[list[str]]:
    branches = [
        (source, target)
        for source, named in builder.branches.items()
        for branch in named.values()
        for target in (branch.ends or {}).values()
    ]
    edges = {*builder.edges, *branches}
    entered = {START, *(target for _, target in edges)}  # another node is only there for old checkpoints
    return [list(edge) for edge in sorted(edges) if edge[0] in entered]


def _opening(given: AnswerState) -> dict[str, object]:
    update: AnswerState = {}
    if "question" in given or not (messages := given.get("messages")):
        task = read_task(given)
        if given.get("messages") or given.get("history"):
            update = {"messages": chat.NO_MESSAGES, "history": []}
    else:
        question = chat.last_question(messages)
        task = read_task({**given, "question": text_of(question.content)})
        task["question_id"] = str(question.id)
        update = chat.moved_history(given, messages) if given.get("history") else {}
    if schema := given.get("response_schema"):
        ResponseFormat(schema)
    texts = {"debiased_question": task["question"], "debiased_context": task["context"]}
    return {**update, "task": task, "original": task, "requested_schema": schema, **texts}
