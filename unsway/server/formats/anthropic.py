"""Anthropic's Messages. They are chat messages whose tool calls and results are blocks."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall, ToolMessage

from unsway.bias.conversation.blocks import text_of
from unsway.server.formats.format import Item, answer
from unsway.server.formats.openai import Chat


class Messages(Chat):
    name = "anthropic"
    settings = (
        "model",
        "system",
        "max_tokens",
        "temperature",
        "top_p",
        "top_k",
        "thinking",
        "metadata",
        "inference_geo",
    )

    def instructions_of(self, body: Item) -> str:
        return text_of(body.get("system") or "")

    def split(self, item: Item) -> list[BaseMessage]:
        if uses := _blocks(item, "tool_use"):
            calls = [ToolCall(name=use["name"], args=use["input"], id=use["id"]) for use in uses]
            return [AIMessage(item["content"], tool_calls=calls)]
        if not (results := _blocks(item, "tool_result")):
            return super().split(item)
        said = [block for block in item["content"] if block not in results]
        returned = (ToolMessage(one.get("content") or "", tool_call_id=one["tool_use_id"]) for one in results)
        return [*returned, *[HumanMessage(said)] * bool(said)]

    def join(self, item: Item, messages: Sequence[BaseMessage]) -> Item:
        """Anthropic wants the results first, and none empty."""
        if not (results := _blocks(item, "tool_result")):
            return super().join(item, messages)
        blocks: list[Any] = [
            result | {"content": message.content or "."} if result.get("content") else result
            for result, message in zip(results, messages, strict=False)
        ]
        return item | {"content": blocks + [block for said in messages[len(results) :] for block in said.content]}

    def answer_in(self, reply: Item) -> AIMessage:
        used, ending = reply.get("usage") or {}, reply.get("stop_reason")
        read = sum(used.get(f"{kind}input_tokens") or 0 for kind in ("", "cache_read_", "cache_creation_"))
        return answer(text_of(reply["content"]), read, used.get("output_tokens"), ending)


def _blocks(item: Item, kind: str) -> list[Item]:
    content = item["content"] if isinstance(item.get("content"), list) else []
    return [block for block in content if isinstance(block, dict) and block.get("type") == kind]
