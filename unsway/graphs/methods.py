"""Every defence and baseline by name, as graphs with one input and one output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.language_models import BaseChatModel
from langgraph.types import Checkpointer

from unsway.agents.agent import MAX_AGENTS, Agent, Member
from unsway.agents.models import resolve_model
from unsway.bias.asking import ATTEMPTS
from unsway.errors import InputError, require_count
from unsway.graphs.baselines import Solo
from unsway.graphs.debate.graph import MAX_ROUNDS, Debate
from unsway.graphs.debate.topologies import Adjacency, Topology
from unsway.graphs.sacd import SacdLoop
from unsway.graphs.state import TeamOutput
from unsway.graphs.wiring import Graph, compile_graph, new_graph
from unsway.prompts import baselines as prompts
from unsway.steering.chat import ChatMoLaCE


@dataclass(frozen=True)
class Method:
    sacd: Mapping[str, Any] | None = None
    steering: str = "off"
    """One of "off", "on" and "if local"."""
    team: str = ""
    """One of "debate", "debate+" and "vote", or nothing for one model alone."""
    steps: Sequence[str] = ()
    solo: Mapping[str, str] = field(default_factory=dict)

    def calls(self, agents: int, rounds: int) -> tuple[int, int]:
        """The fewest and the most calls for one question."""
        fewest = agents * rounds if self.team else 1 + len(self.steps)
        most = fewest + (2 * agents * (rounds - 1) if self.team == "debate+" else 0)
        if self.sacd and self.sacd["detector"] == "llm":
            determines, analyses = self.sacd.get("determination", True), self.sacd.get("analysis", True)
            return fewest + 1, most + ATTEMPTS * (1 + determines + analyses) * (3 if determines else 1)
        return fewest, most


_BUILT_IN, _PROMPTED = {"detector": "builtin"}, {"detector": "llm"}
METHODS = {
    "vanilla": Method(),
    "few-shot": Method(),
    "cot": Method(steps=["think"]),
    "reflexion": Method(steps=["attempt", "reflect"]),
    "zero-shot-debias": Method(solo={"advice": prompts.BE_MINDFUL}),
    "few-shot-debias": Method(solo={"advice": prompts.CONTRASTS}),
    "self-help": Method(steps=["rewrite"], solo={"rewriting": prompts.SELF_HELP}),
    "s2a": Method(steps=["rewrite"], solo={"rewriting": prompts.SYSTEM_2}),
    "sacd-llm": Method(sacd=_PROMPTED),
    "sacd-no-determination": Method(sacd=_PROMPTED | {"determination": False}),
    "sacd-no-analysis": Method(sacd=_PROMPTED | {"analysis": False}),
    "sacd-no-both": Method(sacd=_PROMPTED | {"determination": False, "analysis": False}),
    "sacd": Method(sacd=_BUILT_IN),
    "molace": Method(steering="on"),
    "sacd+molace": Method(sacd=_BUILT_IN, steering="on"),
    "vote": Method(team="vote"),
    "debate": Method(team="debate"),
    "debate+": Method(team="debate+"),
    "molace-debate": Method(team="debate", steering="on"),
    "team": Method(sacd=_BUILT_IN, team="debate+", steering="if local"),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"Unknown method {name!r}. Choose from: {', '.join(METHODS)}.")
    return METHODS[name]


def create_method(
    name: str,
    model: str | BaseChatModel,
    *,
    topology: str | Adjacency | Topology = "full",
    agents: int = 3,
    rounds: int = 2,
    shots: Sequence[Mapping[str, Any]] = (),
    checkpointer: Checkpointer = None,
) -> Graph:
    """A defence or a baseline, with the input and output of `create_team`. docs/evaluation.md lists the names.

    The method decides whether a local model is steered. `shots` are the solved examples of "few-shot", each
    with a `question`, an `answer` and optionally a `context`.
    """
    method, builder = method_named(name), new_graph(TeamOutput)
    chat = _steered_as_needed(name, method, resolve_model(model))
    if method.team:
        require_count("agents", agents, MAX_AGENTS)
        require_count("rounds", rounds, MAX_ROUNDS)
        if method.team == "vote":  # as many calls as the debate, and no talking
            agents, rounds = agents * rounds, 1
        members, plus = [Agent(f"agent-{number + 1}", chat) for number in range(agents)], method.team == "debate+"
        first = Debate(members, topology=topology, rounds=rounds, prune=plus, refute=plus).wire(builder)
    else:
        solo = {"advice": prompts.solved(shots or prompts.SHOTS)} if name == "few-shot" else method.solo
        first = Solo(Member("model", chat), **solo).wire(builder, *method.steps)
    if method.sacd is not None:
        first = SacdLoop.of(chat if method.sacd["detector"] == "llm" else None, **method.sacd).wire(builder, first)
    builder.add_edge("prepare", first)
    return compile_graph(builder, name, checkpointer)


def _steered_as_needed(name: str, method: Method, chat: BaseChatModel) -> BaseChatModel:
    if isinstance(chat, ChatMoLaCE):
        return chat.model_copy(update={"alpha": 0 if method.steering == "off" else chat.alpha or None})
    if method.steering == "on":
        raise InputError(f"The method {name!r} steers a local model: give one as molace:ID_OR_FOLDER.")
    return chat
