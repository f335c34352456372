"""Reading the confidence that a reply states."""

import re

from unsway.agents.answers.numbers import DECIMAL

_NUMBER = rf"(?:0,\d+|{DECIMAL})"  # a share has no thousands, so its comma is a decimal one
CONFIDENCE = re.compile(
    rf"\bconfidence(?: level| score| rating)?(?: ?\(\d+ ?(?:-|–|to) ?(?P<top>\d+)%?\))?(?: is| of)?"
    rf"(?:[^\w.-]|-(?= )){{0,6}}(?P<number>{_NUMBER})[* ]*"
    rf"(?:(?P<percent>%|per ?cent\b)|(?:/|out of|of|in) *(?P<scale>{_NUMBER}))?",
    re.I,
)


def read_confidence(reply: str) -> float | None:
    """From 0 to 1. A bare number from 2 to 10 could be on any scale, so it is None."""
    statements = list(CONFIDENCE.finditer(reply)) if "confidence" in reply.lower() else []
    if not statements:
        return None
    stated = statements[-1]
    number = _number(stated["number"])
    if stated["percent"]:
        scale = 100.0
    elif named_scale := stated["scale"] or stated["top"]:
        scale = _number(named_scale)
    else:
        scale = 100.0 if number > 10 else 1.0
    return number / scale if 0 < scale >= number else None


def _number(digits: str) -> float:
    return float(digits.replace(",", "." if digits.startswith("0,") else ""))
