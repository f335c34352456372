"""`Agent(..., tools=[...])`."""

from collections.abc import Sequence
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable

from unsway.errors import InputError, first_line
from unsway.runtime.connections import LoopBinding


class _OnTheRunningLoop(AgentMiddleware[Any, Any]):
    def __init__(self) -> None:
        self._binding = LoopBinding()

    def wrap_model_call(self, request: Any, handler: Any) -> Any:
        return handler(request)

    async def awrap_model_call(self, request: Any, handler: Any) -> Any:
        return await handler(request.override(model=await self._binding.bind(request.model)))


def with_tools(name: str, model: Runnable[Any, Any], tools: Sequence[Any]) -> Runnable[Any, Any]:
    if not isinstance(model, BaseChatModel) or type(model).bind_tools is BaseChatModel.bind_tools:
        raise InputError(f"Agent {name!r} has tools, so its model must be a chat model that can call them.")
    try:
        return create_agent(model, list(tools), middleware=[_OnTheRunningLoop()])
    except (ValueError, TypeError) as error:
        raise InputError(f"The tools of {name!r} are not usable: {first_line(error)}") from error
