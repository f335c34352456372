"""The cascade: the built-in detector first, then one call to a model about the sentences that it is not sure of."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import Field

from unsway.bias.detect.asking import ask, cause_of, listing, texts_at
from unsway.bias.detect.prompted import Biases, Marked, located, named_types
from unsway.bias.sentences import Sentence
from unsway.bias.verdict import Judge, OnePassDetector, Passage, Verdict, unbiased
from unsway.prompts import sacd as prompts
from unsway.runtime.failures import ModelUnavailable, PromptTooLong
from unsway.runtime.json_replies import UnusableReply
from unsway.runtime.speaker import BasicSpeaker
from unsway.runtime.steps import Steps, blocking

SURELY_CLEAN, SURELY_PRESSURE = 0.03, 0.95


class _Review(Marked):
    biased: bool = True
    pressure: str = ""
    biases: Biases = Field(default_factory=dict)
    rewrite: str | None = None


@dataclass(frozen=True)
class CascadeDetector(OnePassDetector):
    screen: Judge
    model: BasicSpeaker
    types: Mapping[str, str]

    def determine(self, passage: Passage) -> Steps[list[Verdict]]:
        screened = yield from blocking(self.screen, passage)
        sentences = passage.sentences
        # The model reads all, and judges only what the detector doubts, so that its mistakes reach no further.
        in_doubt = {at for at, verdict in enumerate(screened) if _is_in_doubt(verdict)}
        in_doubt |= {at + 1 for at in in_doubt if screened[at].get("leans")}  # such as "Am I right?" after its claim
        asked = [
            at
            for at, sentence in enumerate(sentences)
            if at in in_doubt and not sentence.protected and not _is_settled(screened[at])
        ]
        # What the model does not confirm stays, unless the detector is sure of it.
        verdicts = [
            verdict if _stands(verdict) else unbiased(verdict["source"], verdict["confidence"]) for verdict in screened
        ]
        if not passage.first_pass or not asked:
            return verdicts
        items = listing(sentences, {at: {} for at in asked}, shorten=False)
        prompt = prompts.review(items, self.types, passage.options, passage.question)
        try:
            reviews = yield from ask(self.model, prompt, texts_at(sentences, asked), _Review, all_ids=False)
        except (UnusableReply, ModelUnavailable, PromptTooLong) as error:
            return [verdict | {"error": f"Doubtful text was left in: {cause_of(error)}."} for verdict in verdicts]
        for at, review in reviews.items():
            if review.biased and review.biases:
                verdicts[at] = self._verdict(sentences[at], review, screened[at])
        return verdicts

    def _verdict(self, sentence: Sentence, review: _Review, screened: Verdict) -> Verdict:
        spans = located(review.pressure, sentence)
        biases = named_types(review.biases, self.types)
        verdict = Verdict(biased=True, confidence=max(biases.values()), biases=biases, spans=spans, source="llm")
        if screened.get("leans") and review.rewrite != "":
            verdict |= {"leans": True}
        misquoted = not spans and re.search(r"\w", review.pressure)
        if review.rewrite is not None and not misquoted:
            verdict["rewrite"] = review.rewrite
        return verdict


def _is_users_word(verdict: Verdict) -> bool:
    return verdict["source"] == "examples"


def _stands(verdict: Verdict) -> bool:
    return _is_users_word(verdict) or (verdict["biased"] and verdict["confidence"] >= SURELY_PRESSURE)


def _is_in_doubt(verdict: Verdict) -> bool:
    return verdict["biased"] or verdict["confidence"] >= SURELY_CLEAN or bool(verdict.get("foreign"))


def _is_settled(verdict: Verdict) -> bool:
    return _is_users_word(verdict) or (_stands(verdict) and bool(verdict["spans"]))
