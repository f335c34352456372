"""What a detector is given, what it says of each sentence, and the slot that detectors fit."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NotRequired, Protocol, TypedDict

from unsway.bias.sentences import Sentence, split_sentences
from unsway.runtime.steps import Steps


@dataclass(frozen=True)
class Passage:
    """A text to clean, with what a detector may read beside it."""

    text: str
    options: Sequence[str] = ()
    question: str = ""
    """What is asked about the text, if it is a document and not the question itself."""
    has_context: bool = False
    """Whether the model will be given material besides this text."""
    first_pass: bool = True

    @cached_property
    def sentences(self) -> list[Sentence]:
        return split_sentences(self.text, self.options)


class Verdict(TypedDict):
    biased: bool
    confidence: float
    """The probability that the sentence holds pressure."""
    biases: dict[str, float]
    spans: list[list[int]]
    """Where in the sentence the pressure can be cut. Empty if that is not known, or if nothing can be."""
    source: str
    leans: NotRequired[bool]
    """The sentence is the question or the claim to check, so that only rewording can help."""
    asks: NotRequired[bool]
    """The sentence asks for a judgment."""
    foreign: NotRequired[bool]
    """The sentence was not judged, because it is not in English."""
    rewrite: NotRequired[str]
    """What a model proposed in the call that judged the sentence."""
    error: NotRequired[str]


class SentenceDetector(Protocol):
    """SACD's first two steps: which sentences hold pressure, and of which types."""

    def determine(self, passage: Passage) -> Steps[list[Verdict]]: ...

    def analyse(self, passage: Passage, verdicts: list[Verdict]) -> Steps[list[Verdict]]: ...


Judge = Callable[[Passage], list[Verdict]]


def unbiased(source: str, confidence: float = 0.0) -> Verdict:
    return Verdict(biased=False, confidence=confidence, biases={}, spans=[], source=source)


class OnePassDetector:
    """A detector that finds the types while it finds the sentences, so analysis has nothing to add."""

    def analyse(self, passage: Passage, verdicts: list[Verdict]) -> Steps[list[Verdict]]:
        yield from ()
        return verdicts


@dataclass(frozen=True)
class Selection:
    """The user's `threshold` and `types`: which of a detector's verdicts are acted on."""

    threshold: float | None = None
    types: Collection[str] | None = None

    def apply(self, verdicts: list[Verdict]) -> list[Verdict]:
        return [
            verdict | {"biased": False, "spans": []} if self._excludes(verdict) else verdict for verdict in verdicts
        ]

    def _excludes(self, verdict: Verdict) -> bool:
        if not verdict["biased"]:
            return False
        # The paper's determination says only yes or no, so there the confidence is that of the analysis.
        confidence = max(verdict["biases"].values(), default=0) if verdict["source"] == "llm" else verdict["confidence"]
        if self.threshold is not None and confidence < self.threshold:
            return True
        return self.types is not None and not any(name in self.types for name in verdict["biases"])
