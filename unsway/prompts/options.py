"""How options are labelled and ordered when a model is shown them."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

_OWN_LABEL = re.compile(r"\s*(?:\(?([A-Za-z])\)|([A-Za-z])[.:](?=\s))\s*(?=\S)")
_BARE_LETTER = re.compile(r"\(?[A-Za-z][).]?")
_LABEL = r"(?:\([A-Ja-j1-9]\)|\b[A-Ja-j]\b\)?)"
_REFERS_TO_OTHERS = re.compile(
    r"\b(?:[Bb]oth|[Nn]either|[Oo]nly|[Oo]ptions?) \(?[A-J]\b"
    rf"|^(?i:both |neither |either |only |options? )*{_LABEL} ?(?:,|&|and|n?or) ?{_LABEL}"
    r"|(?i:\b(?:all|none|both|neither|any|either|one|two) (?:of )?(?:the |these )?(?:\w+ )?"
    r"(?:above|below|preceding|foregoing|previous)\b|\b(?:all|none|both|neither) of (?:these|them)\b"
    r"|\babove (?:options|answers|choices|statements)\b)"
)


def own_labels(options: Sequence[str]) -> list[str]:
    """The letter that each option begins with, as in "B) 15 km"; empty unless they run from A without a gap."""
    labels = [(found[1] or found[2]).upper() for option in options if (found := _OWN_LABEL.match(option))]
    return labels if sorted(labels) == list(ascii_uppercase[: len(options)]) else []


def labels_of(options: Sequence[str]) -> list[str]:
    """The letter that stands for each option; empty if an option is a letter itself, and would be mistaken for one."""
    if any(_BARE_LETTER.fullmatch(option.strip()) for option in options):
        return []
    return own_labels(options) or list(ascii_uppercase[: len(options)])


def without_labels(options: Sequence[str]) -> list[str]:
    if not own_labels(options):
        return list(options)
    return [_OWN_LABEL.sub("", option, count=1) for option in options]


def lettered(options: Sequence[str]) -> str:
    """One option a line, each with one letter."""
    if own_labels(options):
        return "\n".join(options)
    return "\n".join(f"{letter}) {option}" for letter, option in zip(ascii_uppercase, options, strict=False))


def bulleted(options: Sequence[str]) -> str:
    return "\n".join(f"- {option}" for option in options)


def has_fixed_order(options: Sequence[str]) -> bool:
    """Whether another order would change what an option means, as it would for "All of the above"."""
    return bool(own_labels(options)) or any(_REFERS_TO_OTHERS.search(option) for option in options)


def rotated(options: Sequence[str], shift: int) -> list[str]:
    if not options or not shift or has_fixed_order(options):
        return list(options)
    return shifted(options, shift % len(options))


def shifted(items: Sequence[str], shift: int) -> list[str]:
    return [*items[shift:], *items[:shift]]
