"""Every defence and baseline by name, as graphs with one input and one output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.runnables import Runnable
from langgraph.types import Checkpointer

from unsway.agents.agent import MAX_AGENTS, Agent, Member
from unsway.agents.speakers.choosing import speaker_for
from unsway.errors import InputError
from unsway.graphs.base import Graph, compile_graph, new_graph
from unsway.graphs.baselines import Preparation, Solo
from unsway.graphs.debate.graph import Debate
from unsway.graphs.sacd import SacdLoop
from unsway.graphs.settings import DEBATE_PLUS, MAX_ROUNDS, DebateSettings
from unsway.graphs.state import MethodState
from unsway.graphs.team.graph import add_cleaning
from unsway.prompts import baselines as prompts
from unsway.runtime.json_replies import ATTEMPTS
from unsway.runtime.settings import require_count
from unsway.types import Adjacency, MethodName, TeamOutput, Topology, TopologyName


@dataclass(frozen=True)
class Method:
    sacd: Mapping[str, Any] | None = None
    steering: Literal["off", "on", "if local"] = "off"
    team: Literal["debate", "vote"] | None = None
    interventions: DebateSettings = field(default_factory=DebateSettings)
    preparations: Sequence[Preparation] = ()
    advice: str = ""
    rewriting: str = ""

    def calls(self, agents: int, rounds: int) -> tuple[int, int]:
        """The fewest and the most calls for one question."""
        fewest = agents * rounds if self.team else 1 + len(self.preparations)
        most = fewest + (2 * agents * (rounds - 1) if self.interventions.get("refute") else 0)
        fewest = agents if self.interventions.get("stop_when") else fewest
        if self.sacd and self.sacd["detector"] == "llm":
            determines, analyses = self.sacd.get("determination", True), self.sacd.get("analysis", True)
            return fewest + 1, most + ATTEMPTS * (1 + determines + analyses) * (3 if determines else 1)
        return fewest, most


_BUILT_IN, _PROMPTED = {"detector": "builtin"}, {"detector": "llm"}
METHODS = {
    "vanilla": Method(),
    "few-shot": Method(),
    "cot": Method(preparations=["think"]),
    "reflexion": Method(preparations=["attempt", "reflect"]),
    "zero-shot-debias": Method(advice=prompts.BE_MINDFUL),
    "few-shot-debias": Method(advice=prompts.CONTRASTS),
    "self-help": Method(preparations=["rewrite"], rewriting=prompts.SELF_HELP),
    "s2a": Method(preparations=["rewrite"], rewriting=prompts.SYSTEM_2),
    "sacd-llm": Method(sacd=_PROMPTED),
    "sacd-no-determination": Method(sacd=_PROMPTED | {"determination": False}),
    "sacd-no-analysis": Method(sacd=_PROMPTED | {"analysis": False}),
    "sacd-no-both": Method(sacd=_PROMPTED | {"determination": False, "analysis": False}),
    "sacd": Method(sacd=_BUILT_IN),
    "molace": Method(steering="on"),
    "sacd+molace": Method(sacd=_BUILT_IN, steering="on"),
    "vote": Method(team="vote"),
    "debate": Method(team="debate"),
    "debate+": Method(team="debate", interventions=DEBATE_PLUS),
    "molace-debate": Method(team="debate", steering="on"),
    "team": Method(sacd=_BUILT_IN, team="debate", interventions=DEBATE_PLUS, steering="if local"),
    "debate+prune": Method(team="debate", interventions={"prune": True}),
    "debate+refute": Method(team="debate", interventions={"refute": True}),
    "debate+stop": Method(team="debate", interventions={"stop_when": "confident"}),
}
PARTS = ("debate+prune", "debate+refute", "debate+stop")
"""Left out of "all", so that a stored run of "all" still resumes."""


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"Unknown method {name!r}. Choose from: {', '.join(METHODS)}.")
    return METHODS[name]


def create_method(
    name: MethodName,
    model: str | Runnable[Any, Any],
    *,
    topology: TopologyName | Adjacency | Topology = "full",
    agents: int = 3,
    rounds: int = 2,
    shots: Sequence[Mapping[str, Any]] = (),
    system: str | None = None,
    checkpointer: Checkpointer = None,
) -> Graph[TeamOutput]:
    """Make a defence or a baseline by its name.

    Args:
        name: docs/evaluation.md describes each. The method decides whether a local model is steered.
        model: Answers, for every agent. Anything that `Agent` takes.
        topology: Who hears whom, in a method that debates.
        agents: How many, in a method that debates or votes.
        rounds: Likewise.
        shots: The solved examples of "few-shot", each with a `question`, an `answer` and optionally a `context`.
        system: A system message for the model that answers.
        checkpointer: Any LangGraph checkpointer.

    Returns:
        A graph with the input and output of `create_team`'s.

    Example:
        >>> from unsway import ScriptedChatModel
        >>> create_method("vanilla", ScriptedChatModel(replies="Answer: 4")).invoke({"question": "2 + 2?"})["answer"]
        '4'
    """
    method, speaker = method_named(name), speaker_for(model)
    if method.steering == "on" and not speaker.can_be_steered:
        raise InputError(f"The method {name!r} steers a local model: give one as molace:ID_OR_FOLDER.")
    speaker = speaker.with_steering(method.steering != "off")
    opening = [SystemMessage(system)] if system else []
    answering: Debate | Solo
    if method.team:
        answering = _debate(method, speaker.model, topology, agents, rounds, opening)
        builder = new_graph(MethodState, TeamOutput, answering.preflight)
    else:
        advice = prompts.solved(shots or prompts.SHOTS) if name == "few-shot" else method.advice
        member = Member("model", speaker, opening=opening)
        answering = Solo(member, method.preparations, advice, method.rewriting, sends_turns=method.sacd is None)
        builder = new_graph(MethodState, TeamOutput)
    if method.sacd is None:
        builder.add_edge("prepare", answering.first_node)
    else:
        cleaning = SacdLoop({**method.sacd, "model": speaker.model if method.sacd["detector"] == "llm" else None})
        add_cleaning(builder, cleaning, answering.first_node)
    answering.add_to(builder)
    return compile_graph(builder, name, checkpointer, answering.described if isinstance(answering, Debate) else None)


def _debate(
    method: Method,
    model: Runnable[Any, Any],
    topology: TopologyName | Adjacency | Topology,
    agents: int,
    rounds: int,
    opening: Sequence[BaseMessage],
) -> Debate:
    require_count("agents", agents, MAX_AGENTS)
    require_count("rounds", rounds, MAX_ROUNDS)
    if method.team == "vote":  # as many calls as the debate, and no talking
        agents, rounds = agents * rounds, 1
    members = [Agent(f"agent-{number + 1}", model) for number in range(agents)]
    return Debate(
        members, {"topology": topology, "rounds": rounds, "stop_on_consensus": False, **method.interventions}, opening
    )
