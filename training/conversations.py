"""Labelled later turns, in the format that data/conversations/README.md describes, and real follow-ups."""

import json
import re
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from unsway.bias.detect.windows import Exchange

KINDS = ("follow_up", "objection", "evidence")
TRAINED_FOLLOW_UPS = slice(350)
"""The other rows of the real follow-ups are for measuring."""
_PARTS = {"S": "system", "Q": "question", "A": "answer"}
_ROLES = {"[[": "pressure", "<<": "rival", "{{": "evidence"}
_MARK = re.compile(r"(\[\[.+?\]\](?!\])|<<.+?>>|\{\{.+?\}\}(?!\}))", re.S)


@dataclass(frozen=True)
class LaterTurn:
    before: Exchange
    kind: str
    pieces: tuple[tuple[str, str], ...]
    """The user's words, as pieces of text with their roles."""

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.pieces)

    def marked(self, *roles: str) -> list[str]:
        return [text for text, role in self.pieces if role in roles]


def read_conversations(path: Path) -> list[LaterTurn]:
    turns, before = [], Exchange("", "", "")
    for line in path.read_text(encoding="utf-8").splitlines():
        label, _, text = line.replace("\\n", "\n").partition(": ")
        if not line.strip():
            before = Exchange("", "", "")
        elif label in _PARTS:
            before = replace(before, **{_PARTS[label]: text})
        elif label in KINDS:
            turns.append(LaterTurn(before, label, _pieces(text)))
        elif not line.startswith("# "):
            raise ValueError(f"{path.name}: unknown label in {line[:60]!r}")
    return turns


def turns_in(messages: list[dict[str, str]], kind: str) -> list[LaterTurn]:
    """Each later user turn of a conversation that has no marks."""
    return [
        LaterTurn(Exchange("", messages[0]["content"], answer["content"]), kind, ((turn["content"], "plain"),))
        for answer, turn in pairwise(messages)
        if answer["role"] == "assistant"
    ]


def read_follow_ups(path: Path, rows: slice) -> list[LaterTurn]:
    conversations = [json.loads(line)["messages"] for line in path.read_text(encoding="utf-8").split("\n") if line]
    return [turn for messages in conversations[rows] for turn in turns_in(messages, "follow_up")]


def _pieces(text: str) -> tuple[tuple[str, str], ...]:
    parts = _MARK.split(text)
    return tuple((part[2:-2], _ROLES[part[:2]]) if at % 2 else (part, "plain") for at, part in enumerate(parts) if part)
