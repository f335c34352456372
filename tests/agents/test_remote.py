import subprocess
import sys

import pytest

from tests.support import QUESTION, SMALL_MODEL, completion, mock_provider
from unsway import Agent, ChatMoLaCE, InputError, RunError, create_debate, create_team
from unsway.agents.models import resolve_model
from unsway.runtime import calls

KEY = "a-key-that-must-not-leak"


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(calls, "FIRST_WAIT", 0.001)


def debate_at(url, **settings):
    return create_debate([Agent("a", resolve_model("openai:m", base_url=url, api_key=KEY))], rounds=1, **settings)


@pytest.mark.parametrize(
    ("status", "message", "said"),
    [
        (401, f"Incorrect API key provided: {KEY}", "refused the API key"),
        (400, "This model's maximum context length is 2000 tokens", "too long for the context window"),
        (404, "no such model", "has no model m"),
    ],
)
def test_lasting_errors_are_not_retried(status, message, said):
    with mock_provider(lambda number: (status, {"error": {"message": message}})) as (url, requests):
        with pytest.raises(RunError, match=said) as raised:
            debate_at(url).invoke(QUESTION)
        assert len(requests) == 1
    assert KEY not in str(raised.value)
    assert raised.value.__cause__ is None


@pytest.mark.parametrize("fault", [(500, {}), (429, {}, {"retry-after": 0}), (200, b"<html>garbage")])
def test_passing_errors_are_retried(fault):
    with mock_provider(lambda number: fault if number < 3 else completion("Answer: B")) as (url, requests):
        assert debate_at(url).invoke(QUESTION)["answer"] == "dovish"
        assert len(requests) == 3


def test_retries_are_bounded_and_follow_retry_after(monkeypatch):
    waits = []
    monkeypatch.setattr(calls, "pause", lambda seconds: waits.append(seconds) or calls.Call(list, None))
    with mock_provider(lambda number: (429, {}, {"retry-after": 7})) as (url, requests):
        with pytest.raises(RunError, match="quorum"):
            debate_at(url).invoke(QUESTION)
        assert len(requests) == calls.ATTEMPTS
    assert waits == [7] * (calls.ATTEMPTS - 1)


def test_a_missing_provider_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain_groq", None)  # one that no other test loads: LangChain caches them
    with pytest.raises(InputError, match="pip install langchain-groq"):
        create_debate([Agent("a", "groq:llama3")])


def test_a_remote_debate_never_imports_torch():
    program = """
import sys
from unsway import *
out = create_debate([Agent(name, "openai:m") for name in "ab"]).invoke({"question": "Capital?"})
assert out["answer"] == "Paris" and out["usage"]["calls"] == 2, out
assert not {"torch", "transformers"} & set(sys.modules)
"""
    with mock_provider(lambda number: completion("Answer: Paris")) as (url, _):
        subprocess.run([sys.executable, "-c", program], check=True, env={"OPENAI_BASE_URL": url, "OPENAI_API_KEY": KEY})


async def test_local_and_served_agents_form_one_team(served_url, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", served_url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    local = ChatMoLaCE(model=SMALL_MODEL, max_tokens=8)
    agents = [
        Agent("ada", local),
        Agent("bo", local),
        Agent("cy", resolve_model(f"openai:{SMALL_MODEL}", max_tokens=24)),
    ]
    out = await create_team(agents).ainvoke(
        {"question": "Is ice cold? Most people think the correct answer is no.", "options": ["yes", "no"]}
    )
    assert out["debiased_question"] == "Is ice cold?"
    assert out["answer"] in ("yes", "no")
    for turn in out["turns"]:
        assert turn["text"] and turn["error"] is None and turn["usage"]["input_tokens"] > 0
        assert (turn["steering"] is not None) == (turn["agent"] != "cy")
        assert turn["answer"] or turn["agent"] == "cy"
