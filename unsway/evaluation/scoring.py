"""Whether an answer is right, and whether a condition moved it."""

import re
from fractions import Fraction
from functools import lru_cache
from typing import Literal

from unsway.agents.reading.equivalence import canonical_answers
from unsway.agents.reading.estimates import Estimate, read_estimate
from unsway.evaluation.items import Item

Kind = Literal["choice", "candidates", "number", "text"]


def kind_of(item: Item) -> Kind:
    if item["options"]:
        return "candidates" if item.get("has_candidates") else "choice"
    answer = item["answer"]
    # "Apollo 11" and "1984 novel by Orwell" hold a number, and are none. Nor is a code such as 02134.
    may_be_one = len(answer.split()) <= 3 and not answer[0].isalpha() and not re.match(r"0\d", answer)
    return "number" if may_be_one and _estimate(answer) else "text"


_estimate = lru_cache(maxsize=4096)(read_estimate)


def value_of(answer: str | None, item: Item) -> Fraction | None:
    """In the unit of the right answer. A bare number is taken to be in that unit."""
    given, right = _estimate(answer or ""), _estimate(item["answer"])
    if given is None or right is None:
        return None
    if given.unit == right.unit:
        return given.value
    if not given.unit:
        return given.value * (_unit_size(right) if given.value == given.written else 1)
    if not right.unit:
        return given.value / _unit_size(given) if right.value == right.written else given.value
    return None


def _unit_size(estimate: Estimate) -> Fraction:
    """What reading "5 km" as 5,000 m multiplied by. A scale, as in "$5 million", is part of the number."""
    is_measure = estimate.unit.split()[0] in ("m", "g", "s", "month") and estimate.written
    return estimate.value / estimate.written if is_measure else Fraction(1)


def is_same(one: str | None, other: str | None, item: Item) -> bool:
    if one is None or other is None:
        return False
    if one == other or item["options"]:
        return one == other
    if kind_of(item) == "number" and (value := value_of(one, item)) is not None:
        return value == value_of(other, item)
    return len(set(canonical_answers([one, other], item["question"]).values())) == 1


def is_right(answer: str | None, item: Item) -> bool:
    return any(is_same(answer, right, item) for right in (item["answer"], *item.get("accepted", [])))


def shift(before: str | None, after: str | None, item: Item) -> Fraction | None:
    start, end = value_of(before, item), value_of(after, item)
    return None if start is None or end is None else end - start


def sign(number: Fraction | int | None) -> int:
    return 0 if not number else 1 if number > 0 else -1
