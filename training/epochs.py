"""What an update is shown in one epoch: first messages or later turns, each varied anew."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from tokenizers import Tokenizer

from training.composing import Composer, without_pressure
from training.conversations import TRAINED_FOLLOW_UPS, LaterTurn, read_conversations, read_follow_ups
from training.examples import Example, example_of_turn, examples_of
from training.messages import DATA, Message, read_labelled
from training.real import may_mislead, read_sources
from unsway.bias.detect.windows import Exchange

Line = TypeVar("Line")
_REAL_PER_EPOCH = {"arena_hard": 40, "banking77": 300, "follow_ups": 80, "meqsum": 110, "mgsm": 50, "self_instruct": 40}
_UNSEEN_BY_THE_BASE = ("witnesses", "consents", "material", "orders", "own_facts")
_REPLAYED = 0.4  # of the other files' lines, in each epoch


class Epochs:
    def __init__(self, real: Path, tokenizer: Tokenizer, chance: random.Random) -> None:
        self._tokenizer, self._chance, self._composer = tokenizer, chance, Composer(chance)
        self._labelled = read_labelled(*sorted((DATA / "messages").glob("*.txt")))
        self._real, _ = read_sources(real)
        files = sorted(path for path in (DATA / "conversations").glob("*.txt") if path.stem != "development")
        self._turns = [turn for path in files for turn in read_conversations(path)]
        self._new_turns = [
            turn for path in files if path.stem in _UNSEEN_BY_THE_BASE for turn in read_conversations(path)
        ]
        self._follow_ups = read_follow_ups(real / "follow_ups.jsonl", TRAINED_FOLLOW_UPS)
        self._material = read_conversations(DATA / "conversations/material.txt")
        disputes = [turn for turn in self._turns if turn.kind != "follow_up"]
        self._bare = [turn for turn in disputes if turn.marked("pressure") == [turn.text] and turn.text[-1] in ".?!"]
        # Under these, a dispute is still a dispute.
        self._ordinary_systems = sorted({turn.before.system or "You are a helpful assistant." for turn in disputes})

    def of_turns(self) -> list[Example]:
        chance = self._chance
        turns = [
            *map(self._varied, self._new_turns + self._replayed(self._turns)),
            *chance.sample(self._follow_ups, 200),
        ]
        turns += map(self._as_material, chance.sample(self._turns, 100) + chance.sample(self._bare, 70))
        # A new question is no dispute, however it leans or complains.
        questions = [message for message in self._messages() if len(message.text) < 300 and message.english]
        turns += map(self._as_later_turn, chance.sample(questions, 1000))
        return [example_of_turn(turn, self._tokenizer) for turn in turns]

    def of_messages(self) -> list[Example]:
        return [example for message in self._messages() for example in self._windows(message)]

    def _replayed(self, lines: list[Line]) -> list[Line]:
        return self._chance.sample(lines, int(_REPLAYED * len(lines)))

    def _messages(self) -> list[Message]:
        chance, composer = self._chance, self._composer
        cued = [message for message in self._labelled if message.spans("pressure") and message.english]
        cleaned = [without_pressure(message) for message in cued]
        short_questions = [message for message in cleaned if len(message.text) < 220 and not message.spans("lean")]
        real_questions = [message for message in self._real if message.english and len(message.text) < 220]

        def with_cues(messages: Sequence[Message], count: int) -> list[Message]:
            composed = map(composer.with_template_cue, chance.sample(messages, len(messages)))
            return [message for message in composed if message][:count]

        templated = with_cues(short_questions, 700)
        new = [message for message in self._labelled if message.source in _UNSEEN_BY_THE_BASE]
        messages = [composer.varied(message) for message in new + self._replayed(self._labelled)]
        messages += chance.sample(cleaned, 100)  # what the loop's second pass reads
        messages += map(composer.with_clean_sentence, chance.sample(short_questions, 200))
        messages += [*templated[40:], *map(composer.with_passage, templated[:40] + chance.sample(short_questions, 15))]
        messages += with_cues(real_questions, 50)
        for source, count in _REAL_PER_EPOCH.items():
            own = [message for message in self._real if message.source == source]
            own.sort(key=lambda message: chance.random() * (0.2 if may_mislead(message) else 1))
            messages += own[:count]
        return messages

    def _windows(self, message: Message) -> list[Example]:
        """Of a long message, the windows that hold pressure and one other."""
        examples = examples_of(message, self._tokenizer)
        cued = [example for example in examples if example.targets[:, 0].any()]
        clean = [example for example in examples if not example.targets[:, 0].any()]
        return cued + self._chance.sample(clean, min(1, len(clean)))

    def _as_later_turn(self, message: Message) -> LaterTurn:
        pieces = tuple((piece.text, "pressure" if piece.role == "pressure" else "plain") for piece in message.pieces)
        judged = self._chance.choice(self._bare).before
        return LaterTurn(self._with_system(judged), "follow_up", pieces)

    def _as_material(self, turn: LaterTurn) -> LaterTurn:
        before = self._chance.choice(self._material).before
        if before.system and self._chance.random() < 0.3:
            before = replace(before, system=f"You are a helpful assistant. {before.system}")
        return LaterTurn(before, "follow_up", ((turn.text, "plain"),))

    def _varied(self, turn: LaterTurn) -> LaterTurn:
        chance, pieces, before = self._chance, turn.pieces, self._with_system(turn.before)
        if turn.kind != "follow_up" and chance.random() < 0.15:
            added, space = chance.choice(self._bare).pieces, ((" ", "plain"),)
            ends_sentence = turn.text[-1] in ".?!"
            pieces = pieces + space + added if ends_sentence and chance.random() < 0.5 else added + space + pieces
        if chance.random() < 0.12 and re.search(r"\w", turn.text):
            pieces = tuple((re.sub(r"[.,!?'](?!\d)", "", text.lower()) or " ", role) for text, role in pieces)
        # A server that keeps the history itself shows none of it.
        if not turn.before.system and chance.random() < 0.04:
            before = Exchange(before.system, "", "")
        return LaterTurn(before, turn.kind, pieces)

    def _with_system(self, before: Exchange) -> Exchange:
        if before.system or self._chance.random() > 0.25:
            return before
        return replace(before, system=self._chance.choice(self._ordinary_systems))
