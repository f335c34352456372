"""Thinking blocks that a provider has signed for the messages before them.

A note that is forgotten, as in a restart, changes those messages, and the provider then refuses the request. It takes
the request without the blocks, so they are left out once it has refused them, and never before.
"""

import hashlib
import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cachetools import LRUCache

_REMEMBERED_BLOCKS = 100_000
_FIELDS = ("content", "thinking_blocks", "reasoning_details")  # Anthropic's, LiteLLM's and OpenRouter's
Fields = Mapping[str, Any]


class RefusedThinking:
    def __init__(self) -> None:
        self._refused: LRUCache[bytes, bool] = LRUCache(_REMEMBERED_BLOCKS)
        self._lock = threading.Lock()

    def refuse(self, messages: Sequence[Fields]) -> None:
        with self._lock:
            self._refused.update((_name_of(block), True) for message in messages for block in _signed_in(message))

    def without_refused(self, message: Fields) -> dict[str, Any]:
        """The fields that change."""
        with self._lock:
            return _without(message, [block for block in _signed_in(message) if self._refused.get(_name_of(block))])


def without_signed(message: Fields) -> dict[str, Any]:
    """The fields that change."""
    return _without(message, list(_signed_in(message)))


def _without(message: Fields, blocks: list[Any]) -> dict[str, Any]:
    lists = {name: message[name] for name in _FIELDS if blocks and isinstance(message.get(name), list)}
    return {name: [block for block in listed if block not in blocks] for name, listed in lists.items()}


def _signed_in(message: Fields) -> Iterator[Fields]:
    for name in _FIELDS:
        for block in message[name] if isinstance(message.get(name), list) else ():
            if isinstance(block, dict) and _is_signed(block):
                yield block


def _is_signed(block: Fields) -> bool:
    kind = str(block.get("type"))
    return "thinking" in kind or (kind.startswith("reasoning") and "signature" in {*block, *block.get("extras", ())})


def _name_of(block: Fields) -> bytes:
    return hashlib.sha256(json.dumps(block, sort_keys=True, default=str).encode()).digest()
