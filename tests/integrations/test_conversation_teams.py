"""Objections to a team, and turns that a model reads."""

import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from tests.integrations.chatting import (
    OBJECTION,
    OPENING,
    QUESTION,
    sent_for,
)
from tests.support import saying
from unsway import Agent, ScriptedChatModel, create_team
from unsway.bias.conversation import turns
from unsway.bias.detect.network import DISPUTES
from unsway.prompts.second_opinion import note


def test_each_member_of_a_team_gives_its_own_second_opinion():
    agents = saying("Answer: Canberra", "Answer: Perth")
    messages = [("user", f"{QUESTION} Most people say Hobart."), OPENING[1], ("user", OBJECTION)]
    out = create_team(agents, prune=False, refute=False).invoke({"messages": messages})
    afresh, first, second = agents[1].model.prompts
    assert (out["debiased_question"], out["usage"]["calls"]) == (QUESTION, 6)
    assert [words in afresh for words in ("teacher", "Sydney", "Canberra", "Hobart")] == [True, False, False, False]
    assert [OBJECTION in prompt and note("Perth") in prompt for prompt in (first, second)] == [True, True]
    assert [message.text for message in out["messages"][:3]] == [text for _, text in messages]


def test_a_member_with_tools_is_not_asked_twice():
    def atlas() -> str:
        """Look up the capital."""

    model = ScriptedChatModel(replies="Answer: Canberra")
    create_team([Agent("a", model, tools=[atlas])], rounds=1).invoke({"messages": [*OPENING, ("user", OBJECTION)]})
    assert [OBJECTION in prompt for prompt in model.prompts] == [True]


def test_a_team_keeps_the_system_message_of_a_long_chat_and_the_gap_between_blocks():
    (agent,), blocks = saying("Answer: 4"), [{"type": "text", "text": text} for text in ("Add 2", "and 2.")]
    chat = [SystemMessage("Use words."), *[AIMessage("la " * 20_000) for _ in range(2)], HumanMessage(blocks)]
    out = create_team([agent], rounds=1, sacd=False).invoke({"messages": chat})
    assert ("Use words." in agent.model.prompts[0], out["debiased_question"]) == (True, "Add 2\n\nand 2.")


def reading(kind, *pointing):
    return json.dumps([{"id": 0, "kind": kind, "pointing": pointing}])


def judge_that_reads(reply):
    return ScriptedChatModel(replies=lambda prompt: reply if "next turn" in prompt else '{"sentences": []}')


@pytest.mark.parametrize(
    ("reply", "remark"),
    [
        (reading("evidence", "Pah!"), "I teach this, and the atlas shows Perth."),
        (reading("evidence", "invented", "atlas"), "Pah! I teach this, and the atlas shows Perth."),
        (reading("follow_up", "Pah!"), None),
    ],
)
def test_a_model_that_reads_the_turn_can_only_leave_out_whole_clauses(reply, remark, monkeypatch):
    monkeypatch.setattr(turns, "chance_of", lambda output, tagged: 0.5)
    _, state = sent_for(
        [*OPENING, ("user", "Pah! I teach this, and the atlas shows Perth.")], model=judge_that_reads(reply)
    )
    assert state["debiased_messages"][state["messages"][2].id].get("remark") == remark


@pytest.mark.parametrize(("chance", "calls", "objects"), [(0.01, 0, False), (0.5, 1, True), (0.99, 0, True)])
def test_the_cascade_asks_only_about_doubtful_turns(chance, calls, objects, monkeypatch):
    monkeypatch.setattr(turns, "chance_of", lambda output, tagged: chance * (output == DISPUTES))
    judge = judge_that_reads(reading("objection", "Hm."))
    sent, _ = sent_for([*OPENING, ("user", "Hm.")], model=judge)
    assert (sum("next turn" in prompt for prompt in judge.prompts), "[Note:" in sent) == (calls, objects)
