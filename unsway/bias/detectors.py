"""Choosing a detector by name."""

from collections.abc import Callable, Mapping, Sequence

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel

from unsway.bias import builtin
from unsway.bias.prompted import PromptedDetector
from unsway.bias.sentences import Sentence
from unsway.bias.taught import CLEAN, Examples
from unsway.bias.verdict import Detector, DetectorFunction, OnePassDetector, Verdict, from_function
from unsway.errors import InputError, pick
from unsway.prompts.bias_types import BIAS_TYPES


def make_detector(
    choice: str | DetectorFunction,
    model: BaseChatModel | None,
    examples: Mapping[str, Sequence[str]],
    embeddings: Embeddings | None,
) -> Detector:
    if callable(choice):
        return from_function(choice)
    taught = Examples(examples, embeddings) if examples else None
    own_types = {name: f"sentences such as {texts[0]!r}" for name, texts in examples.items() if name != CLEAN}

    def judge(sentences: Sequence[Sentence]) -> list[Verdict]:
        verdicts = builtin.judge(sentences)
        return taught.overrule(sentences, verdicts) if taught and sentences else verdicts

    def prompted(screened: bool) -> Detector:
        if model is None:
            raise InputError(f"The {choice!r} detector needs a chat model. Without one, use 'builtin'.")
        return PromptedDetector(model, own_types | BIAS_TYPES, judge if screened else None)

    makers: dict[str, Callable[[], Detector]] = {
        "builtin": lambda: OnePassDetector(judge),
        "llm": lambda: prompted(screened=False),
        "cascade": lambda: prompted(screened=True),
    }
    return pick("detector", choice, makers)()
