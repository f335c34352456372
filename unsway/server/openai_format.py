"""OpenAI's chat messages and Responses items as LangChain messages, and back with every other field intact."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolCall, ToolMessage

from unsway.errors import InputError

Item = dict[str, Any]
INSTRUCTIONS = "instructions"
"""The id of a system message that is a field of the request, and no item."""


def to_messages(items: object) -> list[BaseMessage]:
    """One for each item. Its id is the item's place."""
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise InputError("messages must be a list of objects.")
    return [_message(item, str(at)) for at, item in enumerate(items)]


def to_items(messages: Sequence[BaseMessage], items: Sequence[Item], text_type: str = "text") -> list[Item]:
    """`messages` were made from `items`, and then the content of some was edited."""
    return [
        item if message.content == _content(item) else item | {_content_key(item): _typed(message.content, text_type)}
        for message, item in zip(messages, items, strict=True)
    ]


def new_items(messages: Sequence[BaseMessage], items: Sequence[Item], text_type: str = "text") -> list[Item]:
    """For a prompt of our own. Its system messages are among `items`."""
    return [
        items[int(str(message.id))]
        if isinstance(message, SystemMessage)
        else {"role": "assistant" if message.type == "ai" else "user", "content": _typed(message.content, text_type)}
        for message in messages
        if message.id != INSTRUCTIONS
    ]


def _message(item: Item, key: str) -> BaseMessage:
    role, content = item.get("role"), _content(item)
    if role == "user":
        return HumanMessage(content, id=key)
    if role in ("system", "developer"):
        return SystemMessage(content, id=key)
    if role == "assistant":
        calls = [_call(call.get("id"), call.get("function")) for call in item.get("tool_calls") or []]
        return AIMessage(content, id=key, tool_calls=calls)
    if item.get("type") in ("reasoning", "function_call"):
        return AIMessage("", id=key, tool_calls=[_call(item["call_id"], item)] if "call_id" in item else [])
    return ToolMessage(content, id=key, tool_call_id=str(item.get("tool_call_id") or item.get("call_id") or key))


def _call(call_id: object, function: Item | None) -> ToolCall:
    function = function or {}
    return ToolCall(name=str(function.get("name", "")), args={"arguments": function.get("arguments")}, id=str(call_id))


def _content_key(item: Item) -> str:
    return "output" if "role" not in item and "output" in item else "content"


def _content(item: Item) -> Any:
    content = None if item.get("type") == "reasoning" else item.get(_content_key(item))
    is_blocks = isinstance(content, list) and all(isinstance(block, str | dict) for block in content)
    return content if is_blocks or isinstance(content, str) else ""


def _typed(content: Any, text_type: str) -> Any:
    if isinstance(content, str):
        return content
    return [
        block | {"type": text_type} if isinstance(block, dict) and block.get("type") == "text" else block
        for block in content
    ]
