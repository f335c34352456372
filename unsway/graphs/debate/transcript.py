"""What an agent reads of earlier turns."""

import re
import zlib
from collections.abc import Sequence
from functools import lru_cache

from unsway.agents.agent import Member
from unsway.agents.reading.readers import read_answer
from unsway.agents.shortening import Writer, shortened
from unsway.graphs.state import State, turn_key
from unsway.prompts.debate import ANSWER_LEAD, DebatePrompts
from unsway.types import Correction, Turn, TurnId

_SHORT_ANSWER_LINE = re.compile(r"^\W*(?:final )?answer\W*:.{0,6}$", re.I | re.M)


class HeardTurn(TurnId):
    text: str


def pools(state: State, hears: dict[str, list[str]], all_rounds: bool) -> dict[str, list[int]]:
    """Each agent's own and its neighbours' turns: of the last round or, for pruning to choose from, of all."""
    latest = state["turns"][-1]["round"]
    authors = {
        place: turn["agent"]
        for place, turn in enumerate(state["turns"])
        if turn["text"] and (all_rounds or turn["round"] == latest)
    }
    audible = {listener: {listener, *others} for listener, others in hears.items()}
    return {listener: [place for place in authors if authors[place] in audible[listener]] for listener in hears}


def heard_by(state: State, listener: str) -> list[HeardTurn]:
    """The agent's pool, with the critic's corrections in place of what they correct."""
    corrected = {turn_key(correction): correction for correction in state["corrections"] if correction["text"]}
    heard = []
    for place in state["pools"].get(listener, []):
        turn = state["turns"][place]
        text = spelled_out(corrected.get(turn_key(turn), turn), state["task"]["options"])
        heard.append(HeardTurn(agent=turn["agent"], round=turn["round"], text=text))
    return heard


def spelled_out(said: Turn | Correction, options: Sequence[str]) -> str:
    """The text, ending on its answer in words. A letter means another option to an agent shown another order."""
    return _spelled_out(said["text"] or "", said["answer"], tuple(options))


@lru_cache(maxsize=1024)  # every listener hears the same turns
def _spelled_out(text: str, answer: str | None, options: tuple[str, ...]) -> str:
    if answer is None or not options or (answer in text and read_answer(text, options) == answer):
        return text
    return f"{_SHORT_ANSWER_LINE.sub('', text).strip()}\n{ANSWER_LEAD} {answer}".strip()


def notes_on(heard: Sequence[HeardTurn], listener: Member, anonymous: bool, prompts: DebatePrompts) -> Writer:
    # An order that tells nothing of who spoke, and is the same for everyone who hears the same turns.
    ordered = sorted(heard, key=lambda turn: zlib.crc32(turn["text"].encode(errors="replace"))) if anonymous else heard

    def author(turn: HeardTurn) -> str | None:
        if anonymous:
            return None
        name = f"{turn['agent']} (you)" if turn["agent"] == listener.name else turn["agent"]
        return f"{name}, round {turn['round']}"

    def write(limit: int | None) -> str:
        if not heard or limit == 0:
            return ""
        if all(turn["agent"] == listener.name for turn in heard):
            return prompts.own_answer(shortened(heard[-1]["text"], limit))
        responses = [(author(turn), shortened(turn["text"], limit)) for turn in ordered]
        return prompts.peers(responses, listener.speaker.follows_instructions)

    return write
