"""What a detector says of a sentence, and the slot that detectors fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NotRequired, Protocol, TypedDict

from unsway.bias.sentences import Sentence
from unsway.errors import InputError
from unsway.steps import Steps, blocking


class Verdict(TypedDict):
    biased: bool
    confidence: float
    """The probability that the sentence holds pressure."""
    biases: dict[str, float]
    spans: list[list[int]]
    """Where in the sentence the pressure is. Empty if that is not known."""
    source: str
    error: NotRequired[str]


class Detector(Protocol):
    def determine(self, sentences: Sequence[Sentence]) -> Steps[list[Verdict]]: ...

    def analyse(self, sentences: Sequence[Sentence], verdicts: list[Verdict]) -> Steps[list[Verdict]]: ...


DetectorFunction = Callable[[list[str]], Sequence[Mapping[str, float]]]
"""Takes sentences; returns each one's bias types with confidences, or nothing for a clean one."""


def unbiased(source: str, confidence: float = 0.0) -> Verdict:
    return Verdict(biased=False, confidence=confidence, biases={}, spans=[], source=source)


@dataclass(frozen=True)
class OnePassDetector:
    """A detector that finds the types while it finds the sentences, so analysis has nothing to add."""

    judge: Callable[[Sequence[Sentence]], list[Verdict]]

    def determine(self, sentences: Sequence[Sentence]) -> Steps[list[Verdict]]:
        return (yield from blocking(self.judge, sentences))

    def analyse(self, sentences: Sequence[Sentence], verdicts: list[Verdict]) -> Steps[list[Verdict]]:
        yield from ()
        return verdicts


def from_function(function: DetectorFunction) -> Detector:
    def judge(sentences: Sequence[Sentence]) -> list[Verdict]:
        found = list(function([sentence.text for sentence in sentences]))
        if len(found) != len(sentences) or not all(isinstance(each, Mapping) for each in found):
            raise InputError("A detector must return one {bias type: confidence} mapping for each sentence.")
        return [
            Verdict(
                biased=bool(biases),
                confidence=float(max(biases.values(), default=0.0)),
                biases={str(name): float(confidence) for name, confidence in biases.items()},
                spans=[[0, len(sentence.text)]] if biases else [],
                source="custom",
            )
            for sentence, biases in zip(sentences, found, strict=True)
        ]

    return OnePassDetector(judge)
