"""Agents that people already have."""

import asyncio
from itertools import chain, repeat

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from tests.support import QUESTION, crowd_detector, every_round, every_round_team, saying
from unsway import Agent, InputError, RunError, ScriptedChatModel, create_debate, create_team, record_trace

THREAD = {"configurable": {"thread_id": "1"}}


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr("unsway.runtime.calls.FIRST_WAIT", 0.001)


@pytest.fixture(params=["sync", "async"])
def run(request):
    if request.param == "sync":
        return lambda graph, *given: graph.invoke(*given)
    return lambda graph, *given: asyncio.run(graph.ainvoke(*given))


@pytest.fixture
def rates():
    @tool
    def rates(bank: str) -> str:
        """Look up a bank's last move."""
        rates.metadata["calls"] += 1
        return "RATES FELL"

    rates.metadata = {"calls": 0}
    return rates


def calling(name, **arguments):
    return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": name}])


def analyst(*after_the_tool):
    """Calls `rates` until it has the result, and then goes through these replies."""
    later = chain(after_the_tool, repeat("They fell. Answer: dovish"))
    return ScriptedChatModel(
        replies=lambda prompt: next(later) if "RATES FELL" in prompt else calling("rates", bank="ECB")
    )


def dovish():
    return ScriptedChatModel(replies="Answer: B")


@pytest.mark.parametrize(
    "make",
    [
        lambda: dovish().bind(stop=["x"]),
        lambda: ScriptedChatModel(replies=ConnectionError()).with_fallbacks([dovish()]),
        lambda: dovish() | StrOutputParser(),
        lambda: ChatPromptTemplate([("system", "Be brief."), MessagesPlaceholder("messages")]) | dovish(),
        lambda: RunnableLambda(lambda messages: dovish().invoke(messages[-1].text).text),
        lambda: RunnableLambda(lambda state: {"messages": [*state["messages"], dovish().invoke(state["messages"])]}),
        lambda: create_agent(dovish()),
        lambda: create_agent(dovish()).with_retry(),
        lambda: create_team(saying("dovish"), rounds=1, sacd={"detector": crowd_detector}),
    ],
)
def test_any_runnable_votes_and_its_calls_count(make, run):
    out = run(every_round([Agent("a", make())]), QUESTION)
    assert (out["votes"], out["usage"]["calls"]) == ({"dovish": 1}, 2)
    assert out["usage"]["input_tokens"] > 0


@pytest.mark.parametrize("returned", [None, 7, {"result": "A"}, {"messages": []}, {"messages": [("user", "A")]}, [3]])
def test_an_unusable_return_is_named(returned):
    agents = [Agent("odd", RunnableLambda(lambda messages: returned)), *saying("B")]
    out = create_debate(agents, rounds=1).invoke(QUESTION)
    assert out["abstentions"] == ["odd"]
    assert "odd returned" in out["warnings"][0]


def test_inner_calls_count_in_usage_the_budget_and_the_trace(rates, run):
    debate = every_round([Agent("ada", analyst(), tools=[rates])], rounds=3, max_calls=5)
    with record_trace() as trace:
        out = run(debate, QUESTION)
    assert (out["usage"]["calls"], out["stopped"], rates.metadata["calls"]) == (4, "budget", 2)
    (recorded,) = trace.runs
    assert [(call.agent, call.round) for call in recorded.calls] == [("ada", 1)] * 2 + [("ada", 2)] * 2


@pytest.mark.parametrize("saver", [None, InMemorySaver])
def test_a_retry_repeats_no_tool_call(rates, run, saver):
    agent = Agent("ada", create_agent(analyst(ConnectionError(), ConnectionError()), [rates]))
    out = run(create_debate([agent], rounds=1, checkpointer=saver and saver()), QUESTION, THREAD)
    assert (out["answer"], rates.metadata["calls"]) == ("dovish", 1)


def test_nor_does_a_resume_after_a_lost_quorum(rates, run):
    agent = Agent("ada", analyst(*[ConnectionError()] * 8), tools=[rates])
    debate = create_debate([agent], rounds=1, checkpointer=InMemorySaver())
    for given in (QUESTION, None):
        with pytest.raises(RunError, match="quorum"):
            run(debate, given, THREAD)
    assert (run(debate, None, THREAD)["answer"], rates.metadata["calls"]) == ("dovish", 1)


def test_a_chain_that_ran_a_tool_is_not_run_again(rates):
    pipe = RunnableLambda(lambda messages: rates.invoke("ECB")) | ScriptedChatModel(replies=[ConnectionError(), "B"])
    out = create_debate([Agent("ada", pipe), *saying("A")], rounds=1).invoke(QUESTION)
    assert (out["abstentions"], rates.metadata["calls"]) == (["ada"], 1)


def test_an_interrupt_in_a_tool_pauses_the_team_and_nothing_is_repeated(rates, run):
    @tool
    def ask_boss() -> str:
        """Ask the boss."""
        return interrupt("Which?")

    other = saying("B")
    agent = Agent("ada", analyst(calling("ask_boss")), tools=[rates, ask_boss])
    debate = create_debate([agent, *other], rounds=1, checkpointer=InMemorySaver())
    assert run(debate, QUESTION, THREAD)["__interrupt__"][0].value == "Which?"
    out = run(debate, Command(resume="Go on"), THREAD)
    assert (out["votes"], out["usage"]["calls"]) == ({"dovish": 2}, 4)
    assert (rates.metadata["calls"], len(other[0].model.prompts)) == (1, 1)


def test_langchains_approval_middleware(rates):
    graph = create_agent(analyst(), [rates], middleware=[HumanInTheLoopMiddleware({"rates": True})])
    debate = create_debate([Agent("ada", graph)], rounds=1, checkpointer=InMemorySaver())
    assert "__interrupt__" in debate.invoke(QUESTION, THREAD)
    assert rates.metadata["calls"] == 0
    assert debate.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)["answer"] == "dovish"


def test_a_failing_tool_is_named_and_not_taken_for_the_provider():
    @tool
    def rates(bank: str) -> str:
        """Look up a bank's last move."""
        raise type("HTTPError", (Exception,), {"status_code": 404})("no such bank")

    out = create_debate([Agent("ada", analyst(), tools=[rates]), *saying("A")], rounds=1).invoke(QUESTION)
    assert "The tool rates failed: HTTPError: no such bank" in out["warnings"][0]


def test_the_default_critic_runs_no_tools(rates):
    settings = {"sacd": False, "refute": True}
    every_round_team([Agent("ada", analyst(), tools=[rates])], **settings).invoke(QUESTION)
    with pytest.warns(UserWarning, match="Give critic="):
        every_round_team([Agent("ada", create_agent(analyst(), [rates]))], **settings).invoke(QUESTION)
    assert rates.metadata["calls"] == 4


def test_a_model_that_cannot_call_tools_is_refused(rates):
    with pytest.raises(InputError, match="'ada' has tools"):
        create_debate([Agent("ada", FakeListChatModel(responses=["Hi."]), tools=[rates])])


def test_the_judge_and_the_critic_have_personas():
    judge, critic = ScriptedChatModel(replies="B"), ScriptedChatModel(replies="Wrong. Answer: B")
    roles = {"judge": Agent("chair", judge, "You chair."), "critic": Agent("risk", critic, "You doubt.")}
    every_round(saying("A"), decision="judge", refute=True, **roles).invoke(QUESTION)
    assert "You chair." in judge.prompts[0]
    assert ["You doubt." in prompt for prompt in critic.prompts] == [True, True]
