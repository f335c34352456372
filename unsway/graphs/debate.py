"""Debate: agents answer in parallel, read their neighbours' earlier turns, and answer again."""

from collections.abc import Sequence
from typing import Any, Unpack

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langgraph.graph import END
from langgraph.types import Checkpointer, Send
from typing_extensions import TypedDict

from unsway.agents.agent import Agent, Member, assemble
from unsway.agents.models import resolve_model
from unsway.agents.turn import Manner, respond
from unsway.errors import InputError, RunError, require_count
from unsway.graphs import hearing
from unsway.graphs.pruning import Pruner, prunings
from unsway.graphs.refutation import refute
from unsway.graphs.state import DebateOutput, State, Turn
from unsway.graphs.topologies import Adjacency, Topology, neighbours
from unsway.graphs.voting import Rule, apply_rule, ballots, count_votes
from unsway.graphs.wiring import Builder, Graph, StepsNode, Update, compile_graph, new_graph
from unsway.prompts import debate as prompts
from unsway.steps import Steps

MOST_ROUNDS = 100
DECISIONS = ("majority", "confidence", "judge")


class DebateSettings(TypedDict, total=False):
    topology: str | Adjacency | Topology
    rounds: int
    decision: str | Rule
    judge: str | BaseChatModel | None
    stop_on_consensus: bool
    anonymous: bool
    rotate_options: bool
    prune: bool | str | Pruner | Sequence[str | Pruner]
    refute: bool
    critic: str | BaseChatModel | None
    embeddings: Embeddings | None
    quorum: int | None


def create_debate(
    agents: Sequence[Agent], *, checkpointer: Checkpointer = None, **settings: Unpack[DebateSettings]
) -> Graph:
    """A graph from `question` (with optional `options` and `context`) to `answer`, `votes` and `turns`.

    Args:
        topology: "full" (the default), "ring", "star" (the first agent is the hub), "chain", "isolated",
            a mapping from each name to the names it hears, or a function from the names to such a mapping.
        rounds: 2 by default. The first answers are round 1.
        decision: "majority" (the default), "confidence", "judge", or a function of the last round's turns.
        judge: The judge's model; by default the first agent's.
        stop_on_consensus: End early once every agent gives the same answer.
        anonymous: Hide who said what, an agent's own turn included. On by default.
        rotate_options: Show each remote agent the options in another order.
        prune: True, "quality", "diversity", a function `(question, turns) -> turns`, or a list of these.
        refute: Have a critic correct each turn before it is passed on.
        critic: The critic's model; by default the first agent's.
        embeddings: For pruning; by default all-MiniLM-L6-v2.
        quorum: How many agents' models must reply in a round; by default half.
    """
    builder = new_graph(DebateOutput)
    builder.add_edge("prepare", Debate(agents, **settings).wire(builder))
    return compile_graph(builder, "debate", checkpointer)


class Debate:
    def __init__(
        self,
        agents: Sequence[Agent],
        *,
        topology: str | Adjacency | Topology = "full",
        rounds: int = 2,
        decision: str | Rule = "majority",
        judge: str | BaseChatModel | None = None,
        stop_on_consensus: bool = False,
        anonymous: bool = True,
        rotate_options: bool = False,
        prune: bool | str | Pruner | Sequence[str | Pruner] = False,
        refute: bool = False,
        critic: str | BaseChatModel | None = None,
        embeddings: Embeddings | None = None,
        quorum: int | None = None,
    ) -> None:
        require_count("rounds", rounds, MOST_ROUNDS)
        if not callable(decision) and decision not in DECISIONS:
            raise InputError(f"Unknown decision rule {decision!r}. Choose from: {', '.join(DECISIONS)}.")
        if judge is not None and decision != "judge":
            raise InputError("A judge is only asked with decision='judge'.")
        members = assemble(agents)
        self.members = {member.name: member for member in members}
        self.hears = neighbours(topology, list(self.members))
        self.quorum = (len(members) + 1) // 2 if quorum is None else quorum
        require_count("quorum", self.quorum, len(members))
        self.rounds, self.decision, self.stop_on_consensus = rounds, decision, stop_on_consensus
        self.anonymous, self.rotate_options = anonymous, rotate_options
        self.prunings = prunings(prune, embeddings)
        self.critic = _official("critic", critic, members[0]) if refute else None
        self.judge = _official("judge", judge, members[0]) if decision == "judge" else None

    def wire(self, builder: Builder) -> str:
        """Add the debate, through to the end of the graph. Returns its first node."""
        # One node serves all agents, so that their names need not be valid node names.
        builder.add_node("open_round", lambda state: {})
        builder.add_node("agent", StepsNode(self._speak))
        builder.add_node("close_round", self._close_round)
        builder.add_node("decide", StepsNode(self._decide))
        builder.add_conditional_edges("open_round", self._call_on_agents, ["agent"])
        builder.add_edge("agent", "close_round")
        builder.add_edge("decide", END)
        following = "open_round"
        if self.critic is not None:
            builder.add_node("choose_reviews", lambda state: {})
            builder.add_node("refute", StepsNode(self._refute))
            builder.add_conditional_edges("choose_reviews", self._call_on_critic, ["refute", following])
            builder.add_edge("refute", following)
            following = "choose_reviews"
        for pruning in reversed(self.prunings):
            builder.add_node(f"prune_{pruning.name}", pruning)
            builder.add_edge(f"prune_{pruning.name}", following)
            following = f"prune_{pruning.name}"
        builder.add_conditional_edges("close_round", _goes_on, {"again": following, "done": "decide"})
        return "open_round"

    def _call_on_agents(self, state: State) -> list[Send]:
        shared = {"task": state["task"], "round": state["round"] + 1}
        return [
            Send("agent", shared | {"agent": name, "heard": hearing.heard_by(state, name)}) for name in self.members
        ]

    def _speak(self, call: dict[str, Any]) -> Steps[Update]:
        name = call["agent"]
        who = {"agent": name, "round": call["round"]}
        manner = Manner(list(self.members).index(name) * self.rotate_options, self.decision == "confidence")
        notes = hearing.notes_on(call["heard"], name, self.anonymous)
        response = yield from respond(self.members[name], call["task"], notes, who | {"role": "agent"}, manner)
        heard = [{"agent": each["agent"], "round": each["round"]} for each in call["heard"] if response["trimmed"] != 0]
        return {"turns": [who | response | {"heard": heard}]}

    def _close_round(self, state: State) -> Update:
        turns, number = self._last_round(state), state["round"] + 1
        failed = [turn for turn in turns if turn["error"]]
        if len(turns) - len(failed) < self.quorum:
            raise RunError(
                f"Only {len(turns) - len(failed)} of {len(turns)} agents replied in round {number}, below the "
                f"quorum of {self.quorum}. Agent {failed[0]['agent']!r}: {failed[0]['error']}"
            )
        warnings = [f"{turn['agent']} abstained in round {number}: {turn['error']}" for turn in failed]
        cast = set(ballots(turns, state["task"]))
        stopped = ""
        if number == self.rounds:
            stopped = "rounds"
        elif self.stop_on_consensus and len(cast) == 1 and None not in cast:
            stopped = "consensus"
        return {
            "round": number,
            "stopped": stopped,
            "pools": {} if stopped else hearing.pools(state, self.hears, all_rounds=bool(self.prunings)),
            "warnings": warnings + (self._copies(turns) if number == 1 else []),
        }

    def _copies(self, turns: list[Turn]) -> list[str]:
        alike: dict[tuple[str, str], list[str]] = {}
        for turn in turns:
            alike.setdefault((self.members[turn["agent"]].twin_of or turn["agent"], turn["text"]), []).append(
                turn["agent"]
            )
        return [
            f"{', '.join(names)} share a model and gave identical first replies, so their votes are not independent."
            for (_, text), names in alike.items()
            if text and len(names) > 1
        ]

    def _call_on_critic(self, state: State) -> list[Send] | str:
        reviewed = {(each["agent"], each["round"]) for each in state["corrections"]}
        turns = [state["turns"][place] for place in sorted({each for pool in state["pools"].values() for each in pool})]
        unreviewed = [turn for turn in turns if (turn["agent"], turn["round"]) not in reviewed]
        return [Send("refute", {"task": state["task"], "turn": turn}) for turn in unreviewed] or "open_round"

    def _refute(self, call: dict[str, Any]) -> Steps[Update]:
        assert self.critic is not None
        return {"corrections": [(yield from refute(self.critic, call["task"], call["turn"]))]}

    def _decide(self, state: State) -> Steps[Update]:
        turns, task = self._last_round(state), state["task"]
        outcome = count_votes(turns, task, by_confidence=self.decision == "confidence")
        if callable(self.decision):
            outcome["answer"] = apply_rule(self.decision, turns, task)
        elif self.judge is not None and outcome["votes"]:
            texts = sorted(hearing.spelled_out(turn, task["options"]) for turn in turns if turn["text"])
            ruling = yield from respond(
                self.judge,
                task,
                lambda limit: prompts.judging([hearing.shortened(text, limit) for text in texts]),
                {"role": "judge", "round": state["round"]},
            )
            if ruling["answer"] is None:
                outcome["warnings"] = [f"The judge gave no answer ({ruling['abstained']}), so the majority decided."]
            else:
                outcome["answer"] = ruling["answer"]
        return outcome

    def _last_round(self, state: State) -> list[Turn]:
        return state["turns"][-len(self.members) :]


def _official(role: str, model: str | BaseChatModel | None, first: Member) -> Member:
    if model is None:
        return Member(role, first.model, context_window=first.context_window)
    return Member(role, resolve_model(model))


def _goes_on(state: State) -> str:
    return "done" if state["stopped"] else "again"
