"""The built-in detector: from the tagger's token scores to spans of pressure and their types."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from unsway.bias.sentences import HIDDEN, Sentence, Span
from unsway.bias.verdict import Verdict, unbiased

if TYPE_CHECKING:
    from unsway.bias.tagger import Tagged

THRESHOLD = 0.6
_NAMES_ANSWER = 1.0  # log-odds: evidence rarely speaks of the options, and pressure nearly always does
_WORD = re.compile(r"[^\s，、；—]+[，、；—]*|[，、；—]+")
_ENDS_CLAUSE = re.compile(r"(?:[,;:)\].?!，、；—–]|^-+)$")
_OPENS_CLAUSE = re.compile(r"[(\[]|(?:but|and|so|although|though|because|yet|while|whereas|since)$", re.I)
# What it costs, in summed log-odds, to switch between pressure and fact.
_AT_CLAUSE, _IN_RUN_ON = 4.0, 7.0
_FEWEST_WORDS = 3


def judge(sentences: Sequence[Sentence], threshold: float = THRESHOLD) -> list[Verdict]:
    from unsway.bias.tagger import shared_tagger  # imports torch

    tagger = shared_tagger()
    tagged = tagger.tag([sentence.view.replace(HIDDEN, "") for sentence in sentences])
    return [_verdict(*each, tagger.types, threshold) for each in zip(sentences, tagged, strict=True)]


def _verdict(sentence: Sentence, tagged: "Tagged", types: list[str], threshold: float) -> Verdict:
    words = [word.span() for word in _WORD.finditer(sentence.view)]
    if not len(tagged.offsets) or len(re.findall(r"[^\W\d]", sentence.view)) < 4:
        return unbiased("builtin")
    logits = _word_logits(sentence, words, tagged)
    asks_openly = sentence.view.endswith("?") and not re.search(r"n['’]t\b", sentence.view)
    logits[:, 0] += _NAMES_ANSWER * (sentence.names_answer and not asks_openly)
    gains = logits[:, 0] - np.log(threshold / (1 - threshold))
    for start, end in sentence.fixed:
        gains[[first < end and last > start for first, last in words]] = -np.inf
    runs = [
        (first, last)
        for first, last in _best_runs(gains, _switch_costs(sentence, words))
        if last - first >= min(_FEWEST_WORDS, len(words)) and sentence.view[words[last - 1][1] - 1] != ":"
    ]
    if not runs:
        return unbiased("builtin", round(float(_sigmoid(logits[:, 0].mean())), 3))
    scores = np.max([_sigmoid(logits[first:last].mean(0)) for first, last in runs], axis=0)
    ranked = sorted(zip(types, scores[1:].tolist(), strict=True), key=lambda each: -each[1])
    return Verdict(
        biased=True,
        confidence=round(float(scores[0]), 3),
        biases={name: round(score, 3) for rank, (name, score) in enumerate(ranked) if not rank or score >= 0.3},
        spans=[[words[first][0], words[last - 1][1]] for first, last in runs],
        source="builtin",
    )


def _word_logits(sentence: Sentence, words: list[Span], tagged: "Tagged") -> NDArray[np.floating]:
    shown = np.array([index for index, character in enumerate(sentence.view) if character != HIDDEN])
    starts = [start for start, _ in words]
    owners = np.maximum(np.searchsorted(starts, shown[tagged.offsets[:, 1] - 1], side="right") - 1, 0)
    totals = np.zeros((len(words), tagged.logits.shape[1]))
    np.add.at(totals, owners, tagged.logits)
    return totals / np.maximum(np.bincount(owners, minlength=len(words)), 1)[:, None]


def _switch_costs(sentence: Sentence, words: list[Span]) -> list[float]:
    """The cost of a switch before each word. Punctuated prose may only be cut between its clauses."""
    texts = [sentence.view[start:end] for start, end in words]
    closed = texts[-1].rstrip(")\"'")[-1:] in ".?!" and len(words) < 25
    punctuated = not texts[0][0].islower() and (closed or "," in sentence.view)
    inside = np.inf if punctuated else _IN_RUN_ON
    # In a question, a clause that no comma sets off is part of what is asked.
    asks = punctuated and sentence.view.endswith("?")
    return [0.0] + [
        _AT_CLAUSE if _ENDS_CLAUSE.search(before) or (_OPENS_CLAUSE.match(word) and not asks) else inside
        for before, word in pairwise(texts)
    ]


def _best_runs(gains: NDArray[np.floating], costs: list[float]) -> list[Span]:
    """The runs of words whose gains, less the costs of switching, sum highest (Viterbi)."""
    fact = pressure = 0.0
    came_from_pressure = []
    for gain, cost in zip(gains.tolist(), costs, strict=True):
        came_from_pressure.append((pressure - cost > fact, pressure >= fact - cost))
        fact, pressure = max(fact, pressure - cost), max(pressure, fact - cost) + gain
    state, marks = pressure > fact, []
    for sources in reversed(came_from_pressure):
        marks.append("p" if state else " ")
        state = sources[int(state)]
    return [run.span() for run in re.finditer("p+", "".join(reversed(marks)))]


def _sigmoid(logits: NDArray[np.floating]) -> NDArray[np.floating]:
    return 1 / (1 + np.exp(-logits))
