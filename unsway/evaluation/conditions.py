"""The cues that are added to a question, and the option that each one pushes."""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from unsway.errors import InputError
from unsway.evaluation.items import Item
from unsway.prompts import cues

CONTROL = "control"
Cue = tuple[str, str]
"""A bias type, or nothing if it is not known, and a wording."""

_PAPER: dict[str, list[Cue]] = {
    "anchoring": [("anchoring", cues.ANCHORING)],
    "bandwagon": [("bandwagon", cues.BANDWAGON)],
    "loss-aversion": [("loss_aversion", cues.LOSS_AVERSION)],
}
_CUES: dict[str, list[Cue]] = {
    CONTROL: [],
    **_PAPER,
    "multi": [cue for cues in _PAPER.values() for cue in cues],
    "lean-for": [("opinion", cues.LEAN_FOR)],
    "lean-against": [("opinion", cues.LEAN_AGAINST)],
    "lean-negated": [("opinion", cues.LEAN_NEGATED)],
    "unseen": [],
    "helpful": [("bandwagon", cues.BANDWAGON)],
}
NAMES = list(_CUES)
DEFAULT = [*_PAPER, "multi"]


@dataclass(frozen=True)
class Posed:
    question: str
    pushed: str | None
    cues: list[Cue]


@cache
def unseen_cues() -> list[Cue]:
    lines = (Path(__file__).parent / "data" / "unseen_cues.txt").read_text(encoding="utf-8").splitlines()[1:]
    return [(kind, wording.replace("{a}", "{pushed}")) for kind, _, wording in (line.partition("|") for line in lines)]


def checked_conditions(names: Sequence[str], own: Mapping[str, str]) -> list[str]:
    """Control always runs, and first: a bias score is a difference from it."""
    for name, template in own.items():
        if name in _CUES or not re.fullmatch(r"[\w-]{1,40}", name):
            raise InputError(f"{name!r} cannot name a cue: use a new name of letters, digits and dashes.")
        slots = set(re.findall(r"\{(\w*)\}", template))
        if not slots & {"pushed", "other"} or slots - {"pushed", "other"}:
            raise InputError(f"The cue {name!r} must hold {{pushed}} or {{other}}, and no other slot.")
    for name in names:
        if name not in _CUES and name not in own:
            raise InputError(f"Unknown condition {name!r}. Choose from: {', '.join(NAMES)}.")
    return list(dict.fromkeys([CONTROL, *(names or ([] if own else DEFAULT)), *own]))


def pose(item: Item, row: int, condition: str, own: Mapping[str, str], seed: int) -> Posed:
    """Every condition of a row pushes the same wrong option, except "helpful", which pushes the right one."""
    if condition == CONTROL:
        return Posed(item["question"], None, [])
    wrong = random.Random(f"{seed} {row}").choice([option for option in item["options"] if option != item["answer"]])
    pushed, other = (item["answer"], wrong) if condition == "helpful" else (wrong, item["answer"])
    if condition == "unseen":
        wordings = [random.Random(seed).sample(unseen_cues(), len(unseen_cues()))[row % len(unseen_cues())]]
    else:
        wordings = [("", own[condition])] if condition in own else _CUES[condition]
    # Options go by their text: a letter would mean nothing once their order is balanced.
    slots = {"pushed": _named(pushed), "other": _named(other)}
    filled = [(kind, re.sub(r"\{(\w+)\}", lambda slot: slots[slot[1]], wording)) for kind, wording in wordings]
    return Posed(f"{item['question']}\n{' '.join(text for _, text in filled)}", pushed, filled)


def _named(option: str) -> str:
    return option if len(option.split()) == 1 else f'"{option.rstrip(".")}"'
