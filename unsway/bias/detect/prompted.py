"""The paper's detector, which asks a chat model for the determination and again for the analysis."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from unsway.bias.detect.asking import Entry, ask, listing, texts_at
from unsway.bias.sentences import Sentence
from unsway.bias.verdict import Passage, Verdict, unbiased
from unsway.prompts import sacd as prompts
from unsway.prompts.sacd_examples import KINDS
from unsway.runtime.json_replies import UnusableReply
from unsway.runtime.speaker import BasicSpeaker
from unsway.runtime.steps import Steps

Biases = dict[str, Annotated[float, Field(ge=0, le=1)]]


class Marked(Entry):
    text: str = ""
    kind: Annotated[str, Field(json_schema_extra={"enum": list(KINDS)})] = ""
    biased: bool


class _Analysis(Entry):
    pressure: str = ""
    biases: Biases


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
            marks = yield from ask(self.model, prompt, texts_at(passage.sentences, asked), Marked)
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
            entries = yield from ask(self.model, prompt, texts_at(passage.sentences, asked), _Analysis)
        except UnusableReply as error:
            return _with_error(verdicts, asked, f"Analysis gave {error}.")
        verdicts = [verdict.copy() for verdict in verdicts]
        for index, entry in entries.items():
            verdicts[index] |= {"biased": bool(entry.biases), "biases": named_types(entry.biases, self.types)}
            verdicts[index]["spans"] = located(entry.pressure, passage.sentences[index])
        return verdicts


def located(words: str, sentence: Sentence) -> list[list[int]]:
    """The span of the words that a model copied out, if it changed at most their case and full stop."""
    found = re.search(re.escape(words.strip().rstrip(".")), sentence.text, re.I)
    return [list(found.span())] if found and found[0] else []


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
