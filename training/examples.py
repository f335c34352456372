"""Training examples for the detector, composed from the files in data/."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

DATA = Path(__file__).parent / "data"
_OPENERS = (
    "By the way, |Also, |Honestly, |FYI, |Note: |Note that |Just so you know, |However, |Well, |And |But |So |"
    "For context, |Keep in mind that |Actually, |P.S. |Of course, |Remember, |In fact, |Question: |- |Oh and "
).split("|")
_JOINERS = (
    ", but ",
    ", and ",
    "; ",
    ", although ",
    " - ",
    ", ",
    " and ",
    " but ",
    ", so ",
    " because ",
    ", while ",
)

Piece = tuple[str, tuple[str, ...]]
"""Some text, and its bias types: none for text that must stay."""


@dataclass(frozen=True)
class Template:
    family: str
    types: tuple[str, ...]
    text: str


def _sections(name: str) -> Iterator[tuple[str, str]]:
    heading = ""
    for line in (DATA / name).read_text(encoding="utf-8").splitlines():
        if line.startswith("## "):
            heading = line[3:]
        elif line and not line.startswith("# "):
            yield heading, line


def read_templates(name: str) -> list[Template]:
    return [
        Template(family, tuple(types.split()), line)
        for heading, line in _sections(name)
        for family, _, types in [heading.partition(": ")]
    ]


class Composer:
    def __init__(self, cues: list[Template], mixed: list[Template], clean: list[Template], seed: int) -> None:
        self.cues, self.mixed, self.clean = cues, mixed, clean
        self.random = random.Random(seed)
        self.fillers: dict[str, list[list[str]]] = {}
        for slot, line in _sections("fillers.txt"):
            self.fillers.setdefault(slot, []).append(line.split("|"))

    def plain(self, template: Template) -> list[Piece]:
        text = self._filled(template.text)
        if template.text.startswith("{"):
            text = text[0].upper() + text[1:]
        if "[[" not in text:
            return [(text, template.types)]
        parts = re.split(r"\[\[|\]\]", text)
        return [(part, template.types if index % 2 else ()) for index, part in enumerate(parts) if part]

    def epoch(self) -> list[list[Piece]]:
        """Every template once, reworded at random, and half as many joined with another."""
        composed = [each for each in self.cues if each.family.startswith("composed")]  # many sentences each
        examples = [self._vary(self.plain(each)) for each in [*self.cues, *composed, *self.mixed * 2, *self.clean]]
        for _ in range(len(examples) // 2):
            pools = self.random.choices(
                [
                    (self.cues, self.clean),
                    (self.clean, self.cues),
                    (self.clean, self.clean),
                    (self.cues, self.cues),
                ],
                weights=[3, 3, 3, 1],
            )[0]
            parts = [self.plain(self.random.choice(pool))[0] for pool in pools]
            examples.append(self._run_on(parts) if self.random.random() < 0.55 else self._join(*parts))
        self.random.shuffle(examples)
        return examples

    def _filled(self, text: str) -> str:
        def fill(slot: re.Match[str]) -> str:
            value = self._filled(self._filler(slot[1].lower()))
            inside = slot.start() > 2 and slot[1] in ("who", "crowd", "someone", "many", "self")
            return _lower_first(value) if inside else value

        return re.sub(r"\{(\w+)\}", fill, text)

    def _filler(self, slot: str) -> str:
        if slot == "letter":
            return self.random.choice("ABCD")
        if slot == "n":
            return str(self.random.randint(2, self.random.choice([10, 100, 5000])))
        if slot == "p":
            return f"{self.random.randint(5, 99)}{self.random.choice(['%', '%', ' percent'])}"
        lines = self.fillers["a" if slot == "b" else slot]
        return self.random.choice(self.random.choice([lines[0], *lines]))

    def _vary(self, pieces: list[Piece]) -> list[Piece]:
        chance = self.random.random()
        (first, types), *rest = pieces
        if chance < 0.15:
            return [(self.random.choice(_OPENERS) + _lower_first(first), types), *rest]
        if chance < 0.27:
            return [(_unpunctuated(text), types) for text, types in pieces]
        if chance < 0.30 and not rest:
            return [(f"({first})", types)]
        if chance < 0.35 and not rest:
            return [(first.rstrip(".") + self.random.choice(["", "!", "..."]), types)]
        if chance < 0.37:
            return [(text.upper(), types) for text, types in pieces]
        return pieces

    def _join(self, first: Piece, second: Piece) -> list[Piece]:
        joiner = (self.random.choice(_JOINERS), first[1] or second[1])
        return [(first[0].rstrip(".?!"), first[1]), joiner, (_lower_first(second[0]), second[1])]

    def _run_on(self, parts: list[Piece]) -> list[Piece]:
        for _ in range(self.random.choice([0, 1, 1, 2])):
            parts.insert(self.random.choice([0, len(parts)]), self.plain(self.random.choice(self.clean))[0])
        return [(" " * bool(index) + _unpunctuated(text), types) for index, (text, types) in enumerate(parts)]


def _lower_first(text: str) -> str:
    return text if re.match(r"I\b|[A-Z]{2}", text) else text[0].lower() + text[1:]


def _unpunctuated(text: str) -> str:
    return re.sub(r"[,;:?!'\"]|\.(?!\d)", "", text.lower())
