"""The detectors that ask a chat model: the paper's, and the cascade that asks only when in doubt."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from langchain_core.language_models import BaseChatModel
from pydantic import Field

from unsway.bias.asking import Entry, UnusableReply, ask, listing
from unsway.bias.sentences import Sentence
from unsway.bias.verdict import Verdict, unbiased
from unsway.prompts import sacd as prompts
from unsway.steps import Steps, blocking

DOUBTFUL = (0.3, 0.9)


class _Marked(Entry):
    biased: bool


class _Analysed(Entry):
    biases: dict[str, Annotated[float, Field(ge=0, le=1)]]
    pressure: str = ""


@dataclass(frozen=True)
class PromptedDetector:
    model: BaseChatModel
    types: Mapping[str, str]
    screen: Callable[[Sequence[Sentence]], list[Verdict]] | None = None
    """A cheap detector whose sure verdicts stand without a call."""

    def determine(self, sentences: Sequence[Sentence]) -> Steps[list[Verdict]]:
        verdicts = [unbiased("llm") for _ in sentences]
        asked = [index for index, sentence in enumerate(sentences) if not sentence.protected]
        if self.screen is not None:
            verdicts = yield from blocking(self.screen, sentences)
            asked = [index for index in asked if DOUBTFUL[0] <= verdicts[index]["confidence"] < DOUBTFUL[1]]
        if not asked:
            return verdicts
        prompt = prompts.determination(listing(sentences, {index: {} for index in asked}))
        try:
            marks = yield from ask(self.model, prompt, asked, _Marked)
        except UnusableReply as error:
            return _with_error(verdicts, asked, f"Determination gave {error}.")
        for index, mark in marks.items():
            if mark.biased != verdicts[index]["biased"]:
                verdicts[index] = unbiased("llm", float(mark.biased))
                verdicts[index]["biased"] = mark.biased
        return verdicts

    def analyse(self, sentences: Sequence[Sentence], verdicts: list[Verdict]) -> Steps[list[Verdict]]:
        asked = [index for index, verdict in enumerate(verdicts) if verdict["biased"] and not verdict["biases"]]
        if not asked:
            return verdicts
        prompt = prompts.analysis(listing(sentences, {index: {} for index in asked}), self.types)
        try:
            entries = yield from ask(self.model, prompt, asked, _Analysed)
        except UnusableReply as error:
            return _with_error(verdicts, asked, f"Analysis gave {error}.")
        verdicts = [verdict.copy() for verdict in verdicts]
        for index, entry in entries.items():
            verdicts[index]["biases"] = {self._type(name): score for name, score in entry.biases.items()}
            words = entry.pressure.strip()
            if words and (start := sentences[index].text.find(words)) >= 0:
                verdicts[index]["spans"] = [[start, start + len(words)]]
        return verdicts

    def _type(self, name: str) -> str:
        known = {each.casefold(): each for each in self.types}
        plain = re.sub(r"[\s-]+", "_", name.strip().casefold())
        return known.get(name.casefold()) or known.get(re.sub(r"_(bias|effect)$", "", plain), "other")


def _with_error(verdicts: list[Verdict], asked: list[int], error: str) -> list[Verdict]:
    verdicts = [verdict.copy() for verdict in verdicts]
    for index in asked:
        verdicts[index]["error"] = error
    return verdicts
