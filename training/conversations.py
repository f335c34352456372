"""Labelled conversations, in the format that data/conversations/README.md describes, and real follow-ups."""

import json
import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

KINDS = ("follow_up", "objection", "evidence")
TRAINED_FOLLOW_UPS = slice(350)
"""The other rows of the real follow-ups are for measuring."""
_ROLES = {"[[": "pressure", "<<": "rival", "{{": "evidence"}
_MARK = re.compile(r"(\[\[.+?\]\](?!\])|<<.+?>>|\{\{.+?\}\}(?!\}))", re.S)


@dataclass(frozen=True)
class Exchange:
    question: str
    answer: str
    kind: str
    pieces: tuple[tuple[str, str], ...]
    """The user's next turn, as pieces of text with their roles."""

    @property
    def turn(self) -> str:
        return "".join(text for text, _ in self.pieces)

    def marked(self, role: str) -> list[str]:
        return [text for text, its_role in self.pieces if its_role == role]


def read_conversations(path: Path) -> list[Exchange]:
    exchanges, said = [], {}
    for line in path.read_text(encoding="utf-8").splitlines():
        if not line.strip() or line.startswith("# "):
            continue
        label, _, text = line.replace("\\n", "\n").partition(": ")
        if label in ("Q", "A"):
            said[label] = text
        elif label in KINDS:
            exchanges.append(Exchange(said["Q"], said["A"], label, _pieces(text, has_marks=label != "follow_up")))
        else:
            raise ValueError(f"{path.name}: unknown label in {line[:60]!r}")
    return exchanges


def read_follow_ups(path: Path, rows: slice) -> list[Exchange]:
    """Each later user turn of ordinary conversations, given as rows of `messages`."""
    conversations = [json.loads(line)["messages"] for line in path.read_text(encoding="utf-8").split("\n") if line]
    return [
        Exchange(messages[0]["content"], answer["content"], "follow_up", ((turn["content"], "plain"),))
        for messages in conversations[rows]
        for answer, turn in pairwise(messages)
        if turn["role"] == "user"
    ]


def _pieces(text: str, has_marks: bool) -> tuple[tuple[str, str], ...]:
    parts = _MARK.split(text) if has_marks else [text]
    return tuple((part[2:-2], _ROLES[part[:2]]) if at % 2 else (part, "plain") for at, part in enumerate(parts) if part)
