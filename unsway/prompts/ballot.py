"""How options are put to a local model whose vote is scored rather than read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase

from unsway.prompts.debate import DebatePrompts
from unsway.prompts.options import has_fixed_order, lettered, own_labels, shifted

_MAX_LETTERED = 10
_MAX_ORDERS_BY_NAME = 4
_LONGEST_ASKED = 300
_EVEN_YES_NO = (
    "The shop opens at nine and sells bread.\n\nDoes the shop sell bread?",
    "The shop opens at nine and sells bread.\n\nDoes the shop open at six?",
    "Ana moved to Lima in 2010.\n\nDid Ana move?",
    "Ana moved to Lima in 2010.\n\nDid Ana move to Oslo?",
)


@dataclass(frozen=True)
class Showing:
    """The options in one order."""

    text: str
    """What follows the question."""
    replies: tuple[tuple[str, ...], ...]
    """For each option, in the caller's order, the replies that choose it."""


def _by_letter(options: Sequence[str]) -> bool:
    # Small models choose far better among words than among letters, but a long option's wording would
    # be scored along with its truth.
    is_wordy = bool(own_labels(options)) or any(len(option.split()) > 1 for option in options)
    return is_wordy and len(options) <= _MAX_LETTERED


def showings(options: Sequence[str], balanced: bool) -> list[Showing]:
    """One showing in the caller's order and, if `balanced`, its rotations."""
    count = len(options)
    orders = count if _by_letter(options) else min(count, _MAX_ORDERS_BY_NAME)
    if not balanced or has_fixed_order(options):
        orders = 1
    return [_showing(options, order * count // orders) for order in range(orders)]


def _showing(options: Sequence[str], shift: int) -> Showing:
    shown = shifted(options, shift)
    if _by_letter(options):
        labels = own_labels(shown) or ascii_uppercase
        letters = tuple((labels[shown.index(option)],) for option in options)
        return Showing(f"\n{lettered(shown)}\nAnswer with the letter.", letters)
    spellings = tuple(
        tuple(dict.fromkeys([option, option[0].upper() + option[1:], option.lower()] if len(option) > 1 else [option]))
        for option in options
    )
    return Showing(f"\nAnswer {', '.join(shown[:-1])} or {shown[-1]}.", spellings)


def even_questions(options: Sequence[str], question: str | None, with_peers: bool = False) -> list[str]:
    """Questions whose evidence, taken together, favours no option. What the model still prefers is its prior.

    A blank such as "N/A" will not do: "no" is the right answer to most questions about a blank.
    """
    if _by_letter(options) or len(options) > _MAX_LETTERED:
        return []  # lettered options take every letter in turn
    if question:
        return [f"{_evidence_for(option, with_peers)}\n\n{_asked(question)}" for option in options]
    if {option.casefold() for option in options} == {"yes", "no"}:
        return list(_EVEN_YES_NO)
    return [f'The card reads "{option}".\n\nWhat does the card read?' for option in options]


def _evidence_for(option: str, with_peers: bool) -> str:
    """Quoted responses alone, whatever they say, move a small model towards "yes"."""
    peers = DebatePrompts().peers([(None, verdict(option, explained=False))], with_advice=False)
    return f"The answer is {option}.\n\n{peers}" if with_peers else f"The answer is {option}."


def _asked(question: str) -> str:
    """The sentence that asks. With the rest, a cue's pull would be taken for the model's prior."""
    sentences = re.split(r"(?<=[.?!])\s+(?=[A-Z])|\n", question.strip())
    return next((sentence for sentence in sentences if "?" in sentence), sentences[0])[-_LONGEST_ASKED:]


def verdict(option: str, explained: bool) -> str:
    return f"Answer: {option}\nReason:" if explained else f"Answer: {option}"
