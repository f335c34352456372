"""What an agent reads of earlier turns."""

import re
import zlib
from collections.abc import Sequence
from functools import cache
from itertools import takewhile
from typing import NotRequired

from unsway.agents.agent import Member
from unsway.agents.shortening import Writer, shortened
from unsway.graphs.debate.voting import ballots
from unsway.graphs.state import DebateState, turn_key
from unsway.prompts.debate import ANSWER_LEAD, DebatePrompts, candidate_name
from unsway.types import Correction, Task, Turn, TurnId

_SHORT_ANSWER_LINE = re.compile(r"^\W*(?:final )?answer\W*:.{0,6}$", re.I | re.M)


class HeardTurn(TurnId):
    text: str
    is_pruned: NotRequired[bool]


def pools(state: DebateState, hears: dict[str, list[str]], all_rounds: bool) -> dict[str, list[int]]:
    """Each agent's own and its neighbours' turns: of the last round or, for pruning to choose from, of all."""
    latest = state["turns"][-1]["round"]
    authors = {
        place: turn.get("played_by", turn["agent"])
        for place, turn in enumerate(state["turns"])
        if turn["text"] and (all_rounds or turn["round"] == latest)
    }
    audible = {listener: {listener, *others} for listener, others in hears.items()}
    return {listener: [place for place in authors if authors[place] in audible[listener]] for listener in hears}


def heard_by(state: DebateState, listener: str, prompts: DebatePrompts) -> list[HeardTurn]:
    """The agent's pool. A correction replaces its turn, unless that would leave the turn's answer with no holder."""
    task, turns = state["task"], [state["turns"][place] for place in state["pools"].get(listener, [])]
    corrected = {turn_key(correction): correction for correction in state["corrections"] if correction["text"]}
    versions: list[Turn | Correction] = [corrected.get(turn_key(turn), turn) for turn in turns]
    cast = ballots([*turns, *versions], task) if corrected else []
    heard = []
    for index, (turn, version) in enumerate(zip(turns, versions, strict=True)):
        text = spelled_out(version, task)
        if version is not turn and cast[index] is not None and cast[index] not in cast[len(turns) :]:
            text = prompts.beside_correction(spelled_out(turn, task), text)
        heard.append(HeardTurn(agent=turn["agent"], round=turn["round"], text=text))
    refuted = {turn["answer"] for turn in turns} - {version["answer"] for version in versions}
    return heard + _answers_of_pruned(state, listener, refuted)


def _answers_of_pruned(state: DebateState, listener: str, refuted: set[str | None]) -> list[HeardTurn]:
    """Without their reasons. The critic has not read these, so an answer that it refuted elsewhere is left out."""
    task = state["task"]
    records = takewhile(lambda one: one["before_round"] > state["round"], reversed(state["pruned"]))
    passed_on = {turn_key(one) for one in records if one.get("answer_heard") and listener in one["hidden_from"]}
    heard = []
    for turn in state["turns"] if passed_on else ():
        if turn_key(turn) in passed_on and (answer := turn["answer"]) is not None and answer not in refuted:
            named = candidate_name(task["options"].index(answer)) if task.get("has_candidates") else answer
            heard.append(
                HeardTurn(agent=turn["agent"], round=turn["round"], text=f"{ANSWER_LEAD} {named}", is_pruned=True)
            )
    return heard


def evidence_by_agent(state: DebateState) -> list[str]:
    """What each agent said in all rounds, without repeats, in an order that tells nothing of who spoke."""
    said: dict[str, dict[str, int]] = {}
    for turn in state["turns"]:
        if turn["text"]:
            said.setdefault(turn["agent"], {})[spelled_out(turn, state["task"])] = turn["round"]
    return sorted(_by_round(rounds) for rounds in said.values())


def spelled_out(said: Turn | Correction, task: Task) -> str:
    """The text, ending on its answer in words. A letter means another option to an agent shown another order."""
    if task.get("has_candidates"):  # their letters are translated for each listener
        return said["text"] or ""
    text, answer = said["text"] or "", said["answer"]
    line = f"{ANSWER_LEAD} {answer}"
    if answer is None or not task["options"] or text == answer or text.endswith(line) or text.startswith(f"{line}\n"):
        return text
    return f"{_SHORT_ANSWER_LINE.sub('', text).strip()}\n{line}".strip()


def _by_round(rounds: dict[str, int]) -> str:
    if len(rounds) == 1:
        return next(iter(rounds))
    return "\n".join(f"Round {rounds[text]}: {text}" for text in sorted(rounds, key=rounds.__getitem__))


def notes_on(heard: Sequence[HeardTurn], listener: Member, anonymous: bool, prompts: DebatePrompts) -> Writer:
    # An order that tells nothing of who spoke, and is the same for everyone who hears the same turns.
    ordered = sorted(heard, key=lambda turn: zlib.crc32(turn["text"].encode(errors="replace"))) if anonymous else heard

    def author(turn: HeardTurn) -> str | None:
        if anonymous:
            return None
        name = f"{turn['agent']} (you)" if turn["agent"] == listener.name else turn["agent"]
        return f"{name}, round {turn['round']}"

    @cache
    def write(limit: int | None) -> str:
        if not heard or limit == 0:
            return ""
        if all(turn["agent"] == listener.name for turn in heard):
            return prompts.own_answer(shortened(heard[-1]["text"], limit))
        responses = [(author(turn), shortened(turn["text"], limit)) for turn in ordered]
        return prompts.peers(responses, listener.speaker.follows_instructions)

    return write
