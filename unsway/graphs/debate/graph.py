"""Debate: agents answer in parallel, read their neighbours' earlier turns, and answer again."""

from collections.abc import Sequence
from typing import Any, Unpack

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langgraph.types import Checkpointer, Send
from typing_extensions import TypedDict

from unsway.agents.agent import Agent, Member, assemble
from unsway.agents.models import resolve_model
from unsway.agents.turn import Manner, respond
from unsway.errors import InputError, RunError, require_count
from unsway.graphs.debate import transcript
from unsway.graphs.debate.budget import Budget
from unsway.graphs.debate.deciding import DECISIONS, Decision
from unsway.graphs.debate.pruning import Pruner, prunings
from unsway.graphs.debate.refutation import Refutation
from unsway.graphs.debate.topologies import Adjacency, Topology, neighbours
from unsway.graphs.debate.voting import Rule, ballots
from unsway.graphs.state import DebateOutput, State, Turn, last_round
from unsway.graphs.wiring import Builder, Graph, Quick, StepsNode, Update, compile_graph, is_resumed, new_graph
from unsway.runtime.limits import Limits
from unsway.runtime.steps import Steps

MAX_ROUNDS = 100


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
    ask_on_tie: bool
    max_calls: int | None
    max_total_tokens: int | None
    timeout: float | None
    max_concurrency: int | None
    requests_per_second: float | None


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
        ask_on_tie: Interrupt, so that a person breaks a tie. Needs a checkpointer.
        max_calls: No further round starts that would pass this many calls. `stopped` is then "budget".
        max_total_tokens: Likewise for tokens, read and written.
        timeout: Seconds that one attempt at a call may take.
        max_concurrency: Calls in flight at once, over all runs of this graph.
        requests_per_second: Calls started per second, over all runs of this graph.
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
        ask_on_tie: bool = False,
        max_calls: int | None = None,
        max_total_tokens: int | None = None,
        timeout: float | None = None,
        max_concurrency: int | None = None,
        requests_per_second: float | None = None,
    ) -> None:
        require_count("rounds", rounds, MAX_ROUNDS)
        if not callable(decision) and decision not in DECISIONS:
            raise InputError(f"Unknown decision rule {decision!r}. Choose from: {', '.join(DECISIONS)}.")
        if judge is not None and decision != "judge":
            raise InputError("A judge is only asked with decision='judge'.")
        members = assemble(agents)
        self.members = {member.name: member for member in members}
        self.hears = neighbours(topology, list(self.members))
        self.quorum = (len(members) + 1) // 2 if quorum is None else quorum
        require_count("quorum", self.quorum, len(members))
        self.rounds, self.stop_on_consensus = rounds, stop_on_consensus
        self.anonymous, self.rotate_options = anonymous, rotate_options
        self.budget = Budget(max_calls, max_total_tokens, len(members))
        self.limits = Limits(timeout, max_concurrency, requests_per_second)
        self.prunings = prunings(prune, embeddings)
        self.critic = _official("critic", critic, members[0]) if refute else None
        ruler = _official("judge", judge, members[0]) if decision == "judge" else None
        self.decision = Decision(decision, ruler, ask_on_tie, self.budget, self.limits)

    def wire(self, builder: Builder) -> str:
        """Add the debate, through to the end of the graph. Returns its first node."""
        # One node serves all agents, so that their names need not be valid node names.
        builder.add_node("open_round", Quick())
        builder.add_node("agent", StepsNode(self._speak, self.limits))
        builder.add_node("close_round", StepsNode(self._close_round, self.limits))
        builder.add_conditional_edges("open_round", Quick(self._call_on_agents), ["agent"])
        builder.add_edge("agent", "close_round")
        following = "open_round"
        if self.critic is not None:
            following = Refutation(self.critic, self.budget, self.limits).wire(builder, following)
        for pruning in reversed(self.prunings):
            builder.add_node(f"prune_{pruning.name}", pruning)
            builder.add_edge(f"prune_{pruning.name}", following)
            following = f"prune_{pruning.name}"
        builder.add_conditional_edges(
            "close_round", Quick(_goes_on), {"again": following, "done": self.decision.wire(builder)}
        )
        return "open_round"

    def _call_on_agents(self, state: State) -> list[Send]:
        return [Send("agent", _briefing(state, name)) for name in self.members]

    def _speak(self, call: dict[str, Any]) -> Steps[Update]:
        name = call["agent"]
        who = {"agent": name, "round": call["round"]}
        manner = Manner(list(self.members).index(name) * self.rotate_options, self.decision.rule == "confidence")
        notes = transcript.notes_on(call["heard"], self.members[name], self.anonymous)
        response = yield from respond(self.members[name], call["task"], notes, who | {"role": "agent"}, manner)
        heard = [{"agent": each["agent"], "round": each["round"]} for each in call["heard"] if response["trimmed"] != 0]
        return {"turns": [who | response | {"heard": heard}]}

    def _close_round(self, state: State) -> Steps[Update]:
        turns, number = last_round(state), state["round"] + 1
        retried = []
        if is_resumed() and self._lacks_quorum(turns):  # or the stored failures would fail the run for ever
            for place, turn in enumerate(turns):
                if turn["error"]:
                    (turns[place],) = (yield from self._speak(_briefing(state, turn["agent"])))["turns"]
                    retried.append(turns[place])
        failed = [turn for turn in turns if turn["error"]]
        if self._lacks_quorum(turns):
            raise RunError(
                f"Only {len(turns) - len(failed)} of {len(turns)} agents replied in round {number}, below the "
                f"quorum of {self.quorum}. Agent {failed[0]['agent']!r}: {failed[0]['error']}"
            )
        state = state | {"turns": state["turns"][: -len(turns)] + turns}
        warnings = [f"{turn['agent']} abstained in round {number}: {turn['error']}" for turn in failed]
        warnings += self._copies(turns) if number == 1 else []
        stopped = self._reason_to_stop(state, turns, number)
        if stopped == "budget":
            warnings.append(f"The budget ended the debate after round {number} of {self.rounds}.")
        pools = {} if stopped else transcript.pools(state, self.hears, all_rounds=bool(self.prunings))
        update = {"round": number, "stopped": stopped, "pools": pools, "warnings": warnings}
        return update | ({"turns": retried} if retried else {})

    def _lacks_quorum(self, turns: list[Turn]) -> bool:
        return sum(not turn["error"] for turn in turns) < self.quorum

    def _reason_to_stop(self, state: State, turns: list[Turn], number: int) -> str:
        if number == self.rounds:
            return "rounds"
        cast = set(ballots(turns, state["task"]))
        if self.stop_on_consensus and len(cast) == 1 and None not in cast:
            return "consensus"
        return "budget" if self.budget.calls_left(state) < len(turns) else ""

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


def _briefing(state: State, name: str) -> dict[str, Any]:
    return {
        "task": state["task"],
        "round": state["round"] + 1,
        "agent": name,
        "heard": transcript.heard_by(state, name),
    }


def _official(role: str, model: str | BaseChatModel | None, first: Member) -> Member:
    if model is None:
        return Member(role, first.model, context_window=first.context_window)
    return Member(role, resolve_model(model))


def _goes_on(state: State) -> str:
    return "done" if state["stopped"] else "again"
