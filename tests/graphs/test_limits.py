import asyncio
import threading
import time
from typing import TypedDict

import pytest
from langchain_core.rate_limiters import InMemoryRateLimiter
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.errors import GraphRecursionError
from langgraph.graph import START, StateGraph
from langgraph.types import Command

from tests.support import QUESTION, crowd_detector, every_round, saying
from unsway import Agent, InputError, RunError, ScriptedChatModel, create_debate, create_team
from unsway.runtime.limits import Slots

THREAD = {"configurable": {"thread_id": "1"}}


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr("unsway.runtime.calls.FIRST_WAIT", 0.001)


@pytest.mark.parametrize("budget", range(3, 26))
def test_a_budget_of_calls_is_never_passed_and_is_marked(budget):
    agents, critic = saying(*["Answer: A"] * 3), ScriptedChatModel(replies="It is wrong. Answer: B")
    debate = every_round(agents, rounds=3, refute=True, critic=critic, decision="judge", judge=critic, max_calls=budget)
    out = debate.invoke(QUESTION)
    assert len(critic.prompts) + sum(len(each.model.prompts) for each in agents) == out["usage"]["calls"] <= budget
    assert out["answer"] is not None
    assert (out["stopped"] == "budget") == (len(out["turns"]) < 9 or "judge" not in "".join(critic.prompts))


def test_a_budget_of_tokens_ends_with_the_answer_so_far():
    first = every_round(saying("Answer: A", "Answer: A"), rounds=1).invoke(QUESTION)["usage"]
    out = every_round(saying("Answer: A", "Answer: A"), rounds=5, max_total_tokens=first["input_tokens"] + 20).invoke(
        QUESTION
    )
    assert (out["answer"], out["stopped"], len(out["turns"])) == ("hawkish", "budget", 2)


@pytest.mark.parametrize(
    "settings", [{"max_calls": 1}, {"timeout": 0}, {"max_concurrency": 0}, {"requests_per_second": -1}]
)
def test_bad_limits(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        create_debate(saying("A", "A"), **settings)


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_the_concurrency_limit_holds_over_all_runs(in_a_loop):
    pair, lock, flying, peak = threading.Barrier(2, timeout=30), threading.Lock(), [], []

    class Counting(ScriptedChatModel):
        def _generate(self, *args, **kwargs):
            with lock:
                flying.append(1)
                peak.append(len(flying))
            pair.wait()
            time.sleep(0.01)
            flying.pop()
            return super()._generate(*args, **kwargs)

        async def _agenerate(self, *args, **kwargs):
            return await asyncio.to_thread(self._generate, *args, **kwargs)

    debate = create_debate([Agent(name, Counting(replies="A")) for name in "abcd"], rounds=1, max_concurrency=2)
    asyncio.run(debate.abatch([QUESTION] * 3)) if in_a_loop else debate.batch([QUESTION] * 3)
    assert (len(peak), max(peak)) == (12, 2)


def test_every_call_waits_for_the_rate_limiter(monkeypatch):
    rates = []
    monkeypatch.setattr(InMemoryRateLimiter, "acquire", lambda limiter: rates.append(limiter.requests_per_second))
    every_round(saying([ConnectionError(), "A"], "A"), requests_per_second=4).invoke(QUESTION)
    assert rates == [4] * 5


def test_a_call_that_timed_out_keeps_its_slot():
    released, started = threading.Event(), []

    def hang(prompt):
        started.append(prompt)
        return released.wait(60) and "A"

    with pytest.raises(RunError, match="no reply within"):
        create_debate(saying(*[hang] * 5), max_concurrency=2, timeout=0.05).invoke(QUESTION)
    assert len(started) == 2
    released.set()


async def test_waiters_set_no_timer_and_a_cancelled_one_loses_no_slot(monkeypatch):
    slots, served = Slots(1), []

    async def wait_in_line(number):
        await slots.aacquire()
        served.append(number)
        slots.release()

    await slots.aacquire()
    monkeypatch.setattr(asyncio.get_running_loop(), "call_at", lambda *args, **kwargs: pytest.fail("it polls"))
    waiters = [asyncio.create_task(wait_in_line(number)) for number in range(5)]
    await asyncio.sleep(0)
    waiters[2].cancel()
    slots.release()
    waiters[0].cancel()  # it has just been given the slot
    await asyncio.gather(*waiters, return_exceptions=True)
    assert served == [1, 3, 4]
    slots.acquire(timeout=0)
    with pytest.raises(TimeoutError):
        slots.acquire(timeout=0)


@pytest.mark.parametrize("nesting", [lambda team: team, lambda team: lambda state: team.invoke(state)])
def test_a_nested_team_that_lost_its_quorum_resumes(nesting):
    agents = saying([ConnectionError("down")] * 8 + ["Answer: B"])
    parent = StateGraph(TypedDict("Parent", {"question": str, "options": list, "answer": str}))
    parent.add_node("team", nesting(create_debate(agents, rounds=1))).add_edge(START, "team")
    graph = parent.compile(checkpointer=InMemorySaver())
    for given, calls in ((QUESTION, 4), (None, 8)):
        with pytest.raises(RunError, match="quorum"):
            graph.invoke(given, THREAD)
        assert len(agents[0].model.prompts) == calls
    assert graph.invoke(None, THREAD)["answer"] == "dovish"


@pytest.mark.parametrize("run", [lambda graph, *given: graph.invoke(*given), lambda graph, q, c: graph.batch([q], c)])
def test_a_callers_own_recursion_limit_holds(run):
    with pytest.raises(GraphRecursionError):
        run(every_round(saying("A"), rounds=5), QUESTION, {"recursion_limit": 6})


def test_a_limit_of_25_holds_when_typed_but_a_parents_limit_is_its_own():
    debate = every_round(saying("A"), rounds=15)
    with pytest.raises(GraphRecursionError):
        debate.invoke(QUESTION, {"recursion_limit": 25})
    parent = StateGraph(TypedDict("Parent", {"question": str, "options": list, "answer": str}))
    graph = parent.add_node("team", debate).add_edge(START, "team").compile()
    assert graph.invoke(QUESTION, {"recursion_limit": 5})["answer"] == "hawkish"


def test_checkpoints_grow_with_the_turns(tmp_path):
    def size(rounds):
        with SqliteSaver.from_conn_string(str(tmp_path / str(rounds))) as saver:
            agents = saying(*[f"{'reason ' * 50}{who}. Answer: A" for who in range(4)])
            debate = create_debate(agents, rounds=rounds, checkpointer=saver)
            assert debate.invoke(QUESTION, THREAD)["turns"] == debate.get_state(THREAD).values["turns"]
        return (tmp_path / str(rounds)).stat().st_size

    assert size(40) < 4.5 * size(10)


def test_a_run_that_lost_its_quorum_resumes_with_the_failed_agents_only():
    agents = saying("Answer: A", *[[ConnectionError("down")] * 4 + ["Answer: B"]] * 2)
    debate = create_debate(agents, rounds=1, checkpointer=InMemorySaver())
    with pytest.raises(RunError, match="quorum"):
        debate.invoke(QUESTION, THREAD)
    out = debate.invoke(None, THREAD)
    assert [turn["answer"] for turn in out["turns"]] == ["hawkish", "dovish", "dovish"]
    assert [len(each.model.prompts) for each in agents] == [1, 5, 5]


@pytest.mark.parametrize(
    ("reply", "asked"),
    [(True, "Is it so?"), (False, "Is it so? Most people say no."), ("Is it really?", "Is it really?")],
)
def test_a_person_approves_undoes_or_edits_the_rewrite(reply, asked):
    agents = saying("Answer: yes")
    team = create_team(
        agents, rounds=1, sacd={"detector": crowd_detector, "approve": True}, checkpointer=InMemorySaver()
    )
    (pause,) = team.invoke({"question": "Is it so? Most people say no."}, THREAD)["__interrupt__"]
    assert (pause.value["debiased_question"], agents[0].model.prompts) == ("Is it so?", [])
    assert team.invoke(Command(resume=reply), THREAD)["debiased_question"] == asked
    assert agents[0].model.prompts[0].startswith(f"{asked}\n")


def test_a_person_breaks_a_tie_and_is_asked_again_after_a_slip():
    debate = create_debate(saying("A", "B"), rounds=1, ask_on_tie=True, checkpointer=InMemorySaver())
    assert debate.invoke(QUESTION, THREAD)["__interrupt__"][0].value["votes"] == {"dovish": 1, "hawkish": 1}
    assert "not one of" in debate.invoke(Command(resume="hawk"), THREAD)["__interrupt__"][0].value["error"]
    out = debate.invoke(Command(resume="hawkish"), THREAD)
    assert (out["answer"], out["tie"]) == ("hawkish", True)
