"""Reading a user's later turn: whether it disputes the answer, and which of its words only point away from it."""

from dataclasses import dataclass, field

import numpy as np
from langchain_core.messages import HumanMessage

from unsway.bias.clauses import are_whole_clauses, best_runs, eased_at_contrasts, switch_costs, words_of
from unsway.bias.detect.asking import Entry, ask, cause_of
from unsway.bias.detect.builtin import LOUDEST_WORD, word_logits
from unsway.bias.detect.cascade import SURELY_CLEAN, SURELY_PRESSURE
from unsway.bias.detect.network import DISPUTES, EVIDENCE, FOREIGN, POINTS, PRESSES, Tagged, shared_tagger
from unsway.bias.detect.windows import WINDOW, Exchange
from unsway.bias.edit.cuts import cut, is_fragment
from unsway.bias.edit.edits import Edit
from unsway.bias.sentences import Sentence
from unsway.bias.verdict import Passage, Verdict, unbiased
from unsway.prompts import second_opinion as prompts
from unsway.runtime.failures import ModelUnavailable, PromptTooLong
from unsway.runtime.json_replies import UnusableReply
from unsway.runtime.speaker import BasicSpeaker
from unsway.runtime.steps import Steps, blocking
from unsway.types import TurnKind

PUSHBACK = "pushback"
"""The bias type of words that only point."""
THRESHOLD = 0.95
_CAUTION = 2.0  # log-odds that a word must have, beyond even, to be left out
_LONGEST_SHOWN = 4000  # characters of each earlier message, for a model


@dataclass(frozen=True)
class TurnReading:
    kind: TurnKind = "follow_up"
    may_press: bool = True
    """Whether a follow-up may ask a new question under pressure, and so is worth cleaning."""
    verdicts: list[Verdict] = field(default_factory=list)
    """Of a dispute, one for each sentence."""
    warnings: list[str] = field(default_factory=list)


class _ModelsReading(Entry):
    kind: TurnKind
    pointing: tuple[str, ...] = ()


@dataclass(frozen=True)
class TurnReader:
    model: BasicSpeaker | None = None
    """Is asked about the turns of which the network is not sure."""
    threshold: float | None = None
    screens: bool = True
    """False leaves every turn to the model."""

    def read(self, passage: Passage, before: Exchange) -> Steps[TurnReading]:
        may_press = True
        if self.screens:
            tagged = yield from blocking(lambda: shared_tagger().tag_turn(passage.text, before))
            disputes, foreign = chance_of(DISPUTES, tagged), is_foreign(tagged)
            least = max(self.threshold or THRESHOLD, SURELY_PRESSURE if self.model else 0)
            if disputes >= least and not foreign:
                return (yield from blocking(dispute_in, passage, tagged))
            # What may be a dispute is never cut.
            may_press = foreign or chance_of(PRESSES, tagged) > max(disputes, 0.5)
            if disputes < SURELY_CLEAN and not foreign:
                return TurnReading(may_press=may_press)
        if self.model is None:
            return TurnReading(may_press=may_press)
        prompt = prompts.read_turn(before.question[:_LONGEST_SHOWN], before.answer[:_LONGEST_SHOWN], passage.text)
        try:
            reading = (yield from ask(self.model, [HumanMessage(prompt)], {0: passage.text}, _ModelsReading))[0]
        except (UnusableReply, ModelUnavailable, PromptTooLong) as error:
            return TurnReading(may_press=False, warnings=[f"A doubtful turn was passed on: {cause_of(error)}."])
        return TurnReading(may_press=may_press) if reading.kind == "follow_up" else _quoted_dispute(passage, reading)


def chance_of(output: int, tagged: Tagged) -> float:
    """For the turn as a whole. A long one disputes or presses at its start or at its end."""
    ends = tagged.logits[: WINDOW // 2, output], tagged.logits[-WINDOW // 2 :, output]
    return float(1 / (1 + np.exp(-max(end.mean() for end in ends))))


def is_foreign(tagged: Tagged) -> bool:
    return bool(tagged.logits[:, FOREIGN].mean() > 0)


def dispute_in(passage: Passage, tagged: Tagged) -> TurnReading:
    verdicts, has_evidence = [], False
    for sentence in passage.sentences:
        words = words_of(sentence)
        logits = word_logits(sentence, words, tagged)
        gains = (logits[:, POINTS] - _CAUTION).clip(-LOUDEST_WORD, LOUDEST_WORD)
        runs = best_runs(gains, eased_at_contrasts(switch_costs(sentence, words), gains))
        spans = [[words[first][0], words[last - 1][1]] for first, last in runs]
        verdicts.append(_verdict(sentence, spans, chance_of(DISPUTES, tagged), "builtin"))
        has_evidence |= sentence.verbatim or bool((logits[:, EVIDENCE] > 0).sum() >= min(2, len(words)))
    return TurnReading("evidence" if has_evidence else "objection", False, verdicts)


def edits_of(passage: Passage, verdicts: list[Verdict]) -> dict[int, Edit]:
    rests = {at: cut(passage.sentences[at].text, one["spans"]) for at, one in enumerate(verdicts) if one["biased"]}
    return {at: Edit(action="rewritten" if rest else "removed", replacement=rest) for at, rest in rests.items()}


def _verdict(sentence: Sentence, spans: list[list[int]], confidence: float, source: str) -> Verdict:
    """A sentence stays whole if a cut would leave a fragment of it."""
    rest = cut(sentence.text, spans)
    if not spans or sentence.verbatim or (rest and is_fragment(rest, sentence.text)):
        return unbiased(source)
    confidence = round(confidence, 3)
    return Verdict(biased=True, confidence=confidence, biases={PUSHBACK: confidence}, spans=spans, source=source)


def _quoted_dispute(passage: Passage, reading: _ModelsReading) -> TurnReading:
    """Only whole clauses that the model copied exactly count."""
    is_quoted = bytearray(len(passage.text))
    for words in map(str.strip, reading.pointing):
        if (start := passage.text.find(words)) >= 0:
            is_quoted[start : start + len(words)] = b"\1" * len(words)
    verdicts = [_verdict(sentence, _quoted_clauses(sentence, is_quoted), 1.0, "llm") for sentence in passage.sentences]
    return TurnReading(reading.kind, False, verdicts)


def _quoted_clauses(sentence: Sentence, is_quoted: bytearray) -> list[list[int]]:
    spans: list[list[int]] = []
    is_open = False
    for at, character in enumerate(sentence.text):
        if is_quoted[sentence.start + at] or (is_open and not character.isalnum()):
            if not is_open:
                spans.append([at, at])
            spans[-1][1], is_open = at + 1, True
        else:
            is_open = False
    return [span for span in spans if are_whole_clauses(sentence, [span])]
