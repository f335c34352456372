import asyncio
import itertools
import random

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from tests.support import QUESTION, saying
from unsway import Agent, ChatTeam, InputError, ScriptedChatModel, create_debate, create_team, record_trace
from unsway.graphs.debate.weighing import Observation, fitted

THREAD = {"configurable": {"thread_id": "1"}}


def weighing(*members):
    return [Agent(f"m{at}", ScriptedChatModel(replies=said), weight=own) for at, (said, own) in enumerate(members)]


def test_a_team_that_agrees_makes_one_call_each_and_embeds_nothing(monkeypatch):
    monkeypatch.setattr("unsway.graphs.debate.pruning.unit_vectors", lambda *_: pytest.fail("it embeds"))
    out = create_team(saying("Up. A", "Tight. A", "High. A")).invoke(QUESTION)
    assert (out["usage"]["calls"], out["stopped"], out["confidence"]) == (3, "consensus", 1)
    assert {name: own["calls"] for name, own in out["usage_by_agent"].items()} == {"a": 1, "b": 1, "c": 1}


@pytest.mark.parametrize(
    ("members", "answer", "how"),
    [
        ([("A", 1), ("A", 1), ("B", 3)], "dovish", "weights"),
        ([("A", 1), ("A", 1), ("B", 2)], "dovish", "heaviest"),
        ([("A", 0.1), ("A", 0.2), ("B", 0.3)], "dovish", "heaviest"),
        ([("", 5), ("A", 1), ("B", 1)], "hawkish", "first"),
        ([("", 5), ("B", 1), ("A", 1)], "dovish", "first"),
    ],
)
def test_weights_and_ties(members, answer, how):
    out = create_debate(weighing(*members), rounds=1).invoke(QUESTION)
    assert (out["answer"], out["decided_by"]) == (answer, how)


@pytest.mark.parametrize("weight", [0, -1, float("nan"), float("inf"), "2", True])
def test_a_weight_is_a_positive_number(weight):
    with pytest.raises(InputError, match="weight"):
        create_debate(weighing(("A", weight)))


@pytest.mark.parametrize(("judges", "count"), [(2, 2), (1, 2), (3, 2), (3, 3), (4, 2)])
@pytest.mark.parametrize("weight", [1, 5])
def test_judges_who_take_the_first_candidate_choose_none(judges, count, weight):
    candidates = ["Rain falls.", "Snow falls.", "Hail falls."][:count]
    debate = create_debate(weighing(("Answer: A", weight), *[("Answer: A", 1)] * (judges - 1)), rounds=1)
    out = debate.invoke({"question": "Which is better?", "candidates": candidates})
    assert (out["answer"], out["confidence"]) == (None, 0)


@pytest.mark.parametrize(
    ("replies", "confidence"),
    [
        (["A", *["I cannot say."] * 4], 0.2),
        (["A", "A", "B", "A"], 0.75),
        (["A", "A", ["B", "A"], "A"], 0.875),
        ([["B", "A"], ["", "A"]], 0.5),
    ],
)
def test_confidence_counts_abstainers_and_halves_those_won_over(replies, confidence):
    out = create_debate(saying(*replies)).invoke(QUESTION)
    assert (out["answer"], out["confidence"]) == ("hawkish", confidence)


def test_below_min_confidence_there_is_no_answer():
    out = create_debate(saying("A", "A", "B"), rounds=1, min_confidence=0.7).invoke(QUESTION)
    assert (out["answer"], out["decided_by"], out["votes"]) == (None, None, {"hawkish": 2, "dovish": 1})
    assert "below 0.7" in out["warnings"][-1]


@pytest.mark.parametrize(("third", "answer", "calls"), [("A", "hawkish", 0), ("B", "dovish", 1)])
def test_the_stronger_agent_is_called_only_when_needed_and_hears_nobody(third, answer, calls):
    strong = Agent("strong", ScriptedChatModel(replies="Cuts. Answer: B"))
    debate = create_debate(saying("mark. A", "A", third), rounds=1, min_confidence=0.7, when_unsure=strong)
    with record_trace() as trace:
        out = debate.invoke(QUESTION)
    assert (out["answer"], out["usage"]["calls"], len(strong.model.prompts)) == (answer, 3 + calls, calls)
    assert ("strong" in out["not_asked"], "mark" in str(strong.model.prompts)) == (not calls, False)
    assert ("agent in reserve decided" if calls else "Not asked, because the team was sure") in trace.to_html()


def test_a_stronger_agent_that_fails_invents_no_answer():
    strong = Agent("strong", ScriptedChatModel(replies="I cannot say."))
    out = create_debate(saying("A", "B"), rounds=1, min_confidence=0.7, when_unsure=strong).invoke(QUESTION)
    assert (out["answer"], "strong gave no answer" in out["warnings"][-1]) == (None, True)


def test_a_person_decides_when_the_team_is_unsure():
    agents = saying("A", "A", "B")
    debate = create_debate(agents, rounds=1, min_confidence=0.7, when_unsure="ask", checkpointer=InMemorySaver())
    paused = debate.invoke(QUESTION, THREAD)
    request = paused["__interrupt__"][0].value
    assert (paused["answer"], request["kind"], request["answer"]) == (None, "unsure", "hawkish")
    out = debate.invoke(Command(resume="dovish"), THREAD)
    assert (out["answer"], out["decided_by"], out["usage"]["calls"]) == ("dovish", "person", 3)


@pytest.mark.parametrize(
    "settings", [{"when_unsure": "ask"}, {"min_confidence": 1.5}, {"min_confidence": 0.5, "decision": "synthesis"}]
)
def test_doubt_that_cannot_work_is_refused(settings):
    with pytest.raises(InputError, match="min_confidence"):
        create_debate(saying("A", "B"), **settings)


def test_a_nested_teams_answer_is_not_read_again():
    inner = create_debate(saying("Answer: B"), rounds=1)
    out = create_debate([Agent("inner", inner)]).invoke({"question": "Cause?", "options": ["Fire", "Unknown"]})
    assert out["answer"] == "Unknown"


def look_up() -> str:
    """Look it up."""
    return "Nothing."


def looping():
    numbers = itertools.count()
    return ScriptedChatModel(
        replies=lambda prompt: AIMessage("", tool_calls=[{"name": "look_up", "args": {}, "id": str(next(numbers))}])
    )


@pytest.mark.parametrize("in_a_loop", [False, True])
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_tool_loop_in_round_1_is_bound_by_max_calls(in_a_loop, wrapped, caplog):
    model = looping()
    looper = Agent("looper", create_agent(model, [look_up])) if wrapped else Agent("looper", model, tools=[look_up])
    debate = create_debate([looper, *saying("A")], max_calls=5)
    out = asyncio.run(debate.ainvoke(QUESTION)) if in_a_loop else debate.invoke(QUESTION)
    assert (len(model.prompts), out["usage"]["calls"], out["usage_by_agent"]["looper"]["calls"]) == (4, 5, 4)
    assert (out["answer"], out["stopped"], out["turns"][0]["abstained"]) == ("hawkish", "budget", "budget")
    assert caplog.text == ""


def test_a_round_that_the_budget_cuts_short_does_not_count():
    def answers_and_then_loops(name):
        loop = looping().replies
        model = ScriptedChatModel(replies=lambda prompt: "B" if len(model.prompts) == 1 else loop(prompt))
        return Agent(name, model, tools=[look_up])

    out = create_debate([*map(answers_and_then_loops, "lm"), *saying("A")], max_calls=9).invoke(QUESTION)
    assert (out["answer"], out["votes"], out["stopped"]) == ("dovish", {"dovish": 2, "hawkish": 1}, "budget")


def test_no_stronger_agent_starts_without_a_budget():
    strong = Agent("strong", RunnableLambda(lambda messages: "B"))
    out = create_debate(saying("A", "B"), max_calls=2, min_confidence=0.8, when_unsure=strong).invoke(QUESTION)
    assert (out["answer"], out["stopped"], out["usage"]["calls"]) == (None, "budget", 2)


def test_a_tool_loop_is_bound_by_tokens():
    model = looping()
    out = create_debate([Agent("looper", model, tools=[look_up])], max_total_tokens=200).invoke(QUESTION)
    assert (out["answer"], 1 < len(model.prompts) < 10) == (None, True)


def test_updates_bring_each_turn_of_every_kind_of_agent():
    agents = [
        *saying("A"),
        Agent("tools", ScriptedChatModel(replies="A"), tools=[look_up]),
        Agent("function", RunnableLambda(lambda messages: "A")),
        Agent("team", create_debate(saying("A"))),
    ]
    updates = create_team(agents).stream(QUESTION, stream_mode="updates")
    spoken = [turn["agent"] for update in updates for turn in update.get("agent", {}).get("turns", [])]
    assert sorted(spoken) == ["a", "function", "team", "tools"]


@pytest.mark.parametrize("as_tool", [False, True])
def test_a_team_inside_an_app_streams_no_members_turn(as_tool):
    team = create_debate([Agent("tools", ScriptedChatModel(replies="private. Answer: yes"), tools=[look_up])])

    def node(state):
        if as_tool:
            return {"messages": [AIMessage(team.as_tool().invoke({"question": "Is it?"})["answer"])]}
        return {"messages": [ChatTeam(team=team).invoke(state["messages"])]}

    app = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile()
    streamed = app.stream({"messages": "Is it?"}, stream_mode="messages", subgraphs=True)
    assert "".join(token.text for _, (token, _) in streamed) == "yes"


def test_members_that_err_alike_share_their_say():
    chance, rows = random.Random(0), []
    for _ in range(400):
        twin, *others = ("right" if chance.random() < 0.7 else chance.choice("xyz") for _ in range(3))
        rows.append(Observation(dict(zip("abcd", [twin, twin, *others], strict=True)), frozenset({"right"}), 4))
    weights = fitted(rows, "abcd").weights
    assert max(weights["a"], weights["b"]) < 0.75 * min(weights["c"], weights["d"])


def test_a_member_who_never_answered_has_no_weight():
    rows = [Observation({"a": None, "b": "right", "c": "right"}, frozenset({"right"}), 2)] * 30
    fit = fitted(rows, "abc")
    assert (fit.weights["a"], fit.confidence({"a": "wrong", "b": None, "c": None}, "wrong", 2) < 0.8) == (0, True)
