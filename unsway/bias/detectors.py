"""Choosing a detector by name, and checking the settings that go with it."""

from collections.abc import Callable, Collection, Mapping, Sequence

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel

from unsway.bias import builtin
from unsway.bias.cascade import CascadeDetector
from unsway.bias.examples import CLEAN, Examples
from unsway.bias.prompted import PromptedDetector
from unsway.bias.verdict import Detector, DetectorFunction, OnePassDetector, Passage, Selection, Verdict, from_function
from unsway.errors import InputError, pick
from unsway.prompts.bias_types import BIAS_TYPES


def make_detector(
    choice: str | DetectorFunction,
    model: BaseChatModel | None,
    examples: Mapping[str, Sequence[str]],
    embeddings: Embeddings | None,
    threshold: float | None,
) -> Detector:
    if callable(choice):
        return OnePassDetector(from_function(choice))
    taught = Examples(examples, embeddings) if examples else None
    types = {name: f"sentences such as {texts[0]!r}" for name, texts in examples.items() if name != CLEAN} | BIAS_TYPES

    def judge(passage: Passage) -> list[Verdict]:
        verdicts = builtin.judge(passage, builtin.THRESHOLD if threshold is None else threshold)
        return taught.overrule(passage.sentences, verdicts) if taught and verdicts else verdicts

    def chat_model() -> BaseChatModel:
        if model is None:
            raise InputError(f"The {choice!r} detector needs a chat model. Without one, use 'builtin'.")
        return model

    makers: dict[str, Callable[[], Detector]] = {
        "builtin": lambda: OnePassDetector(judge),
        "llm": lambda: PromptedDetector(chat_model(), types),
        "cascade": lambda: CascadeDetector(judge, chat_model(), types),
    }
    return pick("detector", choice, makers)()


def make_selection(threshold: object, types: object, known_types: Collection[str] | None) -> Selection:
    """`known_types` is None for a user's detector, which may give any name."""
    if threshold is not None and (
        isinstance(threshold, bool) or not isinstance(threshold, int | float) or not 0 < threshold <= 1
    ):
        raise InputError(f"threshold must be a number above 0 and at most 1, not {threshold!r}.")
    if types is None:
        return Selection(threshold)
    if isinstance(types, str) or not isinstance(types, Collection) or not types:
        raise InputError(f"types must be a list of one or more bias types, such as ['bandwagon'], not {types!r}.")
    by_spelling = {_spelling(name): name for name in (map(str, types) if known_types is None else known_types)}
    for name in types:
        if not isinstance(name, str) or _spelling(name) not in by_spelling:
            raise InputError(f"Unknown bias type {name!r}. Choose from: {', '.join(by_spelling.values())}.")
    return Selection(threshold, {by_spelling[_spelling(name)] for name in types})


def _spelling(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").split())
