"""Debate: agents answer in parallel, read their neighbours' earlier turns, and answer again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, Unpack

from langgraph.graph import END
from langgraph.types import Checkpointer

from unsway.agents.agent import Agent, Member, assemble
from unsway.agents.reading.readers import choose_readers
from unsway.agents.speakers.choosing import speaker_for
from unsway.agents.speakers.protocol import AnswerFormat
from unsway.errors import InputError, warn_unused
from unsway.graphs.debate.budget import Budget
from unsway.graphs.debate.deciding import Decision, break_tie
from unsway.graphs.debate.pruning import choose_prunings
from unsway.graphs.debate.refutation import Refutation
from unsway.graphs.debate.rounds import Rounds
from unsway.graphs.nodes import InlineNode, StepsNode
from unsway.graphs.settings import DebateSettings, Model, with_defaults
from unsway.graphs.wiring import Builder, Graph, Routes, compile_graph, new_graph
from unsway.prompts.debate import DebatePrompts
from unsway.runtime.embeddings import fetch_default_model
from unsway.runtime.limits import Limits
from unsway.types import DebateOutput


def create_debate(
    agents: Sequence[Agent], *, checkpointer: Checkpointer = None, **settings: Unpack[DebateSettings]
) -> Graph[DebateOutput]:
    """Make a graph in which agents debate a question and vote.

    Args:
        agents: Who debates.
        checkpointer: Any LangGraph checkpointer, to resume or to pause for a person.
        settings: Such as `topology`, `rounds` and `decision`. `DebateSettings` describes them all.

    Returns:
        A graph from `question`, with optional `options` and `context`, to `answer`, `votes` and `turns`.

    Example:
        >>> from unsway import ScriptedChatModel
        >>> agents = [Agent(name, ScriptedChatModel(replies="Answer: Paris")) for name in ("ada", "bo")]
        >>> create_debate(agents, topology="ring").invoke({"question": "What is the capital of France?"})["votes"]
        {'Paris': 2}
    """
    debate = Debate(agents, settings)
    builder = new_graph(DebateOutput, debate.preflight)
    builder.add_edge("prepare", debate.first_node)
    debate.add_to(builder)
    return compile_graph(builder, "debate", checkpointer)


class Debate:
    """A debate's parts, set up from its settings, and the edges between them."""

    first_node = "open_round"

    def __init__(self, agents: Sequence[Agent], given: Mapping[str, Any]) -> None:
        settings: DebateSettings = with_defaults(DebateSettings, given)
        self.limits = Limits(settings["timeout"], settings["max_concurrency"], settings["requests_per_second"])
        members = assemble(agents, settings["timeout"])
        budget = Budget(settings["max_calls"], settings["max_total_tokens"], len(members))
        answer_format = _answer_format(settings)

        def member_for(role: str, model: Model | None) -> Member:
            return Member(
                role, members[0].speaker if model is None else speaker_for(model, timeout=settings["timeout"])
            )

        self._prunings = choose_prunings(settings["prune"], settings["embeddings"])
        with_confidence = replace(answer_format, with_confidence=settings["decision"] == "confidence")
        self._rounds = Rounds(members, settings, with_confidence, budget, pools_all_rounds=bool(self._prunings))
        self._refutation = None
        if settings["refute"]:
            self._refutation = Refutation(member_for("critic", settings["critic"]), answer_format, budget)
        elif settings["critic"] is not None:
            warn_unused("critic is not used, because refute is off.")
        if settings["judge"] is not None and settings["decision"] != "judge":
            raise InputError("A judge is only asked with decision='judge'.")
        judge = member_for("judge", settings["judge"]) if settings["decision"] == "judge" else None
        self._decision = Decision(settings["decision"], judge, answer_format, budget)
        self._ask_on_tie = settings["ask_on_tie"]

    @property
    def preflight(self) -> Callable[[], object] | None:
        needs_embeddings = any(pruning.needs_default_model(self._rounds.largest_pool) for pruning in self._prunings)
        return fetch_default_model if needs_embeddings else None

    def add_to(self, builder: Builder) -> None:
        """Add the debate, through to the end of the graph."""
        rounds, limits = self._rounds, self.limits
        between_rounds = [pruning.node for pruning in self._prunings]
        between_rounds.append("choose_reviews" if self._refutation else "open_round")

        builder.add_node("open_round", InlineNode())
        builder.add_conditional_edges("open_round", InlineNode(rounds.call_on_agents), ["agent"])
        # One node serves all agents, so that their names need not be valid node names.
        builder.add_node("agent", StepsNode(rounds.speak, limits))
        builder.add_edge("agent", "close_round")
        builder.add_node("close_round", InlineNode(rounds.close))
        after_round: Routes = {"retry": "retry", "again": between_rounds[0], "done": "decide"}
        builder.add_conditional_edges("close_round", InlineNode(rounds.what_follows), after_round)
        builder.add_node("retry", InlineNode())
        builder.add_conditional_edges("retry", InlineNode(rounds.call_on_failed_agents), ["agent"])

        for pruning in self._prunings:
            builder.add_node(pruning.node, StepsNode(pruning.prune))
        for source, target in pairwise(between_rounds):
            builder.add_edge(source, target)

        if refutation := self._refutation:  # each of a review's two calls is a node, so that a resume repeats neither
            builder.add_node("choose_reviews", InlineNode())
            work_left = InlineNode(lambda state: refutation.work_left(state) or "open_round")
            builder.add_conditional_edges("choose_reviews", work_left, ["refute", "correct", "open_round"])
            builder.add_node("refute", StepsNode(refutation.refute, limits))
            builder.add_edge("refute", "choose_reviews")
            builder.add_node("correct", StepsNode(refutation.correct, limits))
            builder.add_edge("correct", "open_round")

        builder.add_node("decide", StepsNode(self._decision.decide, limits))
        if self._ask_on_tie:
            builder.add_conditional_edges("decide", lambda state: state["tie"], {True: "break_tie", False: END})
            builder.add_node("break_tie", break_tie)
            builder.add_edge("break_tie", END)
        else:
            builder.add_edge("decide", END)


def _answer_format(settings: DebateSettings) -> AnswerFormat:
    if not isinstance(settings["prompts"], DebatePrompts | None):
        raise InputError("prompts must be an instance of DebatePrompts, or of your subclass of it.")
    return AnswerFormat(prompts=settings["prompts"] or DebatePrompts(), readers=choose_readers(settings["readers"]))
