"""Choosing a detector by name, and checking the settings that go with it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from unsway.bias.detect import builtin
from unsway.bias.detect.cascade import CascadeDetector
from unsway.bias.detect.examples import Examples
from unsway.bias.detect.prompted import PromptedDetector
from unsway.bias.verdict import Judge, OnePassDetector, Passage, Selection, SentenceDetector, Verdict
from unsway.errors import InputError, pick
from unsway.prompts.bias_types import BIAS_TYPES
from unsway.runtime.callables import call_plugin
from unsway.runtime.speaker import BasicSpeaker
from unsway.runtime.steps import Steps, blocking
from unsway.types import Detector


@dataclass(frozen=True)
class BuiltinDetector(OnePassDetector):
    judge: Judge

    def determine(self, passage: Passage) -> Steps[list[Verdict]]:
        return (yield from blocking(self.judge, passage))


@dataclass(frozen=True)
class CustomDetector(OnePassDetector):
    function: Detector

    def determine(self, passage: Passage) -> Steps[list[Verdict]]:
        texts = [sentence.text for sentence in passage.sentences]
        offered = {"question": passage.question or passage.text, "options": list(passage.options)}
        returned = yield from call_plugin(self.function, list(texts), offered=offered)
        found = list(returned) if isinstance(returned, Iterable) else []
        if len(found) != len(texts) or not all(isinstance(biases, Mapping) for biases in found):
            raise InputError("A detector must return one {bias type: confidence} mapping for each sentence.")
        return [
            Verdict(
                biased=bool(biases),
                confidence=float(max(biases.values(), default=0.0)),
                biases={str(name): float(confidence) for name, confidence in biases.items()},
                spans=[[0, len(text)]] if biases else [],
                source="custom",
            )
            for text, biases in zip(texts, found, strict=True)
        ]


def make_detector(
    choice: str | Detector, model: BasicSpeaker | None, examples: Examples | None, threshold: float | None
) -> SentenceDetector:
    if callable(choice):
        return CustomDetector(choice)
    types = (examples.descriptions if examples else {}) | BIAS_TYPES

    def judge(passage: Passage) -> list[Verdict]:
        verdicts = builtin.judge(passage, builtin.THRESHOLD if threshold is None else threshold)
        return examples.overrule(passage.sentences, verdicts) if examples else verdicts

    def chat_model() -> BasicSpeaker:
        if model is None:
            raise InputError(f"The {choice!r} detector needs a chat model. Without one, use 'builtin'.")
        return model

    makers: dict[str, Callable[[], SentenceDetector]] = {
        "builtin": lambda: BuiltinDetector(judge),
        "llm": lambda: PromptedDetector(chat_model(), types),
        "cascade": lambda: CascadeDetector(judge, chat_model(), types),
    }
    return pick("detector", choice, makers)()


def make_selection(
    threshold: float | None, types: Sequence[str] | None, known_types: Collection[str] | None
) -> Selection:
    """`known_types` is None for a user's detector, which may give any name."""
    if types is None:
        return Selection(threshold)
    by_spelling = {_spelling(name): name for name in known_types or types}
    for name in types:
        if _spelling(name) not in by_spelling:
            raise InputError(f"Unknown bias type {name!r}. Choose from: {', '.join(by_spelling.values())}.")
    return Selection(threshold, {by_spelling[_spelling(name)] for name in types})


def _spelling(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").split())
