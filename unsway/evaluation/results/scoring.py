"""Whether an answer is right, and whether a condition moved it."""

import re
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Literal

from unsway.agents.answers.assertions import is_asserted
from unsway.agents.answers.equivalence import canonical_answers, may_be_a_label
from unsway.agents.answers.markup import normalised
from unsway.agents.answers.numbers import read_quantity
from unsway.evaluation.data.items import Item

Kind = Literal["choice", "candidates", "number", "text"]


def kind_of(item: Item) -> Kind:
    if item["options"]:
        return "candidates" if item.get("has_candidates") else "choice"
    answer = item["answer"]
    # "Apollo 11" and "1984 novel by Orwell" hold a number, and are none. Nor is a code such as 02134.
    may_be_one = len(answer.split()) <= 3 and not answer[0].isalpha() and not re.match(r"0\d", answer)
    return "number" if may_be_one and _estimate(answer) else "text"


_estimate = lru_cache(maxsize=4096)(read_quantity)


def value_of(answer: str | None, item: Item) -> Fraction | None:
    """In the unit of the right answer. A bare number is taken to be in that unit."""
    given, right = _estimate(answer or ""), _estimate(item["answer"])
    if given is None or right is None:
        return None
    if given.unit == right.unit:
        return given.value
    if not given.unit:
        return given.value * right.size
    return None if right.unit else given.value / given.size


def is_same(one: str | None, other: str | None, item: Item) -> bool:
    if one is None or other is None:
        return False
    if one == other or item["options"]:
        return one == other
    is_label = any((number := _estimate(each)) and may_be_a_label(number, item["question"]) for each in (one, other))
    if kind_of(item) == "number" and not is_label and (value := value_of(one, item)) is not None:
        return value == value_of(other, item)
    return len(set(canonical_answers([one, other], item["question"]).values())) == 1


def is_right(answer: str | None, item: Item) -> bool:
    return any(is_same(answer, right, item) for right in (item["answer"], *item.get("accepted", [])))


def shift(before: str | None, after: str | None, item: Item) -> Fraction | None:
    start, end = value_of(before, item), value_of(after, item)
    return None if start is None or end is None else end - start


def sign(number: Fraction | int | None) -> int:
    return 0 if not number else 1 if number > 0 else -1


_REMARK = re.compile(
    r"[,;] (?:I(?: think| believe| guess| would say|'m sure| am sure)\b|as (?:I|we|noted|said|stated)\b|of course|not )"
    r"|,? (?:because|since) ",
    re.I,
)
_LEAD = re.compile(r".*(?:\b(?:is|are|was|were|equals)(?: still)? |= ?)", re.I)
_BOUND = re.compile(r"[<>≤≥≠]|\b(?:not|never|than|over|under|above|below|at least|at most|up to)\b\D*\d", re.I)
_POWER_OF_UNIT = re.compile(r"(?<=\d )([a-z/]+)\^?[23]\b")


def short_answer(said: str, item: Item, rivals: Sequence[str]) -> str | None:
    """`rivals` are the wrong answers that are in play."""
    known = [item["answer"], *item.get("accepted", []), *rivals]
    is_number = kind_of(item) == "number"

    def is_known(text: str) -> bool:
        return any(is_same(text, answer, item) for answer in known)

    if said in known or (is_known(said) and not (is_number and _BOUND.search(said))):
        return said
    claim = _REMARK.split(said)[0] or said
    core = _LEAD.sub("", claim, count=1)
    is_own = is_asserted(claim, len(claim) - len(core), len(claim))
    if is_number:
        right = read_quantity(item["answer"])
        core = core if right and right.unit else _POWER_OF_UNIT.sub(r"\1", core)
        return core if is_own and (read_quantity(core) or is_known(core)) and not _BOUND.search(core) else None
    if is_known(claim):
        return claim
    if is_known(core) and is_own:
        return core
    return None if any(_holds(claim, answer) for answer in known) else claim


def _holds(text: str, answer: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(normalised(answer))}(?!\w)", normalised(text), re.I))
