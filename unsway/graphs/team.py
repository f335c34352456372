"""The three defences together: SACD, then the debate, then the decision."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from langgraph.types import Checkpointer

from unsway.agents.agent import Agent
from unsway.graphs.debate.graph import Debate, DebateSettings
from unsway.graphs.sacd import SacdLoop
from unsway.graphs.state import TeamOutput
from unsway.graphs.wiring import Graph, compile_graph, new_graph


def create_team(
    agents: Sequence[Agent],
    *,
    sacd: Mapping[str, Any] | None = None,
    checkpointer: Checkpointer = None,
    **settings: Unpack[DebateSettings],
) -> Graph:
    """A graph that cleans the question and then debates it. Its output is that of both graphs.

    Takes the settings of `create_debate`, with `prune` and `refute` on by default. `sacd` holds arguments
    for `create_sacd`, such as `{"model": "openai:gpt-4o"}`; without it the built-in detector works alone.
    """
    defaults: DebateSettings = {"prune": True, "refute": True}
    builder = new_graph(TeamOutput)
    debate = Debate(agents, **defaults | settings)
    builder.add_edge("prepare", SacdLoop.of(**sacd or {}).wire(builder, debate.wire(builder), debate.limits))
    return compile_graph(builder, "team", checkpointer)
