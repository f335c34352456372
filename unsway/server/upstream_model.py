"""The upstream as a chat model, for a second opinion. Traces and usage counters see it as any other call."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import Field

from unsway.bias.conversation.blocks import text_of
from unsway.server.openai_format import Item, new_items

Post = Callable[[Item], Awaitable[Item]]
# Only these carry over: an unknown field might turn on a provider's own tools.
_SETTINGS = """model instructions temperature top_p top_k seed max_tokens max_completion_tokens max_output_tokens
reasoning reasoning_effort thinking enable_thinking chat_template_kwargs service_tier provider user
safety_identifier""".split()


class UpstreamModel(BaseChatModel):
    model_name: str
    complete: Callable[[list[BaseMessage]], Awaitable[AIMessage]] = Field(repr=False, exclude=True)

    @property
    def _llm_type(self) -> str:
        return "upstream"

    def _generate(self, *_: Any, **settings: Any) -> ChatResult:
        raise NotImplementedError("The server only makes async calls.")

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **settings: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=await self.complete(messages))])


def chat_model(post: Post, body: Item, items: Sequence[Item]) -> UpstreamModel:
    async def complete(messages: list[BaseMessage]) -> AIMessage:
        reply = await post(_settings(body) | {"messages": new_items(messages, items)})
        choice, used = reply["choices"][0], reply.get("usage") or {}
        text = text_of(choice["message"].get("content") or "")
        return _reply(text, used.get("prompt_tokens"), used.get("completion_tokens"), choice.get("finish_reason"))

    return UpstreamModel(model_name=str(body.get("model")), complete=complete)


def responses_model(post: Post, body: Item, items: Sequence[Item]) -> UpstreamModel:
    async def complete(messages: list[BaseMessage]) -> AIMessage:
        reply = await post(_settings(body) | {"input": new_items(messages, items, "input_text"), "store": False})
        text = "".join(text_of(item["content"]) for item in reply["output"] if item.get("type") == "message")
        used = reply.get("usage") or {}
        return _reply(text, used.get("input_tokens"), used.get("output_tokens"), reply.get("status"))

    return UpstreamModel(model_name=str(body.get("model")), complete=complete)


def _settings(body: Item) -> Item:
    return {name: body[name] for name in _SETTINGS if name in body}


def _reply(text: str, read: int | None, written: int | None, ending: str | None) -> AIMessage:
    read, written = read or 0, written or 0
    reply = AIMessage(text, response_metadata={"finish_reason": ending})
    reply.usage_metadata = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
    return reply
