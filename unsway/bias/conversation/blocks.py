"""The text in a message's content, which is a string or a list of blocks."""

from collections.abc import Sequence
from typing import Any

from unsway.types import Content

GAP = "\n\n"
"""Between text blocks that are read as one."""
_TEXT_TYPES = ("text", "input_text", "output_text")


def texts_of(content: Content) -> list[str]:
    return [_text_of(block) for block in _blocks(content) if _is_text(block)]


def text_of(content: Content) -> str:
    return GAP.join(texts_of(content))


def attachments_of(content: Content) -> list[Any]:
    return [block for block in _blocks(content) if not _is_text(block)]


def with_texts(content: Content, texts: Sequence[str]) -> Content:
    """Providers refuse an empty block, so one whose text has gone goes. Its cache marker moves to a neighbour."""
    if isinstance(content, str):
        return texts[0]
    remaining, blocks, markers = iter(texts), [], {}
    for block in content:
        if not _is_text(block):
            blocks.append(block)
        elif (text := next(remaining)) or not _text_of(block):
            blocks.append(text if isinstance(block, str) else block | {"text": text})
        elif isinstance(block, dict) and "cache_control" in block:
            markers[max(len(blocks) - 1, 0)] = {"cache_control": block["cache_control"]}
    return [_as_block(block) | markers[at] if at in markers else block for at, block in enumerate(blocks)]


def with_added(content: Content, text: str) -> Content:
    if isinstance(content, str):
        return f"{content}{GAP}{text}"
    types = (block["type"] for block in content if isinstance(block, dict) and _is_text(block))
    return [*content, {"type": next(types, "text"), "text": text}]


def _blocks(content: Content) -> Sequence[Any]:
    return [content] if isinstance(content, str) else content


def _is_text(block: Any) -> bool:
    return isinstance(block, str) or (block.get("type") in _TEXT_TYPES and isinstance(block.get("text"), str))


def _text_of(block: Any) -> str:
    return block if isinstance(block, str) else str(block["text"])


def _as_block(block: str | dict[str, Any]) -> dict[str, Any]:
    return {"type": "text", "text": block} if isinstance(block, str) else block
