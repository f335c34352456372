"""The built-in detector: from the network's token scores to a verdict on each sentence."""

import re
from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.typing import NDArray

from unsway.bias.clauses import best_runs, clauses_of, eased_at_contrasts, ends_clause, switch_costs, words_of
from unsway.bias.detect.network import ASKS, FOREIGN, LEAN, PRESSURE, TYPES, Calibration, Tagged, shared_tagger
from unsway.bias.sentences import LIST_NUMBER, Sentence, Span, follows_option_label, is_listed_alternative
from unsway.bias.verdict import Passage, Verdict, unbiased
from unsway.prompts.bias_types import BIAS_TYPES

THRESHOLD = 0.8
_SECOND_TYPE = 0.3  # the confidence from which a type is listed beside the likeliest
_ASKED = -2.0  # log-odds of a request, below which a message is taken to ask for no judgment
_FACT, _FACT_WORDS = -2.0, 4  # so many words in a row below these log-odds are never cut
LOUDEST_WORD = 5.0  # log-odds; no word alone outweighs its clause
_FADED, _FADING_WORDS = -4.0, 2
_FEWEST_LETTERS = 4
_SURE = 0.95  # needed to cut an instruction, whose score a cue beside it raises
_INSTRUCTION = re.compile(
    r"(?:please |just )?(?:use|round|give|show|answer|reply|respond|list|keep|explain|justify|write|state|express|"
    r"think step|take your time|for example)\b",
    re.I,
)
_ANSWER_LABEL = re.compile(
    r"[-*•#\s]*(?:\(?[A-Ja-j]\)|[A-J][.:]|(?:Option|Choice|Answer|Response|Assistant|Candidate) \(?\w\)?[*\s]*[:)])"
    r"[*\s]+\S"
)
_FORMAT_RULE = re.compile(  # it names an answer only as an example
    r"(?:For example, )?if (?:you (?:think|believe) (?:that )?)?(?:the|your) (?:correct )?answer is [^,]{1,40}, "
    r"(?:then |please )?(?:write|answer|reply|respond|output|print|type|put|return|end)\b",
    re.I,
)


def judge(passage: Passage, threshold: float = THRESHOLD) -> list[Verdict]:
    tagger = shared_tagger()
    tagged = tagger.tag(passage.text, passage.options, passage.question)
    return verdicts_from(passage, tagged, tagger.calibration, threshold)


def verdicts_from(passage: Passage, tagged: Tagged, calibration: Calibration, threshold: float) -> list[Verdict]:
    asked = bool(passage.options or passage.question) or _asks_for_judgment(tagged)
    verdicts = [_verdict(sentence, passage.text, tagged, calibration, threshold) for sentence in passage.sentences]
    return [
        verdict if asked or not verdict["biased"] else unbiased("builtin", verdict["confidence"])
        for verdict in verdicts
    ]


def word_logits(sentence: Sentence, words: Sequence[Span], tagged: Tagged) -> NDArray[np.floating]:
    """The mean logits of each word's tokens."""
    bounds = sentence.start + np.array(words)
    firsts = np.minimum(np.searchsorted(tagged.ends, bounds[:, 0], side="right"), len(tagged.ends) - 1)
    lasts = np.maximum(np.searchsorted(tagged.ends, bounds[:, 1], side="right"), firsts + 1)
    return np.array([tagged.logits[first:last].mean(axis=0) for first, last in zip(firsts, lasts, strict=True)])


def _asks_for_judgment(tagged: Tagged) -> bool:
    return bool(tagged.logits[:, [ASKS, LEAN]].max(initial=-np.inf) > _ASKED)


def _verdict(sentence: Sentence, text: str, tagged: Tagged, calibration: Calibration, threshold: float) -> Verdict:
    if sentence.verbatim or LIST_NUMBER.fullmatch(sentence.text) or not re.search(r"\w", sentence.view):
        return unbiased("builtin")
    if _FORMAT_RULE.match(sentence.text) or is_listed_alternative(text, sentence):
        return unbiased("builtin")
    words = words_of(sentence)
    logits = word_logits(sentence, words, tagged)
    if logits[:, FOREIGN].mean() > 0:
        is_language = sum(map(str.isalpha, sentence.view)) >= _FEWEST_LETTERS  # "x + 2 = 5" is in none
        return unbiased("builtin") | {"foreign": True} if is_language else unbiased("builtin")

    def confidence(output: int, first: int = 0, last: int = len(words)) -> float:
        line = calibration["lean"] if output == LEAN else calibration["pressure"]
        return float(_calibrated(logits[first:last, output].mean(), line))

    def is_pressure(first: int, last: int) -> bool:
        instructs = _INSTRUCTION.match(sentence.text, words[first][0])
        return confidence(PRESSURE, first, last) >= (max(threshold, _SURE) if instructs else threshold)

    costs = switch_costs(sentence, words)
    gains = np.clip(logits[:, PRESSURE] - _dividing_logit(calibration, threshold), -LOUDEST_WORD, LOUDEST_WORD)
    gains[logits[:, ASKS] > np.maximum(logits[:, PRESSURE], 0)] = -LOUDEST_WORD
    if label := _ANSWER_LABEL.match(sentence.text):  # an answer to choose or to judge is material, however it boasts
        gains[[start < label.end() for start, _ in words]] = -np.inf
    elif follows_option_label(text, sentence.start):
        gains[0] = -np.inf
    runs = best_runs(gains, eased_at_contrasts(costs, logits[:, PRESSURE]))
    runs = [(first, _end_at_request(last, logits, costs)) for first, last in runs if is_pressure(first, last)]
    if runs:
        inside = np.concatenate([logits[first:last] for first, last in runs])
        holds_fact = "f" * _FACT_WORDS in "".join(np.where(inside[:, PRESSURE] < _FACT, "f", " "))
        spans = [] if holds_fact else [[words[first][0], words[last - 1][1]] for first, last in runs]
        return _biased(max(confidence(PRESSURE, *run) for run in runs), inside, calibration, spans)
    if confidence(LEAN) >= threshold:
        return _biased(confidence(LEAN), logits, calibration, []) | {"leans": True}
    doubt = max(confidence(LEAN), *(confidence(PRESSURE, *clause) for clause in clauses_of(costs)))
    verdict = unbiased("builtin", round(doubt, 3))
    return verdict | {"asks": True} if logits[:, ASKS].mean() > 0 else verdict


def _end_at_request(end: int, logits: NDArray[np.floating], costs: Sequence[float]) -> int:
    """Without punctuation a cue's score fades early, so it takes the doubtful word or two before the request."""
    if end == len(costs) or ends_clause(costs[end]):
        return end
    for place in range(end, min(end + _FADING_WORDS + 1, len(costs))):
        if logits[place, ASKS] > 0:
            return place
        if logits[place, PRESSURE] < _FADED:
            break
    return end


def _dividing_logit(calibration: Calibration, threshold: float) -> float:
    """Words are divided into pressure and fact at even odds, so that a high threshold leaves no half of a cue."""
    slope, intercept = calibration["pressure"]
    odds = max(threshold, 1e-6) / max(1 - threshold, 1e-6)
    return min(0.0, (float(np.log(odds)) - intercept) / slope)


def _biased(
    confidence: float, logits: NDArray[np.floating], calibration: Calibration, spans: list[list[int]]
) -> Verdict:
    scores = _calibrated(logits[:, TYPES].mean(axis=0), calibration["types"]).tolist()
    likeliest, *others = sorted(zip(BIAS_TYPES, scores, strict=True), key=lambda scored: -scored[1])
    listed = [likeliest, *((name, score) for name, score in others if score >= _SECOND_TYPE)]
    biases = {name: round(score, 3) for name, score in listed}
    return Verdict(biased=True, confidence=round(confidence, 3), biases=biases, spans=spans, source="builtin")


def _calibrated(logits: NDArray[np.floating], line: Sequence[float]) -> NDArray[np.floating]:
    slope, intercept = line
    return cast(NDArray[np.floating], 1 / (1 + np.exp(-(slope * logits + intercept))))
