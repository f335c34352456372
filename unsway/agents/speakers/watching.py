"""Watching what a Runnable does inside one call: its model calls, and the tools that it runs."""

from functools import partial
from typing import Any, cast
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, messages_to_dict
from langchain_core.outputs import LLMResult


class Watcher(BaseCallbackHandler):
    run_inline = True

    def __init__(self, namespace: str) -> None:
        """`namespace` is the calling node's `langgraph_checkpoint_ns`."""
        self.replies: list[AIMessage] = []
        self._results: dict[str | None, ToolMessage] = {}
        self._unasked: list[AIMessage] = []
        """Stand-ins for the calls of tools that code ran, and no model asked for."""
        self.failed_tools: dict[BaseException, str] = {}
        self._namespace = namespace
        self._running_tools: dict[UUID, dict[str, Any]] = {}
        self._nodes_with_tools: set[str] = set()
        self._node_of_call: dict[UUID, str] = {}
        self._node_of_error: dict[BaseException, str] = {}

    @property
    def ran_tools(self) -> bool:
        return bool(self._nodes_with_tools)

    @property
    def finished_tools(self) -> list[dict[str, Any]]:
        """The model's own messages, which may hold signed thinking, each with its results, in plain data."""
        exchange: list[BaseMessage] = []
        for reply in [*self.replies, *self._unasked]:
            ids = [call["id"] for call in reply.tool_calls]
            if self._results.keys() & ids:
                unfinished = partial(ToolMessage, "This call did not finish.", status="error")
                exchange += [reply, *(self._results.get(key) or unfinished(tool_call_id=key) for key in ids)]
        return messages_to_dict(exchange)

    def node_can_run_again(self, error: BaseException) -> bool:
        """Whether a model raised the error, in a node of the agent's graph that ran no tool."""
        return error in self._node_of_error and self._node_of_error[error] not in self._nodes_with_tools

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **details: Any) -> None:
        self._node_of_call[run_id] = self._node(details)

    def on_llm_end(self, response: LLMResult, **_: Any) -> None:
        reply = getattr(response.generations[0][0], "message", None)
        if isinstance(reply, AIMessage) and "turns" not in reply.response_metadata:  # a ChatTeam's calls count singly
            self.replies.append(reply)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._node_of_error[error] = self._node_of_call.get(run_id, "")

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **details: Any) -> None:
        self._nodes_with_tools.add(self._node(details))
        arguments = details.get("inputs") or {"input": input_str}
        self._running_tools[run_id] = {"name": serialized.get("name", "tool"), "args": arguments, "id": str(run_id)}

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        call = self._running_tools.pop(run_id)
        asked = {asked["id"] for reply in self.replies for asked in reply.tool_calls}
        if not (isinstance(output, ToolMessage) and output.tool_call_id in asked):
            self._unasked.append(AIMessage("", tool_calls=[call]))
            output = ToolMessage(str(getattr(output, "content", output)), tool_call_id=call["id"], name=call["name"])
        self._results[output.tool_call_id] = output.model_copy(update={"artifact": None})

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self.failed_tools[error] = self._running_tools.pop(run_id)["name"]

    def _node(self, details: dict[str, Any]) -> str:
        namespace = (details.get("metadata") or {}).get("langgraph_checkpoint_ns", "")
        return cast(str, namespace.removeprefix(self._namespace).lstrip("|").partition("|")[0])
