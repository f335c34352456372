"""The upstream as a chat model, for a second opinion. Traces and usage counters see it as any other call."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import ConfigDict, Field

from unsway.server.formats.format import Conversation, Item

Post = Callable[[Item], Awaitable[Item]]


class UpstreamModel(BaseChatModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    model_name: str
    conversation: Conversation = Field(repr=False, exclude=True)
    post: Post = Field(repr=False, exclude=True)

    @property
    def _llm_type(self) -> str:
        return "upstream"

    def _generate(self, *_: Any, **settings: Any) -> ChatResult:
        raise NotImplementedError("The server only makes async calls.")

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **settings: Any) -> ChatResult:
        reply = await self.post(self.conversation.asking(messages))
        return ChatResult(generations=[ChatGeneration(message=self.conversation.api.answer_in(reply))])
