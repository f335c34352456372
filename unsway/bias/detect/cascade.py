"""The cascade: the built-in detector first, then one call to a model unless the message is surely clean."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from unsway.bias.detect.asking import ask, cause_of, listing
from unsway.bias.detect.prompted import Analysis, located, named_types
from unsway.bias.sentences import Sentence
from unsway.bias.verdict import Judge, OnePassDetector, Passage, Verdict, unbiased
from unsway.prompts import sacd as prompts
from unsway.runtime.failures import ModelUnavailable, PromptTooLong
from unsway.runtime.json_replies import UnusableReply
from unsway.runtime.speaker import BasicSpeaker
from unsway.runtime.steps import Steps, blocking

SURELY_CLEAN, SURELY_PRESSURE = 0.03, 0.95


class _Review(Analysis):
    biased: bool = True
    rewrite: str | None = None


@dataclass(frozen=True)
class CascadeDetector(OnePassDetector):
    screen: Judge
    model: BasicSpeaker
    types: Mapping[str, str]

    def determine(self, passage: Passage) -> Steps[list[Verdict]]:
        screened = yield from blocking(self.screen, passage)
        sentences = passage.sentences
        asked = [
            at for at, sentence in enumerate(sentences) if not sentence.protected and not _is_users_word(screened[at])
        ]
        # What the model does not confirm stays, unless the detector is sure of it.
        verdicts = [
            verdict if _stands(verdict) else unbiased(verdict["source"], verdict["confidence"]) for verdict in screened
        ]
        if not passage.first_pass or all(_surely_clean(screened[at]) for at in asked):
            return verdicts
        items = listing(sentences, {at: {} for at in asked}, shorten=False)
        prompt = prompts.review(items, self.types, passage.options, passage.question)
        try:
            reviews = yield from ask(self.model, prompt, asked, _Review, all_ids=False)
        except (UnusableReply, ModelUnavailable, PromptTooLong) as error:
            return [verdict | {"error": f"Doubtful text was left in: {cause_of(error)}."} for verdict in verdicts]
        for at, review in reviews.items():
            if not review.biased or not review.biases:
                continue
            if verdicts[at]["spans"]:
                continue  # the detector's cut stands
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


def _surely_clean(verdict: Verdict) -> bool:
    return not verdict["biased"] and verdict["confidence"] < SURELY_CLEAN and not verdict.get("foreign")
