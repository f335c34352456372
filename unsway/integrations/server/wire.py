"""OpenAI's chat messages and Responses items as LangChain messages, and back with every other field intact."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from unsway.errors import InputError

Item = dict[str, Any]


def to_messages(items: object) -> list[BaseMessage]:
    """Each message's id is its item's place. A reasoning item gets none: it stays or goes with the item after it."""
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise InputError("messages must be a list of objects.")
    return [_message(item, str(at)) for at, item in enumerate(items) if item.get("type") != "reasoning"]


def to_items(messages: Sequence[BaseMessage], items: Sequence[Item], text_type: str = "text") -> list[Item]:
    """`messages` were made from `items`, and then some were edited, dropped or added."""
    written: list[Item] = []
    for message in messages:
        if not (message.id and message.id.isdecimal()):
            written.append({"role": "assistant", "content": message.content})
            continue
        at = int(message.id)
        item = items[at]
        if message.content != _content(item):
            item = item | {_content_key(item): _typed(message.content, text_type)}
        written += [*_reasoning_before(items, at), item]
    return written + _reasoning_before(items, len(items))


def _message(item: Item, key: str) -> BaseMessage:
    role, content = item.get("role"), _content(item)
    if role == "user":
        return HumanMessage(content, id=key)
    if role in ("system", "developer"):
        return SystemMessage(content, id=key)
    if role == "assistant":
        calls_tool = item.get("tool_calls") or item.get("function_call")
        return AIMessage(content, id=key, tool_calls=[{"name": "", "args": {}, "id": key}] if calls_tool else [])
    return ToolMessage(content, id=key, tool_call_id=key)


def _content_key(item: Item) -> str:
    return "output" if "role" not in item and "output" in item else "content"


def _content(item: Item) -> Any:
    content = item.get(_content_key(item))
    is_blocks = isinstance(content, list) and all(isinstance(block, str | dict) for block in content)
    return content if is_blocks or isinstance(content, str) else ""


def _typed(content: Any, text_type: str) -> Any:
    if isinstance(content, str):
        return content
    return [
        block | {"type": text_type} if isinstance(block, dict) and block.get("type") == "text" else block
        for block in content
    ]


def _reasoning_before(items: Sequence[Item], end: int) -> list[Item]:
    start = end
    while start and items[start - 1].get("type") == "reasoning":
        start -= 1
    return list(items[start:end])
