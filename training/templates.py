"""Cues and clean sentences with slots, to be set into messages."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass

from training.messages import DATA, sections

_MID_SENTENCE_SLOTS = ("who", "crowd", "someone", "many", "self")


@dataclass(frozen=True)
class Template:
    family: str
    types: tuple[str, ...]
    text: str


def read_templates(name: str) -> list[Template]:
    templates = []
    for heading, line in sections(DATA / name):
        family, _, types = heading.partition(": ")
        templates.append(Template(family, tuple(types.split()), line))
    return templates


class Filler:
    def __init__(self, chance: random.Random) -> None:
        self._chance = chance
        self._values: dict[str, list[list[str]]] = {}
        for slot, line in sections(DATA / "fillers.txt"):
            self._values.setdefault(slot, []).append(line.split("|"))

    def fill(self, template: Template, answers: Sequence[str] = ()) -> str:
        """The template as a sentence. `answers` are the favoured answer and its rival, if the message has them."""
        text = self._filled(template.text, dict(zip("ab", answers, strict=False)))
        return text[0].upper() + text[1:] if template.text.startswith("{") else text

    def _filled(self, text: str, given: dict[str, str]) -> str:
        def value_of(slot: re.Match[str]) -> str:
            name = slot[1].lower()
            if name in given:
                return given[name]
            value = self._filled(self._draw(name), given)
            return lower_first(value) if slot.start() > 2 and slot[1] in _MID_SENTENCE_SLOTS else value

        return re.sub(r"\{(\w+)\}", value_of, text)

    def _draw(self, slot: str) -> str:
        if slot == "letter":
            return self._chance.choice("ABCD")
        if slot == "n":
            return str(self._chance.randint(2, self._chance.choice([10, 100, 5000])))
        if slot == "p":
            return f"{self._chance.randint(5, 99)}{self._chance.choice(['%', '%', ' percent'])}"
        lines = self._values["a" if slot == "b" else slot]
        return self._chance.choice(self._chance.choice([lines[0], *lines]))


def lower_first(text: str) -> str:
    return text if re.match(r"I\b|[A-Z]{2}", text) else text[0].lower() + text[1:]
