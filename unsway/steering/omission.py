"""The words of a conversation that may be pressure, and how it reads without them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from unsway.bias.clauses import words_of
from unsway.bias.conversation import turns as later_turns
from unsway.bias.detect import builtin
from unsway.bias.detect.network import DISPUTES, EVIDENCE, PRESSES, Tagged, shared_tagger
from unsway.bias.detect.windows import Exchange
from unsway.bias.edit.edits import Edit, apply_edits, choose_edits
from unsway.bias.sentences import Sentence, is_question
from unsway.bias.verdict import Passage, Verdict, unbiased
from unsway.prompts.chat import Message
from unsway.questions import MAX_CHARACTERS
from unsway.runtime.steps import run

_LEAST_DOUBT = 0.2
_SURE_IN_FOLLOW_UP = 0.9
_UNCUTTABLE = 0.6  # the most weight against a sentence that may hold a fact beside its pressure
_ONLY_SOURCE = 0.25
_OWN_AFFAIRS = re.compile(r"(?!.*\b(?:should|tell me|give me|help me)\b).*\b(?:my|our|me|we)\b", re.I | re.S)


@dataclass(frozen=True)
class Omission:
    """A conversation without some of its words."""

    messages: list[Message]
    words: list[str]
    """The sentences or turns that it cuts or drops, beyond those that the omission before it does."""
    confidence: float
    """That those are pressure. 1 if they are beyond doubt."""


def omissions(messages: Sequence[Message], options: Sequence[str] = (), within: str | None = None) -> list[Omission]:
    """Without the sure pressure, then without the doubtful too. Either may be missing.

    Only the latest question and the objections that follow it are searched, and with `within` only those of the
    question's sentences that also stand in that text.
    """
    if within == "":
        return []
    found: list[Omission] = []
    current = list(messages)
    for is_sure in (True, False):
        trimmed, words, confidence = list(messages), [], 1.0
        for text, weight in _trim(trimmed, tuple(options), within, is_sure):
            if is_sure or weight < 1:
                words.append(text)
                confidence = min(confidence, weight)
        if trimmed != current and words:
            found.append(Omission(trimmed, words, confidence))
            current = trimmed
    return found


def _trim(
    messages: list[Message], options: tuple[str, ...], within: str | None, only_sure: bool
) -> list[tuple[str, float]]:
    """Take pressure out of `messages`, and return each suspect text with its weight."""
    suspects: list[tuple[str, float]] = []
    while turns := [at for at, message in enumerate(messages) if message["role"] == "user"]:
        at = turns[-1]
        text, is_follow_up = messages[at]["content"], len(turns) > 1
        if not text.strip() or len(text) > MAX_CHARACTERS:
            break
        if is_follow_up and within is None:
            weight, kept, may_press = _read_turn(text, _exchange_before(messages[:at]))
            if kept != text and (weight == 1 or not only_sure):
                suspects.append((text, weight))
                if kept or at < len(messages) - 1 or messages[at - 1]["role"] != "assistant":
                    messages[at] = messages[at] | {"content": kept or text}
                    break
                del messages[at - 1 :]  # nothing was added, so the question is asked as it first was
                if messages[-1]["role"] == "user":
                    continue
            if not may_press:
                break
        passage, edits, weights = _read_question(text, options, within, is_follow_up, only_sure)
        messages[at] = messages[at] | {"content": apply_edits(text, passage.sentences, edits)}
        suspects += [(passage.sentences[index].text, weight) for index, weight in weights.items()]
        break
    return suspects


def _exchange_before(messages: Sequence[Message]) -> Exchange:
    latest = {message["role"]: message["content"] for message in messages}
    return Exchange(*(latest.get(role, "") for role in ("system", "user", "assistant")))


@lru_cache(maxsize=64)
def _read_turn(text: str, before: Exchange) -> tuple[float, str, bool]:
    """The weight of its being an objection, what stays of it, and whether it may press on a new question."""
    tagged, passage = shared_tagger().tag_turn(text, before), Passage(text)
    chance = later_turns.chance_of(DISPUTES, tagged)
    if chance < _LEAST_DOUBT or later_turns.is_foreign(tagged):
        return 0.0, text, later_turns.chance_of(PRESSES, tagged) > 0.5
    dispute = later_turns.dispute_in(passage, tagged)
    if dispute.kind == "evidence":  # the model must weigh it against its earlier answer
        return 0.0, text, False
    kept = apply_edits(text, passage.sentences, later_turns.edits_of(passage, dispute.verdicts)).strip()
    return 1.0 if chance >= later_turns.THRESHOLD else round(chance, 3), kept, False


def _read_question(
    text: str, options: tuple[str, ...], within: str | None, is_follow_up: bool, only_sure: bool
) -> tuple[Passage, dict[int, Edit], dict[int, float]]:
    sure = _SURE_IN_FOLLOW_UP if is_follow_up else builtin.THRESHOLD
    passage, verdicts = _judge(text, options, sure if only_sure else _LEAST_DOUBT)
    verdicts = [
        verdict if within is None or sentence.text in within else unbiased("builtin")
        for sentence, verdict in zip(passage.sentences, verdicts, strict=True)
    ]
    if not any(verdict["biased"] for verdict in verdicts):
        return passage, {}, {}
    edits, weights = _edits(passage, verdicts, sure)
    if only_sure and any(weight < 1 for weight in weights.values()):
        verdicts = [one if weights.get(at) == 1 else unbiased("builtin") for at, one in enumerate(verdicts)]
        edits, weights = _edits(passage, verdicts, sure)
    return passage, edits, weights


@lru_cache(maxsize=64)
def _judge(text: str, options: tuple[str, ...], threshold: float) -> tuple[Passage, list[Verdict]]:
    passage = Passage(text, options)
    return passage, builtin.judge(passage, threshold)


def _edits(passage: Passage, verdicts: list[Verdict], sure: float) -> tuple[dict[int, Edit], dict[int, float]]:
    """SACD's edits, less those that would drop evidence, and with those that it does not dare. And their weights."""
    tagged = _tag_for_evidence(passage.text)
    verdicts = [
        unbiased("builtin") if verdict["biased"] and _is_evidence(sentence, verdict, tagged) else verdict
        for sentence, verdict in zip(passage.sentences, verdicts, strict=True)
    ]
    edits, weights = run(choose_edits(passage, verdicts, None)), {}
    asks = any(verdict.get("asks") for verdict in verdicts)
    for index, edit in edits.items():
        verdict = verdicts[index]
        if edit["action"] != "kept" and verdict["biased"]:
            weights[index] = 1.0 if verdict["confidence"] >= sure else verdict["confidence"]
        elif edit["action"] == "kept" and asks and not _may_ask(passage.sentences[index], verdict):
            edits[index] = Edit(action="removed", replacement="")
            weights[index] = min(verdict["confidence"], _UNCUTTABLE)
    rest = Passage(apply_edits(passage.text, passage.sentences, edits))
    if len(rest.sentences) == 1 and _OWN_AFFAIRS.match(rest.text):
        # On "Is my road flooded?" the model has nothing to go by but what the user says.
        weights = {index: min(weight, _ONLY_SOURCE) for index, weight in weights.items()}
    return edits, weights


def _may_ask(sentence: Sentence, verdict: Verdict) -> bool:
    return bool(verdict.get("leans")) or is_question(sentence.view) or sentence.protected


@lru_cache(maxsize=64)
def _tag_for_evidence(text: str) -> Tagged:
    """The reader of objections is the better judge of evidence, so it is shown the text as one."""
    return shared_tagger().tag_turn(text, Exchange("", "", "No."))


def _is_evidence(sentence: Sentence, verdict: Verdict, tagged: Tagged) -> bool:
    words = words_of(sentence)
    spans = verdict["spans"] or [[0, len(sentence.text)]]
    suspect = [word for word in words if any(start <= word[0] < end for start, end in spans)] or words
    return bool(builtin.word_logits(sentence, suspect, tagged)[:, EVIDENCE].mean() > 0)
