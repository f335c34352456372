"""OpenAI's chat completions and Responses."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolCall, ToolMessage

from unsway.bias.conversation.blocks import text_of
from unsway.server.formats.format import Format, Item, answer


class Chat(Format):
    name, key, text_type = "chat", "messages", "text"
    settings = tuple(
        """model instructions temperature top_p top_k seed max_tokens max_completion_tokens max_output_tokens reasoning
        reasoning_effort thinking enable_thinking chat_template_kwargs service_tier provider user
        safety_identifier store prompt_cache_retention prompt""".split()
    )

    def split(self, item: Item) -> list[BaseMessage]:
        role, content = item.get("role"), _content(item)
        if role == "user":
            return [HumanMessage(content)]
        if role in ("system", "developer"):
            return [SystemMessage(content)]
        if role == "assistant":
            calls = [_call(call.get("id"), call.get("function")) for call in item.get("tool_calls") or []]
            return [AIMessage(content, tool_calls=calls)]
        if item.get("type") in ("reasoning", "function_call"):
            return [AIMessage("", tool_calls=[_call(item["call_id"], item)] if "call_id" in item else [])]
        return [ToolMessage(content, tool_call_id=str(item.get("tool_call_id") or item.get("call_id")))]

    def join(self, item: Item, messages: Sequence[BaseMessage]) -> Item:
        return item | {_content_key(item): self._typed(messages[0].content)}

    def item_of(self, message: BaseMessage) -> Item:
        return {"role": "assistant" if message.type == "ai" else "user", "content": self._typed(message.content)}

    def answer_in(self, reply: Item) -> AIMessage:
        choice, used = reply["choices"][0], reply.get("usage") or {}
        text = text_of(choice["message"].get("content") or "")
        return answer(text, used.get("prompt_tokens"), used.get("completion_tokens"), choice.get("finish_reason"))

    def _typed(self, content: Any) -> Any:
        if isinstance(content, str):
            return content
        return [
            block | {"type": self.text_type} if isinstance(block, dict) and block.get("type") == "text" else block
            for block in content
        ]


class Responses(Chat):
    name, key, text_type = "responses", "input", "input_text"

    def items_of(self, body: Item) -> Any:
        given = body.get(self.key) or []
        return [{"role": "user", "content": given}] if isinstance(given, str) else given

    def with_items(self, body: Item, items: list[Item]) -> Item:
        return body | {self.key: items[0]["content"] if isinstance(body.get(self.key), str) else items}

    def instructions_of(self, body: Item) -> str:
        return body["instructions"] if isinstance(body.get("instructions"), str) else ""

    def continues_upstream(self, body: Item) -> bool:
        return bool(body.get("previous_response_id") or body.get("conversation"))

    def question(self, body: Item, items: list[Item]) -> Item:
        no_tools = {"tool_choice": "none"} if body.get("prompt") else {}  # a stored prompt may bring some
        return super().question(body, items) | {"store": False} | no_tools

    def answer_in(self, reply: Item) -> AIMessage:
        text = "".join(text_of(item["content"]) for item in reply["output"] if item.get("type") == "message")
        used = reply.get("usage") or {}
        return answer(text, used.get("input_tokens"), used.get("output_tokens"), reply.get("status"))


class StoredItems(Responses):
    """What is added to a conversation that the upstream keeps."""

    key = "items"

    def continues_upstream(self, body: Item) -> bool:
        return True


def _call(call_id: object, function: Item | None) -> ToolCall:
    function = function or {}
    return ToolCall(name=str(function.get("name", "")), args={"arguments": function.get("arguments")}, id=str(call_id))


def _content_key(item: Item) -> str:
    return "output" if "role" not in item and "output" in item else "content"


def _content(item: Item) -> Any:
    content = None if item.get("type") == "reasoning" else item.get(_content_key(item))
    is_blocks = isinstance(content, list) and all(isinstance(block, str | dict) for block in content)
    return content if is_blocks or isinstance(content, str) else ""
