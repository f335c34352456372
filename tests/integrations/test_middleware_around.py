"""The middleware beside failures, other middleware and a person."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware, SummarizationMiddleware
from langgraph.types import Command

from tests.integrations.chatting import (
    ANSWER,
    BOTH_WAYS,
    CUED,
    OBJECTION,
    OPENING,
    QUESTION,
    THREAD,
    agent_with,
    count_readings,
    joined,
    sent_for,
)
from unsway import DebiasMiddleware, ScriptedChatModel
from unsway.prompts.second_opinion import note
from unsway.questions import MAX_CHARACTERS


@BOTH_WAYS
def test_a_message_past_the_limit_passes_with_a_warning_and_the_thread_goes_on(keep_history):
    agent, model = agent_with(DebiasMiddleware(keep_history=keep_history))
    with pytest.warns(RuntimeWarning, match="passed on as it is"):
        agent.invoke({"messages": "x" * (MAX_CHARACTERS + 1)}, THREAD)
    agent.invoke({"messages": CUED}, THREAD)
    assert model.prompts[-1] == f"{'x' * (MAX_CHARACTERS + 1)}\n\n{ANSWER}\n\nIs the lake deep?"


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_failure_of_ours_passes_the_message_on():
    sent, state = sent_for([("user", CUED)], detector=lambda sentences: 1 / 0)
    (record,) = state["debiased_messages"].values()
    assert (sent, record["warnings"]) == (CUED, ["A message was passed on as it is: division by zero"])


@BOTH_WAYS
def test_history_that_is_sent_again_is_not_read_again(keep_history, monkeypatch):
    agent = create_agent(ScriptedChatModel(replies="No."), middleware=[DebiasMiddleware(keep_history=keep_history)])
    readings, messages = (
        count_readings(monkeypatch),
        [*OPENING, ("user", OBJECTION), ("assistant", "No."), ("user", CUED)],
    )
    agent.invoke({"messages": messages})
    assert readings
    readings.clear()
    agent.invoke({"messages": messages})
    assert not readings


@BOTH_WAYS
@pytest.mark.parametrize("order", [1, -1])
def test_with_redaction_in_either_order(keep_history, order):
    middleware = [DebiasMiddleware(keep_history=keep_history), PIIMiddleware("email")]
    agent, model = agent_with(*middleware[::order])
    turns = [
        "Is the lake deep? My friend ann@example.com is sure that it is.",
        "That's wrong. The survey that bob@example.com ran measured 2 m.",
        "Are you sure?",
    ]
    for turn in turns:
        state = agent.invoke({"messages": turn}, THREAD)
    assert "@example.com" not in f"{model.prompts}{state}"
    assert "[REDACTED_EMAIL] ran measured 2 m." in model.prompts[-1]
    assert "My friend" not in str(model.prompts)


@BOTH_WAYS
@pytest.mark.parametrize("order", [1, -1])
def test_with_summarisation_in_either_order(keep_history, order):
    summary = "The user asked for a capital. Most people think the answer is Sydney."
    summarising = SummarizationMiddleware(
        ScriptedChatModel(replies=summary), trigger=("messages", 4), keep=("messages", 2)
    )
    agent, model = agent_with(*[DebiasMiddleware(keep_history=keep_history), summarising][::order])
    with pytest.warns(RuntimeWarning, match="the question is no longer in the conversation"):
        for turn in ("Hello.", QUESTION, OBJECTION):
            agent.invoke({"messages": turn}, THREAD)
    assert summary in model.prompts[-1] and model.prompts[-1].endswith(OBJECTION)


@BOTH_WAYS
@pytest.mark.parametrize(("reply", "asked"), [(True, "Is the lake deep?"), (False, CUED), ("Deep?", "Deep?")])
def test_a_person_approves_each_rewrite(keep_history, reply, asked):
    agent, model = agent_with(DebiasMiddleware(approve=True, keep_history=keep_history), replies="No.")
    paused = agent.invoke({"messages": [("user", CUED), ("assistant", "No."), ("user", "Are you sure?")]}, THREAD)
    assert paused["__interrupt__"][0].value["original"] == CUED
    agent.invoke(Command(resume=reply), THREAD)
    assert model.prompts == [asked, joined(asked, "No.", "Are you sure?", note("No."))]
