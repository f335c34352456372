"""Debate: agents answer in parallel, read their neighbours' earlier turns, and answer again."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, Literal, Unpack
from weakref import WeakKeyDictionary

from langchain_core.messages import BaseMessage
from langgraph.types import Checkpointer

from unsway.agents.agent import Agent, Member, assemble, member_of
from unsway.agents.answers.objects import ResponseFormat
from unsway.agents.answers.readers import choose_readers
from unsway.agents.speakers.protocol import AnswerFormat
from unsway.errors import InputError, warn_unused
from unsway.graphs.base import Builder, Graph, compile_graph, new_graph
from unsway.graphs.conclusion import ENDINGS, Conclusion
from unsway.graphs.debate.budget import Budget
from unsway.graphs.debate.decision import Decision
from unsway.graphs.debate.fit import TeamFit
from unsway.graphs.debate.pruning import choose_prunings
from unsway.graphs.debate.refutation import Refutation
from unsway.graphs.debate.rounds import Rounds
from unsway.graphs.debate.unsure import Doubt
from unsway.graphs.debate.voting import Electorate
from unsway.graphs.nodes import InlineNode, StepsNode
from unsway.graphs.settings import DebateSettings, JudgeOrCritic
from unsway.graphs.state import DebateState
from unsway.prompts.debate import DebatePrompts
from unsway.runtime.embeddings import loaded
from unsway.runtime.limits import Limits
from unsway.runtime.settings import checked
from unsway.types import DebateOutput, DecisionName, DecisionRule

DEBATES: WeakKeyDictionary[Builder, tuple[Sequence[Agent], Mapping[str, Any]]] = WeakKeyDictionary()
"""What each graph was made from, so that one from a user's file can be fitted or given flags."""
_ANSWER_KINDS: dict[str, Literal["short", "number", "full"]] = {"median": "number", "synthesis": "full"}


def create_debate(
    agents: Sequence[Agent], *, checkpointer: Checkpointer = None, **settings: Unpack[DebateSettings]
) -> Graph[DebateOutput]:
    """Make a graph in which agents debate a question and vote.

    Args:
        agents: Who debates.
        checkpointer: Any LangGraph checkpointer, to resume or to pause for a person.
        settings: Such as `topology`, `rounds` and `decision`. `DebateSettings` describes them all.

    Returns:
        A graph from `question` or `messages`, with optional `options` and `context`, to `answer` and `rationale`.

    Example:
        >>> from unsway import ScriptedChatModel
        >>> agents = [Agent(name, ScriptedChatModel(replies="Answer: Paris")) for name in ("ada", "bo")]
        >>> create_debate(agents, topology="ring").invoke({"question": "What is the capital of France?"})["votes"]
        {'Paris': 2}
    """
    debate = Debate(agents, settings)
    builder = new_graph(DebateState, DebateOutput, debate.preflight)
    builder.add_edge("prepare", debate.first_node)
    debate.add_to(builder)
    DEBATES[builder] = agents, settings
    return compile_graph(builder, "debate", checkpointer, debate.described)


class Debate:
    """A debate's parts, set up from its settings, and the edges between them."""

    first_node = "open_round"

    def __init__(self, agents: Sequence[Agent], given: Mapping[str, Any], opening: Sequence[BaseMessage] = ()) -> None:
        settings = checked(DebateSettings, given)
        self.limits = Limits(settings["timeout"], settings["max_concurrency"], settings["requests_per_second"])
        members = [replace(member, opening=opening) for member in assemble(agents, settings["timeout"])]
        budget = Budget(settings["max_calls"], settings["max_total_tokens"], len(members))
        self.limits.allowance_of = budget.allowance_of
        settings["decision"] = _decision_rule(settings)
        electorate = _electorate(settings, members)
        settings["rounds"] = settings["rounds"] or (1 if electorate.weighing else 2)
        if settings["stop_on_consensus"] is None:
            settings["stop_on_consensus"] = settings["stop_when"] is None and settings["protocol"] == "debate"
        answer_format = _answer_format(settings)
        self._prunings = choose_prunings(settings["prune"], settings["embeddings"])
        asks_confidence = settings["decision"] == "confidence" or settings["stop_when"] is not None
        kind = _ANSWER_KINDS.get(str(settings["decision"]), "short")
        agents_format = replace(answer_format, kind=kind, with_confidence=asks_confidence)
        self._rounds = Rounds(members, settings, agents_format, budget, bool(self._prunings), electorate.weighing)
        critic = choose_critic(settings, members)
        self._refutation = critic and Refutation(critic, replace(answer_format, kind=kind), budget)
        judge = choose_judge(settings, members)
        ruling_judge = judge if settings["decision"] in ("judge", "synthesis") else None
        self._ask_on_tie = settings["ask_on_tie"]
        reserve = _reserve(settings, members)
        self._doubt = Doubt(electorate, settings["min_confidence"], reserve, agents_format, budget)
        in_reserve, advises = reserve.name if isinstance(reserve, Member) else None, not (self._ask_on_tie or reserve)
        self._decision = Decision(
            settings["decision"], ruling_judge, answer_format, budget, electorate, advises, in_reserve
        )
        response_format = None if settings["response_format"] is None else ResponseFormat(settings["response_format"])
        self._conclusion = Conclusion(judge, answer_format.prompts, response_format, budget.calls_left)
        self.described: dict[str, Any] = {"agents": len(members), "rounds": settings["rounds"]}
        if electorate.weighing or len(set(electorate.weights.values())) > 1:
            self.described |= {"weights": dict(electorate.weights), "fitted": electorate.weighing is not None}
        for name in ("topology", "protocol", "decision"):
            self.described[name] = choice if isinstance(choice := settings.get(name), str) else "custom"

    @property
    def preflight(self) -> Callable[[], object] | None:
        """A name that is wrong should fail before any call. The default model is fetched only when agents differ."""
        names = [one.embeddings for one in self._prunings if one.needs_embeddings(self._rounds.largest_pool)]
        return partial(loaded, names[0]) if names and isinstance(names[0], str) else None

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
        builder.add_node("close_round", StepsNode(rounds.close))
        # With nothing between rounds the agents are called at once, which saves a step.
        again = "agent" if between_rounds == ["open_round"] else between_rounds[0]
        builder.add_conditional_edges(
            "close_round",
            InlineNode(partial(rounds.what_follows, again)),
            sorted({"retry", again, "decide", *["agent"] * bool(self._doubt.electorate.weighing)}),
        )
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

        doubt, ending = self._doubt, self._conclusion.route
        builder.add_node("decide", StepsNode(partial(doubt.withholding, self._decision.decide), limits))
        second_words: dict[str, Any] = {"break_tie": doubt.break_tie} if self._ask_on_tie else {}
        if doubt.min_confidence is not None:
            second_words["escalate"] = StepsNode(doubt.escalate, limits)

        def after_decision(state: DebateState) -> str:
            if self._ask_on_tie and state["tie"]:
                return "break_tie"
            return "escalate" if doubt.is_unsure(state) else ending(state)

        builder.add_conditional_edges("decide", InlineNode(after_decision), [*second_words, *ENDINGS.values()])
        for name, node in second_words.items():
            builder.add_node(name, node)
            builder.add_conditional_edges(name, InlineNode(ending), ENDINGS)
        self._conclusion.add_to(builder, limits)


def _decision_rule(settings: DebateSettings) -> DecisionName | DecisionRule:
    """Advocates cast no votes, so they plead before a judge."""
    decision = settings["decision"]
    if settings["protocol"] != "advocates":
        return decision
    if decision in ("confidence", "median"):
        raise InputError(f"Advocates do not vote, so decision={decision!r} has nothing to count. Leave it out.")
    if settings["stop_on_consensus"] or settings["stop_when"] == "confident":
        warn_unused("Advocates never agree, so the debate will not stop early.")
    return "judge" if decision == "majority" else decision


def _electorate(settings: DebateSettings, members: Sequence[Member]) -> Electorate:
    weights, fit = {member.name: member.weight for member in members}, settings["fit"]
    is_weighted = len(set(weights.values())) > 1
    if fit is None:
        if is_weighted and settings["decision"] not in ("majority", "confidence", "judge"):
            warn_unused("The agents' weights are not used, because this decision counts no votes.")
        return Electorate(weights, by_confidence=settings["decision"] == "confidence")
    if not isinstance(fit, TeamFit | str | os.PathLike):
        raise InputError("fit must be what fit_team gave, or the path of its file.")
    if (settings["decision"], settings["protocol"]) != ("majority", "debate"):
        raise InputError("A fit weighs votes, so it takes no other decision and no other protocol.")
    if is_weighted:
        warn_unused("The agents' own weights are not used, because the fit sets them.")
    weighing = (fit if isinstance(fit, TeamFit) else TeamFit.load(fit)).weighing_for(members)
    return Electorate(weighing.weights, weighing)


def _reserve(settings: DebateSettings, members: Sequence[Member]) -> Literal["ask"] | Member | None:
    reserve = settings["when_unsure"]
    if settings["min_confidence"] is None and reserve is not None:
        raise InputError("when_unsure needs a min_confidence.")
    if settings["min_confidence"] is not None and (
        settings["decision"] == "synthesis" or settings["protocol"] == "advocates"
    ):
        raise InputError(
            "Nobody votes in a synthesis or among advocates, so there is no confidence for min_confidence."
        )
    if reserve is None or reserve == "ask":
        return reserve
    if not isinstance(reserve, Agent) or reserve.name in {member.name for member in members}:
        raise InputError('when_unsure must be "ask", or an Agent with a name of its own.')
    return member_of(reserve, settings["timeout"])


def _answer_format(settings: DebateSettings) -> AnswerFormat:
    if not isinstance(settings["prompts"], DebatePrompts | None):
        raise InputError("prompts must be an instance of DebatePrompts, or of your subclass of it.")
    return AnswerFormat(prompts=settings["prompts"] or DebatePrompts(), readers=choose_readers(settings["readers"]))


def choose_judge(settings: DebateSettings, members: Sequence[Member]) -> Member:
    if settings["judge"] is None:
        return _stand_in("judge", members) or Member("judge", members[0].speaker)
    if settings["decision"] not in ("judge", "synthesis") and settings["response_format"] is None:
        raise InputError("A judge is only asked with decision='judge' or 'synthesis', or for a response_format.")
    return _given("judge", settings["judge"], settings["timeout"])


def choose_critic(settings: DebateSettings, members: Sequence[Member]) -> Member | None:
    if not settings["refute"]:
        if settings["critic"] is not None:
            warn_unused("critic is not used, because refute is off.")
        return None
    if settings["critic"] is not None:
        return _given("critic", settings["critic"], settings["timeout"])
    critic = _stand_in("critic", members)
    if critic is None and settings["rounds"] != 1:
        warn_unused("No turn is reviewed, because every agent is a graph that might run tools as critic. Give critic=.")
    return critic


def _given(role: str, given: JudgeOrCritic, timeout: float | None) -> Member:
    return member_of(given if isinstance(given, Agent) else Agent(role, given), timeout)


def _stand_in(role: str, members: Sequence[Member]) -> Member | None:
    """The first agent's model that runs no tools."""
    return next((Member(role, member.without_tools) for member in members if member.without_tools), None)
