"""Watching what a Runnable does inside one call: its model calls, and the tools that it runs."""

import threading
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, ToolMessage, messages_to_dict
from langchain_core.outputs import LLMResult


class Watcher(BaseCallbackHandler):
    run_inline = True

    def __init__(self, namespace: str) -> None:
        """`namespace` is the calling node's `langgraph_checkpoint_ns`."""
        self.replies: list[AIMessage] = []
        self.finished_tools: list[dict[str, Any]] = []
        """Each as a call and its result, in plain data."""
        self.failed_tools: dict[BaseException, str] = {}
        self._namespace, self._lock = namespace, threading.Lock()
        self._running_tools: dict[UUID, dict[str, Any]] = {}
        self._nodes_with_tools: set[str] = set()
        self._node_of_call: dict[UUID, str] = {}
        self._node_of_error: dict[BaseException, str] = {}

    @property
    def ran_tools(self) -> bool:
        return bool(self._nodes_with_tools)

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
        content = output.content if isinstance(output, ToolMessage) else str(output)
        exchange = [AIMessage("", tool_calls=[call]), ToolMessage(content, tool_call_id=call["id"], name=call["name"])]
        with self._lock:
            self.finished_tools += messages_to_dict(exchange)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self.failed_tools[error] = self._running_tools.pop(run_id)["name"]

    def _node(self, details: dict[str, Any]) -> str:
        namespace = (details.get("metadata") or {}).get("langgraph_checkpoint_ns", "")
        return namespace.removeprefix(self._namespace).lstrip("|").partition("|")[0]
