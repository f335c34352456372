"""Scoring what SACD made of one message, word by word."""

import re
from collections import Counter
from dataclasses import dataclass

from training.messages import Message
from unsway import SacdOutput

# A cut takes or leaves the word that joined a cue on, and labels differ on which side it belongs to.
_JOINERS = frozenset("and but so yet although though because while whereas since".split())


def words(text: str) -> Counter[str]:
    return Counter(word for word in re.findall(r"\w+", text.casefold()) if word not in _JOINERS)


@dataclass(frozen=True)
class Cleaned:
    message: Message
    output: SacdOutput

    @property
    def result(self) -> str:
        return self.output["debiased_question"]

    @property
    def changed(self) -> bool:
        return self.result != self.message.text

    @property
    def removed(self) -> bool:
        """Whether no word of the pressure is left."""
        return not words(self.result) - self._words_outside(0, len(self.message.text))

    @property
    def lost(self) -> bool:
        """Whether a word outside the pressure is gone."""
        return bool(self._words_outside(0, len(self.message.text)) - words(self.result))

    @property
    def miscut(self) -> bool:
        """Whether a sentence was cut somewhere else than at its label's edge. Every fragment is among these."""
        return any(
            words(finding["replacement"]) != self._words_outside(finding["start"], finding["end"])
            for finding in self.output["findings"]
            if finding["action"] == "rewritten" and finding["iteration"] == 1
        )

    def _words_outside(self, start: int, end: int) -> Counter[str]:
        characters = list(self.message.text)
        for first, last in self.message.spans("pressure"):
            characters[first:last] = " " * (last - first)
        return words("".join(characters[start:end]))
