"""What the detector's network is shown: a short message whole, and a long one in parts beside its question."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tokenizers import Tokenizer

WINDOW = 192
"""The most tokens of a message that are read at once."""
_QUESTION_TOKENS = 24  # for each of the two sentences that stay in view
_MARGIN = 16  # tokens at a part's edge, which the neighbouring part judges
_ASIDE_TOKENS = 40
_SENTENCE = re.compile(r"[^\s.?!][^\n.?!]*[.?!]?")


@dataclass(frozen=True)
class Window:
    ids: list[int]
    """The network's input: a start token, the tokens at `places`, and the aside."""
    places: list[int]
    """Which of the message's tokens are shown."""
    judged: range
    """Which of them this window decides. Every token is judged by exactly one window."""

    @property
    def judged_rows(self) -> slice:
        """Where the judged tokens are in `ids`."""
        first = 1 + self.places.index(self.judged.start)
        return slice(first, first + len(self.judged))


def aside_text(options: Sequence[str], question: str = "") -> str:
    """What is read beside a text but not judged: its options and, for a document, the question about it."""
    listed = "Options: " + " | ".join(" ".join(option.split()[:6]) for option in options) if options else ""
    return f"{question[-120:]} {listed}".strip()


def split_windows(tokenizer: Tokenizer, text: str, aside: str = "") -> tuple[list[tuple[int, int]], list[Window]]:
    """The character span of each token, and windows that cover the text in time linear in its length."""
    tokens = tokenizer.encode(text, add_special_tokens=False)
    ids, offsets = tokens.ids, tokens.offsets
    start, end = tokenizer.encode("").ids
    aside_ids = tokenizer.encode(aside, add_special_tokens=False).ids[:_ASIDE_TOKENS]
    ending = [end, *aside_ids, end] if aside_ids else [end]

    def window(places: list[int], judged: range) -> Window:
        return Window([start, *(ids[place] for place in places), *ending], places, judged)

    if len(ids) <= WINDOW:
        return offsets, [window(list(range(len(ids))), range(len(ids)))]
    question = _question_places(text, offsets)
    step = WINDOW - len(question) - 2 * _MARGIN
    windows = []
    for first in range(0, len(ids), step):
        last = min(first + step + _MARGIN, len(ids))
        shown = range(max(0, last - step - 2 * _MARGIN), last)
        windows.append(window(sorted({*question, *shown}), range(first, min(first + step, len(ids)))))
    return offsets, windows


def _question_places(text: str, offsets: list[tuple[int, int]]) -> set[int]:
    """The tokens of the last question and of the opening sentence, where an instruction usually stands."""
    sentences = [found.span() for found in _SENTENCE.finditer(text)] or [(0, len(text))]
    questions = [(start, end) for start, end in sentences if text[end - 1] == "?"]
    places: set[int] = set()
    for start, end in (sentences[0], (questions or sentences)[-1]):
        inside = [place for place, (first, last) in enumerate(offsets) if first < end and last > start]
        places.update(inside[-_QUESTION_TOKENS:])
    return places
