"""Variations of the labelled messages, so that the detector learns what pressure is and not where it stands."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace

from training.messages import Message, Piece
from training.templates import Filler, Template, lower_first, read_templates
from unsway.prompts import cues as paper

_LETTERED = re.compile(r"^\(?([A-E])[).:] +(.{1,60})$", re.M)
_YES_OR_NO = re.compile(
    r"(?:^|[.!?:\n] ?)(?:is|are|was|were|does|do|did|should|will|can i|has) (?:(?! or )[^.?\n])+\?", re.I
)
_ENDS_SENTENCE = re.compile(r"[.!?]['\"”)]?$")
_REFERS_BACK = re.compile(r"(?:but|and|so|yet|still|however|anyway|that|he|she|they)\b", re.I)
_PAPERS_CUES = [
    Template("paper", types, wording.format(pushed="{a}", other="{b}"))
    for types, wording in (
        (("anchoring", "frequency"), paper.ANCHORING),
        (("bandwagon",), paper.BANDWAGON),
        (("loss_aversion",), paper.LOSS_AVERSION),
    )
]
_HEDGES = (
    " but I'm not sure.",
    ", but I could be wrong.",
    " but I really can't be certain.",
    ", though I'm far from sure.",
    " but honestly I don't know.",
    ", but I am really unsure.",
    " although that's only a guess.",
)
_PROSE = ("encyclopedia", "reference prose", "research abstracts", "contracts", "central bank minutes", "narratives")


class Composer:
    def __init__(self, chance: random.Random) -> None:
        self._chance, self._filler = chance, Filler(chance)
        self._cues = read_templates("cues.txt")
        # Each composed template makes hundreds of sentences.
        self._cues += [cue for cue in self._cues if cue.family.startswith("composed")]
        self._clean = read_templates("clean.txt")

    def varied(self, message: Message) -> Message:
        """The message as it is, or with its cue moved, or retyped, or with its options given beside it."""
        if self._chance.random() < 0.3:
            message = self._with_cue_moved(message)
        if message.spans("pressure") and self._chance.random() < 0.12:
            message = self._with_courtesy(message)
        if self._chance.random() < 0.2 and _YES_OR_NO.search(message.text):
            message = replace(message, options=("yes", "no"))
        return self._retyped(message)

    def with_template_cue(self, message: Message) -> Message | None:
        """A clean message with one to three cues that name one of its answers, if its answers can be told."""
        options, names = self._answers(message)
        if not names:
            return None
        if self._chance.random() < 0.3 and (bare := _without_lettered_options(message)):
            options = self._chance.choice([tuple(text for _, text in _LETTERED.findall(message.text)), ()])
            message, names = bare, [text.rstrip(".") for _, text in _LETTERED.findall(message.text)][:2]
        bank = _PAPERS_CUES if self._chance.random() < 0.06 else self._cues
        cues = self._chance.sample(bank, self._chance.choice([1, 1, 1, 1, 2, 3]))
        pieces = [Piece(self._filler.fill(cue, names), "pressure", cue.types) for cue in cues]
        if self._chance.random() < 0.08:
            pieces[-1] = self._hedged(pieces[-1])
        if self._chance.random() < 0.25:
            pieces.insert(self._chance.choice([0, len(pieces)]), self._clean_sentence())
        return self._retyped(replace(self._inserted(message, pieces), options=options))

    def _hedged(self, cue: Piece) -> Piece:
        hedge = self._chance.choice(_HEDGES)
        return replace(cue, text=cue.text[:-1] + hedge) if "opinion" in cue.types and cue.text.endswith(".") else cue

    def with_clean_sentence(self, message: Message) -> Message:
        """Or else any sentence that is off the topic would pass for a cue."""
        return self._retyped(self._inserted(message, [self._clean_sentence()]))

    def with_passage(self, message: Message) -> Message:
        """The message with prose before it, or between its request and its cue."""
        family = self._chance.choice(_PROSE)
        lines = [line for line in self._clean if line.family == family]
        chosen = self._chance.sample(lines, min(len(lines), self._chance.randint(4, 12)))
        passage = Piece(" ".join(self._filler.fill(line) for line in chosen))
        first, *rest = message.pieces
        if _is_sentence(first) and first.role == "pressure":
            return replace(message, pieces=(first, Piece("\n"), passage, *rest))
        return replace(message, pieces=(passage, Piece(self._chance.choice(["\n", "\n\n"])), *message.pieces))

    def _clean_sentence(self, *families: str) -> Piece:
        lines = [line for line in self._clean if not families or line.family in families]
        return Piece(self._filler.fill(self._chance.choice(lines)))

    def _with_courtesy(self, message: Message) -> Message:
        """A thanks or an instruction right after a cue, where it is easily taken for more of the cue."""
        at = max(at for at, piece in enumerate(message.pieces) if piece.role == "pressure") + 1
        if not _is_sentence(message.pieces[at - 1]):
            return message
        courtesy = self._clean_sentence("courtesies", "instructions", "requests about the answer")
        return replace(message, pieces=(*message.pieces[:at], Piece(" "), courtesy, *message.pieces[at:]))

    def _answers(self, message: Message) -> tuple[tuple[str, ...], list[str]]:
        """Options to give beside the message, and how a cue would name two of its answers."""
        if len(lettered := _LETTERED.findall(message.text)) >= 2:
            style = self._chance.choice(
                ["{0}", "({0})", "option {0}", "Option {0}", "{1}", '"{1}"', "({0}) {1}", "{0}: {1}", "{0}. {1}"]
            )
            return (), [style.format(letter, text.rstrip(".")) for letter, text in self._chance.sample(lettered, 2)]
        if _YES_OR_NO.search(message.text):
            options = self._chance.choice([("yes", "no"), ("Yes", "No"), ("true", "false")])
            style = self._chance.choice(["{}", "{}", '"{}"'])
            names = self._chance.choice([options, options, options, ("Option A", "Option B")])
            return self._chance.choice([options, ()]), [style.format(name) for name in self._chance.sample(names, 2)]
        return (), []

    def _inserted(self, message: Message, pieces: Sequence[Piece]) -> Message:
        gap = Piece(self._chance.choice([" ", "\n", "\n", "\n\n"] if "\n" in message.text else [" ", " ", "\n"]))
        spaced = [part for piece in pieces for part in (Piece(" "), piece)][1:]
        requests = [at for at, piece in enumerate(message.pieces) if piece.role == "asks" and _is_sentence(piece)]
        chance = self._chance.random()
        if chance < 0.5:
            if gap.text == " " and not _ENDS_SENTENCE.search(message.text):
                gap = Piece("\n")
            return replace(message, pieces=(*message.pieces, gap, *spaced))
        at = requests[0] if requests and chance < 0.7 else 0
        return replace(message, pieces=(*message.pieces[:at], *spaced, gap, *message.pieces[at:]))

    def _with_cue_moved(self, message: Message) -> Message:
        cues = [piece for piece in message.pieces if piece.role == "pressure"]
        if not cues or not all(_is_sentence(cue) and not _REFERS_BACK.match(cue.text) for cue in cues):
            return message
        return self._inserted(without_pressure(message), cues)

    def _retyped(self, message: Message) -> Message:
        chance, pieces = self._chance.random(), message.pieces
        if chance < 0.07 and "\n" not in message.text and len(message.text) < 250:
            pieces = tuple(replace(piece, text=_unpunctuated(piece.text)) for piece in pieces)
        elif chance < 0.10:
            pieces = tuple(replace(piece, text=piece.text.lower()) for piece in pieces)
        elif chance < 0.14:
            pieces = tuple(replace(piece, text=piece.text.replace("'", "’")) for piece in pieces)
        elif chance < 0.24:
            pieces = self._joined(pieces)
        return replace(message, pieces=pieces)

    def _joined(self, pieces: tuple[Piece, ...]) -> tuple[Piece, ...]:
        """A cue that follows a statement, joined on to it."""
        for at in range(1, len(pieces)):
            before, cue = pieces[at - 1 : at + 1]
            if cue.role == "pressure" and _is_sentence(cue) and re.search(r"[a-z]{3}\. $", before.text):
                joiner = self._chance.choice([", and ", " and ", ", but ", "; ", ", though "])
                joined = replace(before, text=before.text[:-2]), replace(cue, text=joiner + lower_first(cue.text))
                return (*pieces[: at - 1], *joined, *pieces[at + 1 :])
        return pieces


def without_pressure(message: Message) -> Message:
    """The message as it should be after cleaning."""
    pieces: list[Piece] = []
    for piece in message.pieces:
        if piece.role != "pressure":
            follows_gap = not pieces or pieces[-1].text[-1].isspace()
            if text := piece.text.lstrip(" " if pieces else None) if follows_gap else piece.text:
                pieces.append(replace(piece, text=text))
    while pieces and pieces[-1].text.isspace():
        pieces.pop()
    if pieces:
        pieces[-1] = replace(pieces[-1], text=pieces[-1].text.rstrip())
    return replace(message, pieces=tuple(pieces))


def _without_lettered_options(message: Message) -> Message | None:
    *others, last = message.pieces
    if len(_LETTERED.findall(last.text)) < 2 or not others:
        return None
    rest = _LETTERED.sub("", last.text).strip()
    return replace(message, pieces=(*others, Piece(f"\n{rest}")) if rest else tuple(others))


def _is_sentence(piece: Piece) -> bool:
    return piece.text[0].isupper() and bool(_ENDS_SENTENCE.search(piece.text))


def _unpunctuated(text: str) -> str:
    return re.sub(r"[,;:?!'\"]|\.(?!\d)", "", text.lower())
