"""Real provider clients against a faulty server on loopback."""

import asyncio
import random
import threading

import pytest

from tests.support import QUESTION, completion, event_stream, every_round, mock_provider, saying
from unsway import Agent, RunError, create_debate
from unsway.agents.models import resolve_model

GOOD = {
    "openai": completion("Answer: B"),
    "anthropic": (
        200,
        {
            "id": "1",
            "type": "message",
            "role": "assistant",
            "model": "m",
            "content": [{"type": "text", "text": "Answer: B"}],
            "stop_reason": "end_turn",
            "usage": {"input_tokens": 1, "output_tokens": 1},
        },
    ),
    "ollama": (
        200,
        {"model": "m", "message": {"role": "assistant", "content": "Answer: B"}, "done": True, "done_reason": "stop"},
    ),
}
ERROR = {"error": {"type": "error", "message": "no"}}


def debate_on(provider, url, **settings):
    model = resolve_model(f"{provider}:m", base_url=url, api_key="a-key-for-the-mock")
    return create_debate([Agent("remote", model), *saying("Answer: A")], rounds=1, **settings)


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr("unsway.runtime.calls.FIRST_WAIT", 0.001)


@pytest.mark.parametrize("provider", GOOD)
@pytest.mark.parametrize("fault", [(429, ERROR, {"retry-after": 0}), (500, ERROR), (200, b"<html>garbage"), (200, {})])
def test_a_passing_fault_is_retried(provider, fault):
    with mock_provider(lambda number: fault if number < 3 else GOOD[provider]) as (url, requests):
        assert debate_on(provider, url).invoke(QUESTION)["turns"][0]["answer"] == "dovish"
    assert len(requests) == 3


@pytest.mark.parametrize("provider", GOOD)
def test_a_dead_agent_abstains_after_four_attempts_in_all(provider):
    with mock_provider(lambda number: (503, ERROR)) as (url, requests):
        out = debate_on(provider, url).invoke(QUESTION)
    assert (len(requests), out["answer"], out["abstentions"]) == (4, "hawkish", ["remote"])
    assert "remote abstained" in out["warnings"][0]


@pytest.mark.parametrize("provider", GOOD)
def test_a_refused_key_fails_at_once(provider):
    with mock_provider(lambda number: (401, ERROR)) as (url, requests), pytest.raises(RunError, match="API key"):
        debate_on(provider, url).invoke(QUESTION)
    assert len(requests) == 1


def test_waits_double_unless_the_server_names_one(monkeypatch):
    waits = []
    monkeypatch.setattr("unsway.runtime.calls.FIRST_WAIT", 1)
    monkeypatch.setattr("unsway.runtime.steps.time", type("Clock", (), {"sleep": waits.append}))
    with mock_provider(lambda number: (429, ERROR, {"retry-after": 7} if number == 2 else {})) as (url, _):
        debate_on("openai", url).invoke(QUESTION)
    assert waits == [pytest.approx(1, rel=0.26), 7, pytest.approx(4, rel=0.26)]


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_a_server_that_hangs_is_given_up_on(in_a_loop):
    released = threading.Event()
    with mock_provider(lambda number: released.wait(60) and GOOD["openai"]) as (url, _):
        debate = debate_on("openai", url, timeout=0.3)
        out = asyncio.run(debate.ainvoke(QUESTION)) if in_a_loop else debate.invoke(QUESTION)
        released.set()
    assert "no reply within 0.3 s" in out["turns"][0]["error"]


def test_a_cut_stream_is_not_taken_for_an_answer():
    cut, whole = event_stream("Answer: ", "A", finished=False), event_stream("Answer: ", "B")
    with mock_provider(lambda number: cut if number == 1 else whole) as (url, requests):
        *_, (_, state) = debate_on("openai", url).stream(QUESTION, stream_mode=["messages", "values"])
    assert (state["turns"][0]["answer"], len(requests)) == ("dovish", 2)


async def test_with_a_fifth_of_calls_failing_no_turn_is_lost_or_counted_twice(provider):
    answered = []

    def reply(prompt, number):
        if random.Random(number).random() < 0.2:
            return 500, ERROR
        answered.append(number)
        return f"Call {number}. Answer: A"

    provider.reply = reply
    outputs = await every_round([Agent(name, "openai:m") for name in "abc"], quorum=1).abatch([QUESTION] * 25)
    turns = [turn for out in outputs for turn in out["turns"]]
    assert len(turns) == 25 * 6
    assert sorted(int(turn["text"].split()[1][:-1]) for turn in turns if turn["text"]) == sorted(answered)
