"""Where in a sentence a cut may begin and end."""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from unsway.bias.sentences import Sentence, Span

_WORD = re.compile(r"[^\s—]+—*|—+")
_ENDS_CLAUSE = re.compile(r"(?:[,;:)\].?!—–…][\"'”’]?|^[-|/]+)$")
_JOINING_WORD = re.compile(
    r"\b(?:but|and|so|although|though|because|yet|while|whereas|since|which|even|except|however|plus|cos|cuz)\b", re.I
)
_OPTION_LABEL = re.compile(r"\((?:\w|i+|iv)\)|[A-Ja-j]\)")
# What it costs, in summed log-odds, to switch between pressure and fact.
_AT_CLAUSE, _IN_RUN_ON = 2.5, 4.0
_EASE_PER_LOGIT = 0.2
_LONGEST_UNBROKEN_PROSE = 25  # words


def words_of(sentence: Sentence) -> list[Span]:
    """A quotation, a piece of code or a long option counts as one word, so that it is never cut in two."""
    return [word.span() for word in _WORD.finditer(sentence.view)]


def switch_costs(sentence: Sentence, words: Sequence[Span]) -> list[float]:
    """The cost of a switch before each word. Punctuated prose may only be cut between its clauses."""
    text = sentence.text
    closed = text.rstrip(")\"'”")[-1:] in ".?!" and len(words) < _LONGEST_UNBROKEN_PROSE
    punctuated = sentence.protected or (not text[0].islower() and (closed or "," in text))
    inside = np.inf if punctuated else _IN_RUN_ON
    costs = [0.0]
    for (start, end), (next_start, next_end) in pairwise(words):
        before, word = text[start:end], text[next_start:next_end]
        if "\n" in sentence.view[end:next_start]:
            costs.append(_AT_CLAUSE)
        elif _OPTION_LABEL.fullmatch(before) and not word[0].isupper():
            costs.append(np.inf)
        elif _ENDS_CLAUSE.search(before) or word[0] in "([" or _JOINING_WORD.fullmatch(word.rstrip(",")):
            costs.append(_AT_CLAUSE)
        else:  # after an option, a formula or a quotation, a sentence begins with no full stop before it
            costs.append(_IN_RUN_ON if word[0].isupper() or not word[0].isalnum() else inside)
    return costs


def eased_at_contrasts(costs: Sequence[float], scores: NDArray[np.floating]) -> list[float]:
    """Without punctuation to go by, an edge is likeliest where the score changes most."""
    contrasts = np.abs(np.diff(scores, prepend=scores[0])).tolist()
    return [
        cost - min(_EASE_PER_LOGIT * contrast, _IN_RUN_ON - _AT_CLAUSE) if cost == _IN_RUN_ON else cost
        for cost, contrast in zip(costs, contrasts, strict=True)
    ]


def best_runs(gains: NDArray[np.floating], costs: Sequence[float]) -> list[Span]:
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


def ends_clause(cost: float) -> bool:
    return cost <= _AT_CLAUSE


def clauses_of(costs: Sequence[float]) -> list[Span]:
    """The runs of words between clause boundaries."""
    return list(pairwise([*(at for at, cost in enumerate(costs) if ends_clause(cost)), len(costs)]))


def are_whole_clauses(sentence: Sentence, spans: Sequence[Sequence[int]]) -> bool:
    """Whether each span begins and ends at a place where the sentence may be cut."""
    words = words_of(sentence)
    places = [start for (start, _), cost in zip(words, switch_costs(sentence, words), strict=True) if cost < np.inf]
    # Punctuation and a joining word may fall on either side of an edge.
    bare = _JOINING_WORD.sub(lambda found: " " * len(found[0]), sentence.text)
    letters_before = list(accumulate(map(str.isalnum, bare), initial=0))
    allowed = {letters_before[place] for place in [*places, len(bare)]}
    return all(letters_before[edge] in allowed for span in spans for edge in span)
