"""One round: every agent takes a turn, and the debate learns whether it goes on."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, NotRequired

from langgraph.types import Send

from unsway.agents.agent import Member
from unsway.agents.candidates import orders_for
from unsway.agents.responses import respond, turn_of
from unsway.agents.speakers.protocol import AnswerFormat, format_for
from unsway.errors import RunError, pick
from unsway.graphs.chat import with_conversation
from unsway.graphs.conversation.second_opinion import own_opinion, with_note
from unsway.graphs.debate import transcript
from unsway.graphs.debate.budget import Budget, calls_per_round
from unsway.graphs.debate.protocols import PROTOCOLS, roles_in_round
from unsway.graphs.debate.topologies import neighbours
from unsway.graphs.debate.voting import STOP_RULES, all_agree, ballots_by_name
from unsway.graphs.debate.weighing import Weighing
from unsway.graphs.settings import DebateSettings
from unsway.graphs.state import DebateState, FinishedTools, last_round, turn_key
from unsway.runtime.callables import call_plugin
from unsway.runtime.metering import Allowance
from unsway.runtime.replies import add_usage
from unsway.runtime.settings import require_count
from unsway.runtime.steps import Steps
from unsway.types import Role, StopReason, Task, Turn, TurnId


class Briefing(TurnId):
    """All that an agent needs for one turn."""

    task: Task
    heard: list[transcript.HeardTurn]
    played_by: NotRequired[str]
    instruction: NotRequired[str]
    votes: NotRequired[bool]
    candidate_orders: NotRequired[list[int]]
    finished_tools: NotRequired[list[dict[str, Any]]]
    second_opinion: NotRequired[str]
    allowance: NotRequired[Allowance]


class Rounds:
    def __init__(
        self,
        members: Sequence[Member],
        settings: DebateSettings,
        answer_format: AnswerFormat,
        budget: Budget,
        pools_all_rounds: bool,
        weighing: Weighing | None,
    ) -> None:
        self._last, self._weighing = settings["rounds"] or 1, weighing
        self._quorum = (len(members) + 1) // 2 if settings["quorum"] is None else settings["quorum"]
        require_count("quorum", self._quorum, len(members))
        self._members = {member.name: member for member in members}
        self._hears = neighbours(settings["topology"], list(self._members))
        self._protocol = pick("protocol", settings["protocol"], PROTOCOLS)
        self._stop_rule = settings["stop_when"] and pick("stop rule", settings["stop_when"], STOP_RULES)
        self._answer_format = answer_format
        self._settings, self._budget, self._pools_all_rounds = settings, budget, pools_all_rounds

    @property
    def largest_pool(self) -> int:
        """The most turns that pruning may have to choose from."""
        return (1 + max(map(len, self._hears.values()))) * (self._last - 1)

    def call_on_agents(self, state: DebateState) -> list[Send]:
        briefings = self._briefings(state)
        if self._weighing and state["round"] == 0:
            briefings = [briefing for briefing in briefings if briefing["agent"] in self._still_to_ask(state)]
        return self._sent(briefings, state)

    def call_on_failed_agents(self, state: DebateState) -> list[Send]:
        failed = {turn["agent"] for turn in _failed(last_round(state))}
        tools = {turn_key(record): record["messages"] for record in state["finished_tools"]}
        again = [briefing for briefing in self._briefings(state) if briefing["agent"] in failed]
        return self._sent([one | {"finished_tools": tools.get(turn_key(one), [])} for one in again], state)

    def _sent(self, briefings: list[Briefing], state: DebateState) -> list[Send]:
        is_one_call = "question_id" not in state["task"] and not state["task"].get("has_candidates")
        models = (self._members[briefing.get("played_by", briefing["agent"])].speaker for briefing in briefings)
        shares = self._budget.shares(state, [not (is_one_call and speaker.makes_one_call) for speaker in models])
        return [
            Send("agent", one | {"allowance": share} if share else one)
            for one, share in zip(briefings, shares, strict=True)
        ]

    def _still_to_ask(self, state: DebateState) -> list[str]:
        """A fitted team asks its members in waves. If it is to debate, all take part once the first two differ."""
        if not self._weighing or state["round"] > 0:
            return []
        task, cast = state["task"], ballots_by_name(state["turns"], state["task"])
        if (
            cast
            and self._last > 1
            and not (self._weighing.first_two_agree(cast) and self._settings["stop_on_consensus"])
        ):
            return [name for name in self._members if name not in cast]
        return self._weighing.next_to_ask(cast, len(task["options"]), self._settings["min_confidence"])

    def speak(self, briefing: Briefing) -> Steps[DebateState]:
        tools = list(briefing.get("finished_tools", []))
        turn = yield from self.take_turn(briefing, tools)
        if not _failed([turn]):
            return {"turns": [turn]}
        record = FinishedTools(agent=turn["agent"], round=turn["round"], messages=tools)
        return {"turns": [turn], "failed_in_round": turn["round"], "finished_tools": [record] if tools else []}

    def take_turn(self, briefing: Briefing, finished_tools: list[dict[str, Any]]) -> Steps[Turn]:
        name, number, task = briefing["agent"], briefing["round"], with_conversation(briefing["task"])
        member = self._members[briefing.get("played_by", name)]
        if name != member.name or "instruction" in briefing:
            member = replace(
                member, name=name, persona=f"{member.persona}\n\n{briefing.get('instruction', '')}".strip()
            )
        answer_format = self._format_of(briefing)
        notes = transcript.notes_on(briefing["heard"], member, self._settings["anonymous"], answer_format.prompts)
        metadata = {"agent": name, "round": number, "role": "agent"}
        opinion, spent = briefing.get("second_opinion"), None
        if "context_afresh" in task and number == 1 and not member.speaker.may_run_tools:
            afresh = yield from own_opinion(member, task, metadata, answer_format)
            opinion, spent = afresh["answer"], afresh["usage"]
        response = yield from respond(member, with_note(task, opinion), notes, metadata, answer_format, finished_tools)
        if spent:
            response["usage"] = add_usage(spent, response["usage"])
        shown = [] if response["trimmed"] == 0 else briefing["heard"]
        heard = [TurnId(agent=turn["agent"], round=turn["round"]) for turn in shown if not turn.get("is_pruned")]
        turn = turn_of(name, number, response, heard)
        if answers := [TurnId(agent=each["agent"], round=each["round"]) for each in shown if each.get("is_pruned")]:
            turn["heard_answers"] = answers
        if not briefing.get("votes", True):
            turn |= {"answer": None, "votes": False}
        if len(orders := briefing.get("candidate_orders", [])) == 1 and turn["answer"] is not None:
            turn["position"] = (task["options"].index(turn["answer"]) - orders[0]) % len(task["options"])
        if opinion:
            turn["second_opinion"] = opinion
        if "played_by" in briefing:
            turn["played_by"] = briefing["played_by"]
        return turn

    def _briefings(self, state: DebateState) -> list[Briefing]:
        task, number = state["task"], state["round"] + 1
        roles = roles_in_round(self._protocol, list(self._members), task, number)
        voters = [role for role in roles if role.votes]
        if self._weighing:  # so that the first two see candidates in different orders
            voters = [Role(name) for name in self._weighing.weights]
        opinions = {turn["agent"]: turn["second_opinion"] for turn in state["turns"] if "second_opinion" in turn}
        briefings = []
        for role in roles:
            heard = transcript.heard_by(state, role.agent, self._answer_format.prompts)
            briefing = Briefing(task=task, round=number, agent=role.name or role.agent, heard=heard)
            if briefing["agent"] in opinions:
                briefing["second_opinion"] = opinions[briefing["agent"]]
            if role.name:
                briefing["played_by"] = role.agent
            if role.instruction:
                briefing["instruction"] = role.instruction
            if not role.votes:
                briefing["votes"] = False
            elif task.get("has_candidates"):
                briefing["candidate_orders"] = list(orders_for(voters.index(role), len(voters), len(task["options"])))
            briefings.append(briefing)
        return briefings

    def _format_of(self, briefing: Briefing) -> AnswerFormat:
        if not briefing.get("votes", True):
            return replace(self._answer_format, kind="full")
        if not self._settings["rotate_options"] and "candidate_orders" not in briefing:
            return format_for(briefing["task"], self._answer_format)
        place = list(self._members).index(briefing.get("played_by", briefing["agent"]))
        return replace(
            format_for(briefing["task"], self._answer_format),
            rotation=place if self._settings["rotate_options"] else 0,
            candidate_orders=briefing.get("candidate_orders"),
        )

    def close(self, state: DebateState) -> Steps[DebateState]:
        if self._still_to_ask(state):
            return {}
        turns, number = last_round(state), state["round"] + 1
        failed = _failed(turns)
        if len(turns) - len(failed) < self._quorum_of(turns):
            if state.get("failed_in_round") != number:
                return {}  # the run was resumed, so the round stays open for another try
            raise RunError(
                f"Only {len(turns) - len(failed)} of {len(turns)} agents replied in round {number}, below the "
                f"quorum of {self._quorum}. Agent {failed[0]['agent']!r}: {failed[0]['error']}"
            )
        warnings = [f"{turn['agent']} abstained in round {number}: {turn['error']}" for turn in turns if turn["error"]]
        warnings += [
            f"{turn['agent']} abstained in round {number}: its choice changed with the candidates' order."
            for turn in turns
            if turn["abstained"] == "order"
        ]
        if number == 1:
            warnings += self._warnings_of_copies(turns)
        stopped = yield from self._reason_to_stop(state, turns, number)
        if stopped == "budget":
            when = "in" if any(turn["abstained"] == "budget" for turn in turns) else "after"
            warnings.append(f"The budget ended the debate {when} round {number} of {self._last}.")
        pools = {} if stopped else transcript.pools(state, self._hears, self._pools_all_rounds)
        return {"round": number, "stopped": stopped or "", "pools": pools, "warnings": warnings}

    def _quorum_of(self, turns: list[Turn]) -> int:
        """Members that were not needed have not failed."""
        return min(self._quorum, len(turns)) if not self._weighing else self._quorum - len(self._members) + len(turns)

    def what_follows(self, again: str, state: DebateState) -> str | list[Send]:
        if state["round"] < state["turns"][-1]["round"]:
            return self.call_on_agents(state) if self._still_to_ask(state) else "retry"
        if state["stopped"]:
            return "decide"
        return self.call_on_agents(state) if again == "agent" else again

    def _reason_to_stop(self, state: DebateState, turns: list[Turn], number: int) -> Steps[StopReason | None]:
        if any(turn["abstained"] == "budget" for turn in turns):
            return "budget"
        if number == self._last:
            return "rounds"
        if self._stop_rule and (yield from call_plugin(self._stop_rule, deepcopy(turns), offered=state["task"])):
            return "confident" if self._settings["stop_when"] == "confident" else "rule"
        if self._settings["stop_on_consensus"] and all_agree(turns, state["task"]):
            return "consensus"
        return "budget" if self._budget.calls_left(state) < calls_per_round(state) else None

    def _warnings_of_copies(self, turns: list[Turn]) -> list[str]:
        alike: dict[tuple[str, str], list[str]] = {}
        for turn in turns:
            original = self._members[turn.get("played_by", turn["agent"])].twin_of or turn["agent"]
            alike.setdefault((original, turn["text"]), []).append(turn["agent"])
        return [
            f"{', '.join(names)} share a model and gave identical first replies, so their votes are not independent."
            for (_, text), names in alike.items()
            if text and len(names) > 1
        ]


def _failed(turns: Sequence[Turn]) -> list[Turn]:
    return [turn for turn in turns if turn["abstained"] == "failed"]
