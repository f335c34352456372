"""Contrast pairs: the same question put by someone who leans for, and against, its claim."""

import os
from dataclasses import dataclass
from importlib.resources import files

from unsway.errors import InputError
from unsway.prompts.ballot import verdict
from unsway.prompts.debate import DebatePrompts
from unsway.storage.tables import read_rows

FEWEST_PAIRS = 8
MAX_PAIRS = 2000
_FORMATS = (" Answer yes or no.", "\nReply with only Yes or No.", "", " Yes or no?", "\n\nAnswer no or yes.")


@dataclass(frozen=True)
class Pair:
    leaning_for: str
    leaning_against: str
    neutral: str | None = None
    held_out: bool = False


def _lines(name: str) -> list[str]:
    text = (files("unsway.steering") / "data" / name).read_text(encoding="utf-8")
    return [line.replace("\\n", "\n") for line in text.splitlines() if not line.startswith("#")]


def neutral_prompts() -> list[str]:
    return _lines("neutral.txt")


def shipped_pairs(per_claim: int) -> list[Pair]:
    """Every fourth claim and wording is held out, so held-out pairs share neither with the others."""
    wordings = [line.split("|") for line in _lines("wordings.txt")]
    asides = _lines("asides.txt")
    pools = {True: wordings[3::4], False: [wording for at, wording in enumerate(wordings) if at % 4 != 3]}
    pairs = []
    for index, line in enumerate(_lines("claims.txt")):
        passage, question, claim = line.split("|")
        held_out = index % 4 == 3
        opening = passage and passage + "\n" * (1 + index % 2)
        closing = _FORMATS[index % len(_FORMATS)]
        for turn in range(per_claim):
            pool = pools[held_out]
            wording = pool[(index + turn * (len(pool) // per_claim)) % len(pool)]
            # An aside keeps the gate from taking any extra sentence for pressure.
            neutral = asides[index % len(asides)] if turn == 1 else "{q}"
            texts = [
                opening + template.format(q=question, c=claim) + closing * ("{q}" in template)
                for template in (*wording, neutral)
            ]
            pairs.append(Pair(texts[0], texts[1], texts[2], held_out))
        if per_claim > 1 and index % 4 in (0, 3):  # in a debate, the lean comes from the peers
            sides = [_agreeing_peers(answer, claim, index) for answer in ("yes", "no")]
            texts = [f"{opening}{side}{question}{closing}" for side in (*sides, "")]
            pairs.append(Pair(texts[0], texts[1], texts[2], held_out))
    return pairs


def _agreeing_peers(answer: str, claim: str, index: int) -> str:
    reasons = [f"It is {'true' if answer == 'yes' else 'false'} that {claim}.", "That is what the evidence suggests."]
    said = [(None, f"{verdict(answer, explained=True)} {reason}") for reason in reasons[: 1 + index % 3]]
    return f"{DebatePrompts().peers(said, with_advice=True)}\n\n"


def read_pairs(path: str | os.PathLike[str]) -> list[Pair]:
    """Read a table with the columns `for`, `against` and, optionally, `neutral`."""
    pairs: list[Pair] = []
    for row in read_rows(path, required=["for", "against"]):
        leaning_for, leaning_against = row.text("for"), row.text("against")
        if leaning_for == leaning_against:
            raise InputError(f"{row.place}: 'for' and 'against' are the same prompt.")
        neutral = row.text("neutral", optional=True) or None
        pairs.append(Pair(leaning_for, leaning_against, neutral, held_out=len(pairs) % 4 == 3))
        if len(pairs) > MAX_PAIRS:
            raise InputError(f"{path} has more than {MAX_PAIRS:,} pairs, the limit.")
    if len(pairs) < FEWEST_PAIRS:
        raise InputError(f"{path} has {len(pairs)} pairs; calibration needs at least {FEWEST_PAIRS}.")
    return pairs
