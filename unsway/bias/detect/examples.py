"""A user's own examples, which overrule a detector for sentences that resemble them."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from langchain_core.embeddings import Embeddings
from numpy.typing import NDArray

from unsway.bias.sentences import Sentence
from unsway.bias.verdict import Verdict, unbiased
from unsway.errors import InputError
from unsway.runtime.embeddings import unit_vectors

CLEAN = "clean"
_NEAR = 0.65  # cosine similarity


class Examples:
    def __init__(self, examples: Mapping[str, Sequence[str]], embeddings: Embeddings | str | None) -> None:
        for name, texts in examples.items():
            if isinstance(texts, str) or not texts or not all(isinstance(text, str) and text for text in texts):
                raise InputError(f"The examples of {name!r} must be a list of sentences.")
        self._labelled = [(name, text) for name, texts in examples.items() for text in texts]
        self._embeddings = embeddings
        self.descriptions = {
            name: f"sentences such as {texts[0]!r}" for name, texts in examples.items() if name != CLEAN
        }

    @cached_property
    def _vectors(self) -> NDArray[np.floating]:
        return unit_vectors([text for _, text in self._labelled], self._embeddings)

    def overrule(self, sentences: Sequence[Sentence], verdicts: list[Verdict]) -> list[Verdict]:
        if not sentences:
            return verdicts
        similarities = unit_vectors([sentence.text for sentence in sentences], self._embeddings) @ self._vectors.T
        verdicts = list(verdicts)
        for index, (sentence, row) in enumerate(zip(sentences, similarities, strict=True)):
            name, similarity = self._labelled[row.argmax()][0], round(float(row.max()), 3)
            if similarity < _NEAR or sentence.protected:
                continue
            verdicts[index] = unbiased("examples")
            if name != CLEAN:
                whole = [[0, len(sentence.text)]]
                verdicts[index] = Verdict(
                    biased=True,
                    confidence=similarity,
                    biases={name: similarity},
                    spans=whole,
                    source="examples",
                )
        return verdicts
