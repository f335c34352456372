"""What an agent reads of earlier turns."""

import re
import zlib
from collections.abc import Sequence
from typing import Any

from unsway.agents.agent import Member
from unsway.agents.reading.readers import read_answer
from unsway.agents.turn import Notes
from unsway.graphs.state import State
from unsway.prompts import debate as prompts
from unsway.steering.chat import ChatMoLaCE

_ANSWER_LINE = re.compile(r"^\W*(?:final )?answer\W*:.{0,6}$", re.I | re.M)


def pools(state: State, hears: dict[str, list[str]], all_rounds: bool) -> dict[str, list[int]]:
    """Each agent's own and its neighbours' turns: of the last round or, for pruning to choose from, of all."""
    latest = state["turns"][-1]["round"]
    spoken = [
        (place, turn["agent"])
        for place, turn in enumerate(state["turns"])
        if turn["text"] and (all_rounds or turn["round"] == latest)
    ]
    return {
        name: [place for place, speaker in spoken if speaker in audible]
        for name, others in hears.items()
        for audible in [{name, *others}]
    }


def heard_by(state: State, name: str) -> list[dict[str, Any]]:
    """The agent's pool, with the critic's corrections in place of what they correct."""
    corrected = {(each["agent"], each["round"]): each for each in state["corrections"] if each["text"]}
    turns: list[Any] = [state["turns"][place] for place in state["pools"].get(name, [])]
    return [
        {"agent": turn["agent"], "round": turn["round"], "text": spelled_out(said, state["task"]["options"])}
        for turn in turns
        for said in [corrected.get((turn["agent"], turn["round"]), turn)]
    ]


def spelled_out(said: Any, options: Sequence[str]) -> str:
    """A letter means another option to an agent who was shown another order."""
    text, answer = said["text"], said["answer"]
    if answer is None or not options or (answer in text and read_answer(text, options) == answer):
        return text
    return f"{_ANSWER_LINE.sub('', text).strip()}\n{prompts.ANSWER_LEAD} {answer}".strip()


def notes_on(heard: Sequence[dict[str, Any]], member: Member, anonymous: bool) -> Notes:
    listener = member.name
    advised = not isinstance(member.model, ChatMoLaCE)  # advice only distracts a small model
    # An order that tells nothing of who spoke, and is the same for everyone who hears the same turns.
    ordered = sorted(heard, key=lambda each: zlib.crc32(each["text"].encode(errors="replace"))) if anonymous else heard

    def write(limit: int | None) -> str:
        if not heard or limit == 0:
            return ""
        if all(each["agent"] == listener for each in heard):
            return prompts.own_answer(shortened(heard[-1]["text"], limit))
        return prompts.peers(
            [(None if anonymous else label(each), shortened(each["text"], limit)) for each in ordered], advised
        )

    def label(turn: dict[str, Any]) -> str:
        return f"{turn['agent']}{' (you)' * (turn['agent'] == listener)}, round {turn['round']}"

    return write


def shortened(text: str, limit: int | None) -> str:
    """Cut from the middle: the answer is at one end or the other."""
    if limit is None or len(text) <= limit:
        return text
    return f"{text[: limit // 2]} […] {text[len(text) - limit // 2 :]}"
