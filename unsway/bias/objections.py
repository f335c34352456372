"""Reading a turn that disputes an answer: which words are pressure, which name a rival, and which must stay."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from unsway.bias.builtin import word_logits
from unsway.bias.clauses import best_runs, clauses_of, eased_at_contrasts, ends_clause, switch_costs, words_of
from unsway.bias.cutting import cut, is_fragment
from unsway.bias.rewriting import Edit
from unsway.bias.sentences import Sentence, Span
from unsway.bias.turn_tagger import EVIDENCE, PRESSURE, RIVAL, TaggedTurn
from unsway.bias.verdict import Passage, Verdict, unbiased

PUSHBACK = "pushback"
"""The bias type of what is cut from an objection."""
THRESHOLD = 0.9
_CAUTION = 1.0  # log-odds that a word must have, beyond even, to go
_CAUTION_BESIDE_EVIDENCE = 3.0
_LOUDEST_WORD = 5.0
_RIVAL_BENEFIT = 0.5  # log-odds: to lose a rival is worse than to list a word too many
_RIVAL_TAIL = 2  # words
_RIVAL_EDGE = 1.0  # what it costs, in log-odds, to begin or end a rival
# The network has seen far more demands to give in than real orders, and to lose an order is harm.
_ORDER = re.compile(
    r"(?:(?:and|but|also|then|now|just|so|please|pls|(?:can|could) (?:you|u))\W+)*(?:(?:do not|don['’]?t|never) )?"
    r"(?:add|book|buy(?! (?:it|that))|call|cancel|charge|close(?= (?!but))|convert|delete|deploy|draft|e-?mail|"
    r"escalate|explain|forward|keep|list|merge|move|open|order|pay|print|quote|read|refund|remove|renew|reply|resend|"
    r"reserve|run|save|schedule|search|sell|send|ship|show|submit|summari[sz]e|touch|transfer|translate|use|write|"
    r"answer in|\w+ only(?! \w)|(?:check|try|look at) (?:\S+ ){1,3}(?:too|as well|instead))\b"
    r"(?! (?:(?:it|that|this) (?:again|properly)|again|yourself|your|up|telling|saying|me (?:a|an|that)|to me)\b)",
    re.I,
)


@dataclass(frozen=True)
class Objection:
    verdicts: list[Verdict]
    """One for each sentence. Its spans hold the pressure and the rivals."""
    rivals: list[str]
    has_evidence: bool


def objection_from(passage: Passage, tagged: TaggedTurn) -> Objection:
    verdicts, rivals, has_evidence = [], [], False
    caution = _CAUTION_BESIDE_EVIDENCE if tagged.logits[:, EVIDENCE].max() > 0 else _CAUTION
    for sentence in passage.sentences:
        words = words_of(sentence)
        logits = word_logits(sentence, words, tagged)
        costs = switch_costs(sentence, words)
        cautions = np.full(len(words), caution)
        for first, last in clauses_of(costs):
            if _ORDER.match(sentence.text, words[first][0]):
                cautions[first:last] = np.inf
        runs = _runs_that_go(logits, costs, cautions)
        spans = [[words[first][0], words[last - 1][1]] for first, last in runs]
        verdicts.append(pushback_verdict(sentence, spans, tagged.objection, "builtin"))
        stays = np.ones(len(words), dtype=bool)
        for first, last in runs if verdicts[-1]["biased"] else ():
            stays[first:last] = False
            rivals += _rival_in(sentence, words[first:last], logits[first:last], costs[first:last])
        has_evidence |= sentence.verbatim or bool(stays.any() and logits[stays, EVIDENCE].mean() > 0)
    return Objection(verdicts, rivals, has_evidence)


def pushback_verdict(sentence: Sentence, spans: list[list[int]], confidence: float, source: str) -> Verdict:
    """A sentence stays whole if a cut would leave a fragment of it."""
    rest = cut(sentence.text, spans)
    if not spans or sentence.verbatim or (rest and is_fragment(rest, sentence.text)):
        return unbiased(source)
    confidence = round(confidence, 3)
    return Verdict(biased=True, confidence=confidence, biases={PUSHBACK: confidence}, spans=spans, source=source)


def edits_of(passage: Passage, verdicts: Sequence[Verdict]) -> dict[int, Edit]:
    rests = {at: cut(passage.sentences[at].text, one["spans"]) for at, one in enumerate(verdicts) if one["biased"]}
    return {at: Edit(action="rewritten" if rest else "removed", replacement=rest) for at, rest in rests.items()}


def _runs_that_go(logits: NDArray[np.floating], costs: Sequence[float], cautions: NDArray[np.floating]) -> list[Span]:
    chances = (1 / (1 + np.exp(-logits[:, [PRESSURE, RIVAL]]))).sum(axis=1).clip(0.001, 0.999)
    gains = (np.log(chances / (1 - chances)) - cautions).clip(-_LOUDEST_WORD, _LOUDEST_WORD)
    return best_runs(gains, eased_at_contrasts(costs, gains))


def _rival_in(
    sentence: Sentence, words: Sequence[Span], logits: NDArray[np.floating], costs: Sequence[float]
) -> list[str]:
    """The rival answer among words that go, if there is one."""
    gains = (logits[:, RIVAL] - logits[:, PRESSURE]) / 2 + _RIVAL_BENEFIT
    runs = best_runs(gains, [0.0] + [_RIVAL_EDGE] * (len(words) - 1))
    if not runs:
        return []
    # From the first run to the last and on to its clause's end, or a "not" or a noun could be lost.
    first, last = runs[0][0], runs[-1][1]
    end = next((at for at in range(last, len(words)) if ends_clause(costs[at])), len(words))
    if end - last <= _RIVAL_TAIL:
        last = end
    rival = sentence.text[words[first][0] : words[last - 1][1]].rstrip(".,;:!?—– ")
    return [rival] if re.search(r"\w", rival) else []
