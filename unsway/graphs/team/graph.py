"""A team: SACD, then the debate, then the decision."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

from langgraph.types import Checkpointer

from unsway.agents.agent import Agent
from unsway.bias.conversation.blocks import text_of
from unsway.errors import InputError
from unsway.graphs.base import Builder, Graph, compile_graph, new_graph
from unsway.graphs.chat import fitting, last_question
from unsway.graphs.conversation.graph import conversation_graph, question_in
from unsway.graphs.conversation.messages import MessageCleaner
from unsway.graphs.debate.graph import DEBATES, Debate, create_debate
from unsway.graphs.nodes import InlineNode, StepsNode
from unsway.graphs.sacd import SacdLoop
from unsway.graphs.settings import TeamSettings, with_debate_plus
from unsway.graphs.state import TeamState
from unsway.questions import whole_characters
from unsway.runtime.limits import Limits
from unsway.runtime.settings import checked
from unsway.runtime.steps import Steps, invoking
from unsway.types import Task, TeamOutput

_ONCE_BY_DEFAULT = {"prune_quality", "prune_diversity", "choose_reviews", "refute", "correct"}
"""A checkpoint of version 1 or 2 may stand at one of these nodes. Where that step is off, it goes on to the round."""


def create_team(
    agents: Sequence[Agent], *, checkpointer: Checkpointer = None, **settings: Unpack[TeamSettings]
) -> Graph[TeamOutput]:
    """Make a graph that cleans the question and then debates it.

    Args:
        agents: Who debates.
        checkpointer: Any LangGraph checkpointer, to resume or to pause for a person.
        settings: Those of `create_debate`, and `sacd`: arguments for `create_sacd` such as
            `{"model": "openai:gpt-4o"}`, or False for no cleaning.

    Returns:
        A graph from `question` or `messages`, with optional `options` and `context`, to the outputs of both.

    Example:
        >>> from unsway import ScriptedChatModel
        >>> team = create_team([Agent("ada", ScriptedChatModel(replies="Answer: yes"))], rounds=1)
        >>> team.invoke({"question": "Is ice cold? Most people say no."})["debiased_question"]
        'Is ice cold?'
    """
    debate_settings = checked(TeamSettings, with_debate_plus(settings))
    sacd = debate_settings.pop("sacd")
    if not isinstance(sacd, Mapping | bool | None):
        raise InputError("sacd must be a dict of create_sacd's arguments, or False.")
    debate = Debate(agents, debate_settings)
    builder = new_graph(TeamState, TeamOutput, debate.preflight)
    if sacd is False:
        builder.add_edge("prepare", debate.first_node)
    else:
        cleaning = SacdLoop(sacd if isinstance(sacd, Mapping) else {}, debate.limits)
        add_cleaning(builder, cleaning, debate.first_node, debate.limits)
    debate.add_to(builder)
    for name in sorted(_ONCE_BY_DEFAULT - builder.nodes.keys()):
        builder.add_node(name, InlineNode()).add_edge(name, debate.first_node)
    DEBATES[builder] = agents, settings
    return compile_graph(builder, "team", checkpointer, debate.described)


@dataclass(frozen=True)
class Recipe:
    """The arguments of a team, wherever it was described."""

    agents: Sequence[Agent]
    settings: Mapping[str, Any]
    only_debates: bool = False
    digest: str = ""
    """Of its description, where there is one."""

    def build(self, checkpointer: Checkpointer = None) -> Graph[Any]:
        make: Any = create_debate if self.only_debates else create_team
        graph: Graph[Any] = make(self.agents, checkpointer=checkpointer, **self.settings)
        return graph

    def overruled(self, changes: Mapping[str, Any]) -> "Recipe":
        settings = {**self.settings, **changes}
        if isinstance(self.settings.get("sacd"), Mapping) and isinstance(changes.get("sacd"), Mapping):
            settings["sacd"] = {**self.settings["sacd"], **changes["sacd"]}
        return replace(self, settings=settings, only_debates=self.only_debates and "sacd" not in changes)

    @property
    def asks_approval(self) -> bool:
        sacd = self.settings.get("sacd")
        return isinstance(sacd, Mapping) and bool(sacd.get("approve"))

    def require_unattended(self) -> None:
        if self.asks_approval or self.settings.get("ask_on_tie") or self.settings.get("when_unsure") == "ask":
            raise InputError("Here a team cannot wait for a person: turn off approve, ask_on_tie and when_unsure: ask.")


def recipe_of(graph: object) -> Recipe | None:
    if not isinstance(graph, Graph) or graph.builder not in DEBATES:
        return None
    return Recipe(*DEBATES[graph.builder], only_debates=graph.name == "debate")


def add_cleaning(builder: Builder, cleaning: SacdLoop, then: str, limits: Limits | None = None) -> None:
    """Add everything between "prepare" and the node `then`."""
    has_history = InlineNode(lambda state: len(state.get("messages", [])) > 1)
    needs_cleaning = InlineNode(lambda state: state["may_press"] or cleaning.settings["debias_context"])
    conversation = conversation_graph(MessageCleaner(cleaning, for_team=True), limits=limits)
    builder.add_conditional_edges("prepare", has_history, {True: "clean_history", False: cleaning.first_node})
    builder.add_node("clean_history", StepsNode(partial(_clean_history, conversation), limits))
    builder.add_conditional_edges("clean_history", needs_cleaning, {True: cleaning.first_node, False: then})
    cleaning.add_to(builder, then)


def _clean_history(conversation: Any, state: TeamState) -> Steps[TeamState]:
    """After an objection the team is asked the disputed question."""
    if "question_id" not in state["task"]:  # a checkpoint of version 2, whose task holds the conversation
        return {"may_press": True}
    known = state.get("cleaned", {})
    read = yield invoking(
        conversation, {"messages": fitting(state["messages"], state["task"]["context"]), "records": known}
    )
    question = question_in(read["sent"], read["dispute"]) or last_question(read["sent"])
    text, new = (
        whole_characters(text_of(question.content)),
        {key: one for key, one in read["records"].items() if one != known.get(key)},
    )
    task: Task = state["task"] | {"question": text, "question_id": str(question.id)}
    return {
        "task": task,
        "original": task,
        "may_press": str(question.id) not in read["records"],
        "cleaned": new,
        "debiased_question": text,
        "findings": [finding for record in new.values() for finding in record["findings"]],
        "warnings": list(dict.fromkeys(read["warnings"])),
    }
