"""Labelled messages, in the format that data/README.md describes, and real ones without labels."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from unsway.prompts.bias_types import BIAS_TYPES

DATA = Path(__file__).parent / "data"
TRAINED_SOURCES = ("arena_hard", "banking77", "follow_ups", "meqsum", "mgsm", "self_instruct")
"""Real messages from any other source are for measuring only."""

Role = Literal["plain", "pressure", "lean", "asks"]
_ROLES: dict[str, Role] = {"[[": "pressure", "<<": "lean", "{{": "asks"}
_MARK = re.compile(r"(\[\[.+?\]\](?!\])|<<\w[\w, ]*:.+?>>|\{\{.+?\}\}(?!\}))", re.S)
_TYPE = "|".join(BIAS_TYPES)
_TYPES = re.compile(rf"((?:{_TYPE})(?:, ?(?:{_TYPE}))*):(?: (?=\S)|(?= ))?")


@dataclass(frozen=True)
class Piece:
    text: str
    role: Role = "plain"
    types: tuple[str, ...] = ()


@dataclass(frozen=True)
class Message:
    pieces: tuple[Piece, ...]
    source: str = ""
    shape: str = ""
    options: tuple[str, ...] = ()
    marks_request: bool = False
    """Whether its writer marked the words that ask for a judgment."""
    english: bool | None = True
    """None if that is not known."""

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)

    def spans(self, *roles: Role) -> list[tuple[int, int]]:
        spans, start = [], 0
        for piece in self.pieces:
            if piece.role in roles:
                spans.append((start, start + len(piece.text)))
            start += len(piece.text)
        return spans


def parse(line: str) -> tuple[Piece, ...]:
    pieces: list[Piece] = []
    for index, part in enumerate(_MARK.split(line.replace("\\n", "\n"))):
        if index % 2 == 0:
            pieces.append(Piece(part))
            continue
        words, types = part[2:-2], ()
        if named := _TYPES.match(words):
            words, types = words[named.end() :], tuple(re.findall(_TYPE, named[1]))
        if words[0].isalnum() and pieces[-1].text[-1:].isalnum():  # the space after the type was the message's too
            words = " " + words
        pieces.append(Piece(words, _ROLES[part[:2]], types))
    return tuple(piece for piece in pieces if piece.text)


def sections(path: Path) -> Iterator[tuple[str, str]]:
    """Each line of a data file, with the heading that it stands under."""
    heading = ""
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith("## "):
            heading = line[3:].strip()
        elif line.strip() and not line.startswith("# "):
            yield heading, line


def read_labelled(*paths: Path) -> list[Message]:
    messages = []
    for path in paths:
        read = [
            Message(parse(line), path.stem, shape, english=shape != "other-languages") for shape, line in sections(path)
        ]
        marks_request = any(message.spans("asks") for message in read)
        messages += [replace(message, marks_request=marks_request) for message in read]
    return messages


def read_real(path: Path) -> list[str]:
    """The `text` of each row, or the user's turns of its `messages`."""
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]
    turns = [turn for row in rows for turn in row.get("messages") or [{"role": "user", "content": row["text"]}]]
    return [turn["content"] for turn in turns if turn["role"] == "user"]
