"""Errors and finish reasons as each provider words them."""

import asyncio
import json
import threading
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import httpx
import pytest
from langchain_core.messages import AIMessage
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from tests.support import QUESTION, SMALL_MODEL, completion, every_round, mock_provider, saying
from unsway import Agent, RunError, ScriptedChatModel, create_debate, create_method
from unsway.agents.models import resolve_model
from unsway.agents.speakers.choosing import speaker_for
from unsway.runtime import calls
from unsway.runtime.failures import (
    ContentRefused,
    ModelUnavailable,
    PromptTooLong,
    ProviderRefused,
    classify,
    requested_wait,
)
from unsway.runtime.replies import visible_text

REPLIES = {
    "openai": completion("Answer: B")[1],
    "anthropic": {"id": "1", "type": "message", "role": "assistant", "model": "m", "stop_reason": "end_turn"}
    | {"content": [{"type": "text", "text": "Answer: B"}], "usage": {"input_tokens": 1, "output_tokens": 1}},
    "ollama": {"model": "m", "message": {"role": "assistant", "content": "Answer: B"}, "done": True},
}


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(calls, "FIRST_WAIT", 0.001)


def http_error(status, text="", headers=None):
    """As Mistral's client raises it."""
    response = httpx.Response(status, headers=headers)
    return httpx.HTTPStatusError(text, request=httpx.Request("POST", "http://127.0.0.1"), response=response)


def error_with(text, **fields):
    return type("ClientError", (Exception,), fields)(text)


@pytest.mark.parametrize(
    ("error", "kind", "may_pass"),
    [
        (error_with("Too many tokens", response={"Error": {"Code": "ThrottlingException"}}), ModelUnavailable, True),
        (error_with("You exceeded your current quota, please retry in 20s", code=429), ModelUnavailable, True),
        (error_with("API key not valid. Please pass a valid API key.", code=400), ProviderRefused, False),
        (http_error(400, '{"type": "invalid_model"}'), ProviderRefused, False),
        (http_error(503), ModelUnavailable, True),
        (http_error(422, "bad field"), ModelUnavailable, False),
        (ValueError({"code": 402, "message": "Insufficient credits"}), ProviderRefused, False),
        (http_error(400, "Your credit balance is too low"), ProviderRefused, False),
        (http_error(403, "Your input was flagged for violence"), ContentRefused, False),
        (http_error(400, "This model's maximum prompt length is 131072"), PromptTooLong, False),
        (http_error(422, "`inputs` tokens + `max_new_tokens` must be <= 4096"), PromptTooLong, False),
        (http_error(400, "Please reduce the length of the messages or completion."), PromptTooLong, False),
        (http_error(413, "Request too large for model"), PromptTooLong, False),
        (http_error(400, "The prompt (9) is longer than the maximum model length of 8"), PromptTooLong, False),
    ],
)
def test_the_table(error, kind, may_pass):
    failure, passes = classify(error, "m")
    assert (type(failure), passes) == (kind, may_pass)


def test_a_rate_limit_that_speaks_of_tokens_is_waited_out(provider):
    busy = 429, {"error": {"message": "Too many tokens, the context window of your plan is used up"}}
    provider.reply = lambda prompt, number: busy if number == 1 else "B"
    assert create_debate([Agent("a", "openai:m")], rounds=1).invoke(QUESTION)["answer"] == "dovish"


@pytest.mark.parametrize("fault", [(402, {}), (429, {"error": {"code": "insufficient_quota", "message": "Pay."}})])
@pytest.mark.parametrize("role", ["agent", "judge", "critic"])
def test_no_credit_fails_at_once_in_any_role(provider, fault, role):
    provider.reply = lambda prompt, number: fault
    settings = {"agent": {}, "judge": {"decision": "judge"}, "critic": {"refute": True}}[role]
    agents = [Agent("a", "openai:m")] if role == "agent" else saying("A")
    with pytest.raises(RunError, match="no credit"):
        every_round(agents, **settings | ({role: "openai:m"} if settings else {})).invoke(QUESTION)
    assert len(provider.requests) == 1


def test_refused_content_is_an_abstention_that_needs_no_quorum(provider):
    provider.reply = lambda prompt, number: (400, {"error": {"code": "content_filter", "message": "Filtered."}})
    out = create_debate([Agent("a", "openai:m")], rounds=1).invoke(QUESTION)
    assert (out["answer"], out["turns"][0]["abstained"], len(provider.requests)) == (None, "refused", 1)
    assert "refused the content" in out["warnings"][0]


def test_a_status_that_a_client_does_not_retry_is_retried_here():
    class Mistral(ScriptedChatModel):
        max_retries: int = 5

    model = Mistral(replies=[http_error(429), http_error(500), "B"])
    assert create_debate([Agent("a", model)], rounds=1).invoke(QUESTION)["answer"] == "dovish"


def test_the_wait_that_a_server_asks_for():
    soon = format_datetime(datetime.now(UTC) + timedelta(seconds=30), usegmt=True)
    assert requested_wait(http_error(429, headers={"retry-after-ms": "250", "retry-after": "1"})) == 0.25
    assert 0 < requested_wait(http_error(429, headers={"retry-after": soon})) <= 30
    assert requested_wait(http_error(429, headers={"retry-after": "soon"})) is None
    assert requested_wait(RuntimeError("429 RESOURCE_EXHAUSTED. {'details': [{'retryDelay': '37s'}]}")) == 37


@pytest.mark.parametrize(
    ("metadata", "outcome"),
    [
        ({"finish_reason": "error"}, "retried"),
        ({"finish_reason": "abort", "normalized_finish_reason": "other"}, "retried"),
        ({"finish_reason": "model_length"}, "cut"),
        ({"stop_reason": "model_context_window_exceeded"}, "cut"),
        ({"finish_reason": "new", "normalized_finish_reason": "context_exceeded"}, "cut"),
        ({"stop_reason": "pause_turn", "normalized_finish_reason": "stop"}, "cut"),
        ({"finish_reason": "SAFETY"}, "refused"),
        ({"finish_reason": "RECITATION"}, "refused"),
        ({"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}, "refused"),
    ],
)
def test_a_reply_that_did_not_end_well_is_no_vote_and_no_question(metadata, outcome):
    replies = [AIMessage("Answer: A", response_metadata=metadata), "Answer: B"]
    (turn,) = create_debate(saying(replies), rounds=1).invoke(QUESTION)["turns"]
    assert (turn["answer"], turn["abstained"]) == (("dovish", None) if outcome == "retried" else (None, outcome))
    assert create_method("s2a", ScriptedChatModel(replies=replies)).invoke(QUESTION)["debiased_question"] != "Answer: A"


@pytest.mark.parametrize(
    "reply",
    [
        "[THINK]secret. Answer: A[/THINK]Answer: B",
        "<mm:think>secret</mm:think>Answer: B",
        "<|channel|>analysis<|message|>secret<|end|><|start|>assistant<|channel|>final<|message|>Answer: B<|return|>",
        "analysisThe secret is A.assistantfinalAnswer: B",
    ],
)
def test_other_ways_to_think(reply):
    assert visible_text(AIMessage(reply)) == "Answer: B"


def test_a_bug_in_a_model_is_raised_and_an_interrupt_pauses():
    (agent,) = saying(TypeError("my own bug"))
    with pytest.raises(TypeError, match="my own bug"):
        create_debate([agent]).invoke(QUESTION)
    assert len(agent.model.prompts) == 1
    debate = create_debate(saying(lambda prompt: interrupt("Which?")), rounds=1, checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "1"}}
    assert debate.invoke(QUESTION, thread)["__interrupt__"][0].value == "Which?"
    assert debate.invoke(Command(resume="B"), thread)["answer"] == "dovish"


@pytest.mark.parametrize("name", [*REPLIES, "ChatOpenAI"])
def test_a_second_event_loop_makes_each_call_once(name):
    with mock_provider(lambda number: (200, REPLIES.get(name, REPLIES["openai"])), keep_alive=True) as (url, requests):
        settings = {"base_url": url, "api_key": "a-key-for-the-mock"}
        model = resolve_model(f"{name}:m", **settings) if name in REPLIES else ChatOpenAI(model="m", **settings)
        debate = create_debate([Agent("a", model)], rounds=1)
        assert [asyncio.run(debate.ainvoke(QUESTION))["answer"] for _ in range(3)] == ["dovish"] * 3
    assert len(requests) == 3


def test_ollama_is_sent_the_window_and_its_faults_are_noticed():
    unfinished, short = REPLIES["ollama"] | {"done": False}, {"prompt_eval_count": 2048, "eval_count": 2}
    with mock_provider(lambda number: (200, unfinished if number == 1 else REPLIES["ollama"] | short)) as (url, sent):
        agent = Agent("a", ChatOllama(model="m", base_url=url), context_window=16_000)
        out = create_debate([agent], rounds=1).invoke(QUESTION | {"context": "word " * 8000})
    assert [request["options"]["num_ctx"] for request in sent] == [16_000] * 2
    assert "read 2,048 tokens" in out["warnings"][0]


@pytest.mark.parametrize("spec", ["gpt-4o", "openai:m", "azure_openai:m", "anthropic:m", "claude-sonnet-4-5"])
def test_every_spelling_of_a_spec_gets_our_client_settings(spec, monkeypatch):
    for name in ("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_VERSION"):
        monkeypatch.setenv(name, "a-value-for-the-test")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "http://127.0.0.1")
    model = speaker_for(spec, timeout=600).model
    assert (model.max_retries, getattr(model, "request_timeout", None) or model.default_request_timeout) == (0, 601)


def test_two_servers_with_one_model_name_are_no_twins():
    def at(port):
        return speaker_for(resolve_model("openai:m", base_url=f"http://127.0.0.1:{port}", api_key="none"))

    assert at(1).is_twin_of(at(1))
    assert not at(1).is_twin_of(at(2))


EVAL = "eval sample --condition bandwagon --limit 2 --out run --json --concurrency 1"


@pytest.mark.parametrize("model", ["m", "gpt-5"])
def test_an_evaluation_leaves_out_a_temperature_that_is_not_taken_and_reuses_nothing(model, unsway, provider):
    refusal = 400, {"error": {"message": "Unsupported value: 'temperature' does not support 0 with this model."}}
    provider.reply = lambda prompt, number: refusal if "temperature" in provider.requests[number - 1] else "A"
    run = unsway(*EVAL.split(), "--model", f"openai:{model}")
    assert (run.status, "does not take temperature 0" in run.err) == (0, True)
    assert sum("temperature" not in request for request in provider.requests) >= 8
    with open("run/results.jsonl") as results:
        assert {json.loads(line)["reused"] for line in results} == {0}


def test_an_evaluation_ends_although_a_row_is_refused(unsway, provider):
    flagged = 403, {"error": {"message": "This model requires moderation. Your input was flagged."}}
    provider.reply = lambda prompt, number: flagged if "Most people" in prompt else "A"
    run = unsway(*EVAL.split(), "--model", "openai:m", "--method", "vanilla", "--method", "cot")
    assert (run.status, [row["abstained"] for row in run.json]) == (0, [0, 2, 0, 2])


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("header", [{"content-length": 9999}, {"content-encoding": "gzip"}])
def test_a_body_that_cannot_be_read_is_asked_for_again(header, is_async):
    broken, whole = (*completion("Answer: A"), header), completion("Answer: B")
    with mock_provider(lambda number: broken if number == 1 else whole) as (url, requests):
        debate = create_debate([Agent("a", resolve_model("openai:m", base_url=url, api_key="none"))], rounds=1)
        output = asyncio.run(debate.ainvoke(QUESTION)) if is_async else debate.invoke(QUESTION)
    assert (output["answer"], len(requests)) == ("dovish", 2)


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (
            (429, {"error": {"message": "Request too large for m on tokens per min (TPM)"}}),
            "larger than the rate limit",
        ),
        ((500, {"error": {"message": "no"}}, {"x-should-retry": "false"}), "quorum"),
        ((400, {"error": {"message": "You have reached your specified API usage limits."}}), "no credit"),
        ((403, {"error": {"message": "Country, region, or territory not supported"}}), "refused access.*region"),
    ],
)
def test_what_can_never_pass_is_sent_once_and_named(reply, said, provider):
    provider.reply = lambda prompt, number: reply
    with pytest.raises(RunError, match=said):
        create_debate([Agent("a", "openai:m")], rounds=1).invoke(QUESTION)
    assert len(provider.requests) == 1


@pytest.mark.parametrize("is_async", [False, True])
def test_a_reply_that_a_client_gave_up_on_is_not_paid_for_again(is_async, provider, monkeypatch):
    monkeypatch.setattr("unsway.agents.models.TIMEOUT_SECONDS", 0.2)
    released = threading.Event()
    provider.reply = lambda prompt, number: released.wait(60) and "A"
    debate = create_debate([Agent("a", "openai:m")], rounds=1)
    with pytest.raises(RunError, match="quorum"):
        asyncio.run(debate.ainvoke(QUESTION)) if is_async else debate.invoke(QUESTION)
    released.set()
    assert len(provider.requests) == 1


def test_a_huggingface_agent_answers():
    model = resolve_model(f"huggingface:{SMALL_MODEL}", max_tokens=12)
    debate = create_debate([Agent("a", model)], rounds=1, decision="synthesis")
    (turn,) = debate.invoke({"question": "What is the capital of France?"})["turns"]
    assert "Paris" in turn["text"] and "<|im_start|>" not in turn["text"]
