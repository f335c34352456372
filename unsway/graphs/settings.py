"""Every setting of the graphs: its type, its default, and the plain data that it takes."""

import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from pydantic import BeforeValidator, Field
from typing_extensions import TypedDict

from unsway.agents.agent import Agent
from unsway.graphs.debate.fit import TeamFit
from unsway.prompts.debate import DebatePrompts
from unsway.runtime.settings import Positive, Probability, Setting, count
from unsway.types import (
    Adjacency,
    DebateProtocol,
    DecisionName,
    DecisionRule,
    Detector,
    DetectorName,
    ProtocolName,
    Pruner,
    PrunerName,
    Reader,
    ReaderName,
    StopRule,
    StopRuleName,
    Topology,
    TopologyName,
)


def _split_at_commas(names: Any) -> Any:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


MAX_ROUNDS = 100
_Names = Annotated[list[str], Field(min_length=1), BeforeValidator(_split_at_commas)]
Model = str | BaseChatModel
JudgeOrCritic = str | Runnable[Any, Any] | Agent


class DebateSettings(TypedDict, total=False):
    """The keyword arguments of `create_debate`."""

    topology: Annotated[TopologyName | Adjacency | Topology, Setting("full", TopologyName | dict[str, list[str]])]
    """Who hears whom. In a star the first agent is the hub."""
    rounds: Annotated[int | None, Setting(None, count(MAX_ROUNDS) | None)]
    """The most that are held; the first answers are round 1. By default 2, and 1 with a `fit`."""
    fit: Annotated[TeamFit | str | os.PathLike[str] | None, Setting(None, str | None)]
    """What `fit_team` gave, or its file. It sets the weights, whom to ask first, and the confidence."""
    min_confidence: Annotated[float | None, Setting(None, Probability | None)]
    """Below it there is no answer."""
    when_unsure: Annotated[Literal["ask"] | Agent | None, Setting(None, Literal["ask"] | None)]
    """Below `min_confidence`, interrupt for a person, or call this agent."""
    decision: Annotated[DecisionName | DecisionRule, Setting("majority", DecisionName)]
    judge: Annotated[JudgeOrCritic | None, Setting(None, str | None)]
    """Rules, synthesises and writes the structured response. By default the first agent's model."""
    protocol: Annotated[ProtocolName | DebateProtocol, Setting("debate", ProtocolName)]
    """With "advocates" each option has one, who does not vote, before the judge."""
    response_format: Annotated[type | Mapping[str, Any] | None, Setting(None, dict[str, Any] | None)]
    """A pydantic model, a dataclass, a TypedDict or a JSON schema for `structured_response`."""
    stop_when: Annotated[StopRuleName | StopRule | None, Setting(None, StopRuleName | None)]
    """Asked after each round. "confident" ends the debate once all agents agree and are sure."""
    stop_on_consensus: Annotated[bool | None, Setting(None, bool | None)]
    """End once every agent gives the same answer. On by default, unless there is a `stop_when` or a `protocol`."""
    anonymous: Annotated[bool, Setting(True, bool)]
    """Hide who said what, an agent's own turn included."""
    rotate_options: Annotated[bool, Setting(False, bool)]
    """Show each remote agent the options in another order."""
    prune: Annotated[
        bool | PrunerName | Pruner | Sequence[PrunerName | Pruner], Setting(False, PrunerName | bool | list[PrunerName])
    ]
    """Withhold some turns between rounds. True is quality, then diversity."""
    refute: Annotated[bool, Setting(False, bool)]
    """Have a critic correct each turn before it is passed on."""
    critic: Annotated[JudgeOrCritic | None, Setting(None, str | None)]
    """By default the first agent's model."""
    embeddings: Annotated[Embeddings | str | None, Setting(None, str | None)]
    """For pruning: an object, or the name of a sentence-transformers model. By default all-MiniLM-L6-v2."""
    readers: Annotated[Sequence[ReaderName | Reader] | None, Setting()]
    """How a reply becomes a vote: these are tried in order."""
    prompts: Annotated[DebatePrompts | None, Setting()]
    quorum: Annotated[int | None, Setting(None, count(10**12) | None)]
    """How many agents' models must reply in a round; by default half."""
    ask_on_tie: Annotated[bool, Setting(False, bool)]
    """Interrupt, so that a person breaks a tie. Needs a checkpointer."""
    max_calls: Annotated[int | None, Setting(None, count(10**12) | None)]
    """No call is made beyond this many, and no round starts that they would not cover."""
    max_total_tokens: Annotated[int | None, Setting(None, count(10**12) | None)]
    """Likewise for tokens, read and written."""
    timeout: Annotated[float | None, Setting(None, Positive | None)]
    """Seconds that one attempt at a call may take."""
    max_concurrency: Annotated[int | None, Setting(None, count(100_000) | None)]
    """Calls in flight at once, over all runs of the graph; by default 256."""
    requests_per_second: Annotated[float | None, Setting(None, Positive | None)]
    """Calls started per second, over all runs of the graph."""


class SacdOptions(TypedDict, total=False):
    """The keyword arguments of `create_sacd`, `debias` and `DebiasMiddleware`."""

    detector: Annotated[DetectorName | Detector | None, Setting(None, DetectorName | None)]
    """By default "cascade" with a remote model, and "builtin" otherwise."""
    threshold: Annotated[float | None, Setting(None, Probability | None)]
    """The confidence from which pressure is acted on. Higher changes less."""
    types: Annotated[Sequence[str] | None, Setting(None, _Names | None)]
    """Act only on these bias types, such as `["bandwagon"]`."""
    max_iterations: Annotated[int, Setting(3, count(20))]
    determination: Annotated[bool, Setting(True, bool)]
    """False is the paper's ablation: one pass, with no loop."""
    analysis: Annotated[bool, Setting(True, bool)]
    """False is the paper's ablation: no bias types. With both False, this is self-help."""
    debias_context: Annotated[bool, Setting(False, bool)]
    """Clean `context` too. By default the document being judged is left alone."""
    approve: Annotated[bool, Setting(False, bool)]
    """If the question changed, interrupt for a person. Needs a checkpointer."""
    examples: Annotated[Mapping[str, Sequence[str]] | None, Setting(None, dict[str, list[str]] | None)]
    """Sentences for bias types of your own. Those under "clean" are never flagged."""
    embeddings: Annotated[Embeddings | str | None, Setting(None, str | None)]
    """Compares sentences with `examples`."""


class SacdSettings(SacdOptions, total=False):
    """What a team takes as `sacd=`."""

    model: Annotated[Model | None, Setting(None, str | None)]
    """Judges and rewrites sentences. Without one, pressure is cut out and no chat model is called."""


class TeamSettings(DebateSettings, total=False):
    """The keyword arguments of `create_team` and `load_team`."""

    sacd: Annotated[SacdSettings | bool | None, Setting()]
    """False leaves the question as it is."""


DEBATE_PLUS: DebateSettings = {"prune": True, "refute": True}


def with_debate_plus(given: Mapping[str, Any]) -> dict[str, Any]:
    """In a team, giving `embeddings` turns pruning on, and giving a `critic` turns refutation on."""
    asked = {"prune": given.get("embeddings") is not None, "refute": given.get("critic") is not None}
    return {**given, **{name: is_on for name, is_on in asked.items() if given.get(name) is None}}
