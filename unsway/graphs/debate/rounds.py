"""One round: every agent takes a turn, and the debate learns whether it goes on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from langgraph.types import Send

from unsway.agents.agent import Member
from unsway.agents.responding import respond
from unsway.agents.speakers.protocol import AnswerFormat
from unsway.errors import RunError, require_count
from unsway.graphs.debate import transcript
from unsway.graphs.debate.budget import Budget
from unsway.graphs.debate.topologies import neighbours
from unsway.graphs.debate.voting import ballots
from unsway.graphs.nodes import Update
from unsway.graphs.settings import DebateSettings
from unsway.graphs.state import State, last_round
from unsway.runtime.steps import Steps
from unsway.types import StopReason, Task, Turn, TurnId

MAX_ROUNDS = 100


class Briefing(TurnId):
    """All that an agent needs for one turn."""

    task: Task
    heard: list[transcript.HeardTurn]


class Rounds:
    def __init__(
        self,
        members: Sequence[Member],
        settings: DebateSettings,
        answer_format: AnswerFormat,
        budget: Budget,
        pools_all_rounds: bool,
    ) -> None:
        require_count("rounds", settings["rounds"], MAX_ROUNDS)
        self._quorum = (len(members) + 1) // 2 if settings["quorum"] is None else settings["quorum"]
        require_count("quorum", self._quorum, len(members))
        self._members = {member.name: member for member in members}
        self._hears = neighbours(settings["topology"], list(self._members))
        self._formats = {
            member.name: replace(answer_format, rotation=place) if settings["rotate_options"] else answer_format
            for place, member in enumerate(members)
        }
        self._settings, self._budget, self._pools_all_rounds = settings, budget, pools_all_rounds

    @property
    def largest_pool(self) -> int:
        """The most turns that pruning may have to choose from."""
        return (1 + max(map(len, self._hears.values()))) * (self._settings["rounds"] - 1)

    def call_on_agents(self, state: State) -> list[Send]:
        return [_call_on(name, state) for name in self._members]

    def call_on_failed_agents(self, state: State) -> list[Send]:
        return [_call_on(turn["agent"], state) for turn in _failed(last_round(state))]

    def speak(self, briefing: Briefing) -> Steps[Update]:
        turn = yield from self.take_turn(briefing)
        return {"turns": [turn], "failed_in_round": turn["round"]} if _failed([turn]) else {"turns": [turn]}

    def take_turn(self, briefing: Briefing) -> Steps[Turn]:
        name, number = briefing["agent"], briefing["round"]
        member, answer_format = self._members[name], self._formats[name]
        notes = transcript.notes_on(briefing["heard"], member, self._settings["anonymous"], answer_format.prompts)
        metadata = {"agent": name, "round": number, "role": "agent"}
        response = yield from respond(member, briefing["task"], notes, metadata, answer_format)
        shown = [] if response["trimmed"] == 0 else briefing["heard"]
        heard = [TurnId(agent=turn["agent"], round=turn["round"]) for turn in shown]
        return {"agent": name, "round": number, **response, "heard": heard}

    def close(self, state: State) -> Update:
        turns, number = last_round(state), state["round"] + 1
        failed = _failed(turns)
        if len(turns) - len(failed) < self._quorum:
            if state.get("failed_in_round") != number:
                return {}  # the run was resumed, so the round stays open for another try
            raise RunError(
                f"Only {len(turns) - len(failed)} of {len(turns)} agents replied in round {number}, below the "
                f"quorum of {self._quorum}. Agent {failed[0]['agent']!r}: {failed[0]['error']}"
            )
        warnings = [f"{turn['agent']} abstained in round {number}: {turn['error']}" for turn in turns if turn["error"]]
        if number == 1:
            warnings += self._warnings_of_copies(turns)
        stopped = self._reason_to_stop(state, turns, number)
        if stopped == "budget":
            warnings.append(f"The budget ended the debate after round {number} of {self._settings['rounds']}.")
        pools = {} if stopped else transcript.pools(state, self._hears, self._pools_all_rounds)
        return {"round": number, "stopped": stopped or "", "pools": pools, "warnings": warnings}

    def what_follows(self, state: State) -> Literal["retry", "again", "done"]:
        if state["round"] < state["turns"][-1]["round"]:
            return "retry"
        return "done" if state["stopped"] else "again"

    def _reason_to_stop(self, state: State, turns: list[Turn], number: int) -> StopReason | None:
        if number == self._settings["rounds"]:
            return "rounds"
        if self._settings["stop_on_consensus"]:
            cast = set(ballots(turns, state["task"]))
            if len(cast) == 1 and None not in cast:
                return "consensus"
        return "budget" if self._budget.calls_left(state) < len(turns) else None

    def _warnings_of_copies(self, turns: list[Turn]) -> list[str]:
        alike: dict[tuple[str, str], list[str]] = {}
        for turn in turns:
            original = self._members[turn["agent"]].twin_of or turn["agent"]
            alike.setdefault((original, turn["text"]), []).append(turn["agent"])
        return [
            f"{', '.join(names)} share a model and gave identical first replies, so their votes are not independent."
            for (_, text), names in alike.items()
            if text and len(names) > 1
        ]


def _call_on(name: str, state: State) -> Send:
    heard = transcript.heard_by(state, name)
    return Send("agent", Briefing(task=state["task"], round=state["round"] + 1, agent=name, heard=heard))


def _failed(turns: Sequence[Turn]) -> list[Turn]:
    return [turn for turn in turns if turn["abstained"] == "failed"]
