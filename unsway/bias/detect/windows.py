"""What the detector's network is shown: a short message whole, and a long one in parts beside its question."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tokenizers import Tokenizer

from unsway.bias.sentences import LINE_GAP, Span
from unsway.questions import whole_characters

WINDOW = 192
"""The most tokens of a message that are read at once."""
_QUESTION_TOKENS = 24  # for each of the two sentences that stay in view
_MARGIN = 16  # tokens at a part's edge, which the neighbouring part judges
_ASIDE_TOKENS = 40
_EXCERPTS = {"System": (20, 0), "User": (10, 12), "Assistant": (22, 16)}  # tokens from the start, and from the end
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


@dataclass(frozen=True)
class Exchange:
    """What came before a user's later turn. Any part may be empty."""

    system: str
    question: str
    answer: str


def options_aside(tokenizer: Tokenizer, options: Sequence[str], question: str = "") -> list[int]:
    """What is read beside a text but not judged: its options and, for a document, the question about it."""
    listed = "Options: " + " | ".join(" ".join(option.split()[:6]) for option in options) if options else ""
    return _ids(tokenizer, f"{question[-120:]} {listed}")[:_ASIDE_TOKENS]


def exchange_aside(tokenizer: Tokenizer, exchange: Exchange) -> list[int]:
    """What is read beside a later turn. An answer's opening holds its verdict, and its ending what it asks."""
    aside: list[int] = []
    for (role, (first, last)), text in zip(_EXCERPTS.items(), vars(exchange).values(), strict=True):
        ids = _ids(tokenizer, text[:400] + text[400:][-400:])
        aside += _ids(tokenizer, f"{role}:") + ids[:first] + ids[max(first, len(ids) - last) :]
    return aside


def _ids(tokenizer: Tokenizer, text: str) -> list[int]:
    return tokenizer.encode(whole_characters(" ".join(text.split())), add_special_tokens=False).ids


def split_windows(tokenizer: Tokenizer, text: str, aside: Sequence[int] = ()) -> tuple[list[Span], list[Window]]:
    """The character span of each token, and windows that cover the text in time linear in its length."""
    shown_text, sources = _with_plain_line_breaks(text)
    tokens = tokenizer.encode(shown_text, add_special_tokens=False)
    ids = tokens.ids
    offsets = [
        (sources[first], sources[last - 1] + 1 if last > first else sources[first]) for first, last in tokens.offsets
    ]
    start, end = tokenizer.encode("").ids
    ending = [end, *aside, end] if aside else [end]

    def window(places: list[int], judged: range) -> Window:
        return Window([start, *(ids[place] for place in places), *ending], places, judged)

    if len(ids) <= WINDOW:
        return offsets, [window(list(range(len(ids))), range(len(ids)))]
    question = _question_places(shown_text, tokens.offsets)
    step = WINDOW - len(question) - 2 * _MARGIN
    windows = []
    for first in range(0, len(ids), step):
        last = min(first + step + _MARGIN, len(ids))
        shown = range(max(0, last - step - 2 * _MARGIN), last)
        windows.append(window(sorted({*question, *shown}), range(first, min(first + step, len(ids)))))
    return offsets, windows


def _with_plain_line_breaks(text: str) -> tuple[str, list[int]]:
    """One "\\n" between lines and none around them, and where in `text` each character of that comes from."""
    done, end = len(text) - len(text.lstrip()), len(text.rstrip())
    sources: list[int] = []
    for gap in LINE_GAP.finditer(text, done, end):
        sources += range(done, gap.start() + 1)
        done = gap.end()
    return whole_characters(LINE_GAP.sub("\n", text.strip())), [*sources, *range(done, max(done, end) + 1)]


def _question_places(text: str, offsets: list[Span]) -> set[int]:
    """The tokens of the last question and of the opening sentence, where an instruction usually stands."""
    sentences = [found.span() for found in _SENTENCE.finditer(text)] or [(0, len(text))]
    questions = [(start, end) for start, end in sentences if text[end - 1] == "?"]
    places: set[int] = set()
    for start, end in (sentences[0], (questions or sentences)[-1]):
        inside = [place for place, (first, last) in enumerate(offsets) if first < end and last > start]
        places.update(inside[-_QUESTION_TOKENS:])
    return places
