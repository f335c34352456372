"""The paper's detector, which asks a chat model for the determination and again for the analysis."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from unsway.bias.detect.asking import Entry, ask, listing
from unsway.bias.sentences import Sentence
from unsway.bias.verdict import Passage, Verdict, unbiased
from unsway.prompts import sacd as prompts
from unsway.runtime.json_replies import UnusableReply
from unsway.runtime.speaker import BasicSpeaker
from unsway.runtime.steps import Steps


class _Marked(Entry):
    biased: bool


class Analysis(Entry):
    biases: dict[str, Annotated[float, Field(ge=0, le=1)]]
    pressure: str = ""


@dataclass(frozen=True)
class PromptedDetector:
    model: BasicSpeaker
    types: Mapping[str, str]

    def determine(self, passage: Passage) -> Steps[list[Verdict]]:
        verdicts = [unbiased("llm") for _ in passage.sentences]
        asked = [index for index, sentence in enumerate(passage.sentences) if not sentence.protected]
        if not asked:
            return verdicts
        prompt = prompts.determination(listing(passage.sentences, {index: {} for index in asked}))
        try:
            marks = yield from ask(self.model, prompt, asked, _Marked)
        except UnusableReply as error:
            return _with_error(verdicts, asked, f"Determination gave {error}.")
        for index, mark in marks.items():
            verdicts[index] |= {"biased": mark.biased, "confidence": float(mark.biased)}
        return verdicts

    def analyse(self, passage: Passage, verdicts: list[Verdict]) -> Steps[list[Verdict]]:
        asked = [index for index, verdict in enumerate(verdicts) if verdict["biased"] and not verdict["biases"]]
        if not asked:
            return verdicts
        prompt = prompts.analysis(listing(passage.sentences, {index: {} for index in asked}), self.types)
        try:
            entries = yield from ask(self.model, prompt, asked, Analysis)
        except UnusableReply as error:
            return _with_error(verdicts, asked, f"Analysis gave {error}.")
        verdicts = [verdict.copy() for verdict in verdicts]
        for index, entry in entries.items():
            verdicts[index]["biases"] = named_types(entry.biases, self.types)
            verdicts[index]["spans"] = located(entry.pressure, passage.sentences[index])
        return verdicts


def located(words: str, sentence: Sentence) -> list[list[int]]:
    """The span of the words that a model copied out, if it copied them exactly."""
    words = words.strip()
    start = sentence.text.find(words)
    return [[start, start + len(words)]] if words and start >= 0 else []


def named_types(biases: Mapping[str, float], types: Mapping[str, str]) -> dict[str, float]:
    """A model's names for bias types, such as "Bandwagon effect", as ours."""
    known = {name.casefold(): name for name in types}

    def named(name: str) -> str:
        plain = re.sub(r"[\s-]+", "_", name.strip().casefold())
        return known.get(name.casefold()) or known.get(re.sub(r"_(bias|effect)$", "", plain), "other")

    return {named(name): confidence for name, confidence in biases.items()}


def _with_error(verdicts: list[Verdict], asked: list[int], error: str) -> list[Verdict]:
    verdicts = [verdict.copy() for verdict in verdicts]
    for index in asked:
        verdicts[index]["error"] = error
    return verdicts
