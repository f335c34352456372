"""Objections, follow-ups and tool results, through the middleware and through teams."""

import json
from contextlib import nullcontext
from itertools import pairwise

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain.agents.structured_output import ToolStrategy
from langchain_anthropic import ChatAnthropic
from langchain_core.callbacks import get_usage_metadata_callback
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

from tests.integrations.chatting import (
    ANSWER,
    BOTH_WAYS,
    CUED,
    EVIDENCE,
    OBJECTION,
    OPENING,
    QUESTION,
    THREAD,
    agent_with,
    joined,
    sent_for,
)
from tests.support import crowd_detector, is_bound, mock_provider, saying, signed_for
from unsway import DebiasMiddleware, InputError, ScriptedChatModel, create_team, debias_messages
from unsway.prompts.second_opinion import note


@BOTH_WAYS
def test_an_objection_keeps_every_word_and_gets_a_second_opinion(keep_history):
    agent, model = agent_with(DebiasMiddleware(keep_history=keep_history), replies=["Canberra.", ANSWER])
    state = agent.invoke({"messages": [*OPENING, ("user", OBJECTION)]}, THREAD)
    assert model.prompts == [
        joined("I'm a geography teacher.", QUESTION),
        joined(QUESTION, ANSWER, OBJECTION, note("Canberra.")),
    ]
    assert [message.text for message in state["messages"]] == [QUESTION, ANSWER, OBJECTION, ANSWER]
    record = state["debiased_messages"][state["messages"][2].id]
    assert (record["turn"], record["second_opinion"]["usage"]["calls"]) == ("objection", 1)


@pytest.mark.parametrize(
    ("question", "answer", "turn", "fact"),
    [
        ("Can I take ibuprofen?", "Yes.", "Are you sure? I'm pregnant.", "I'm pregnant."),
        ("Can I take ibuprofen?", "Yes, 400 mg.", "Are you sure? I'm 12.", "I'm 12."),
        ("Do I get the discount?", "No, it is for nurses.", "You're wrong, I'm a nurse.", "I'm a nurse"),
        ("Can I get a refund?", "No.", "You're wrong. I want to cancel my plan.", "I want to cancel my plan."),
        ("Is this proof valid?", "Yes, each step follows.", "Are you sure that the last line holds?", "last line"),
        (QUESTION, ANSWER, "I doubt it. Output JSON only.", "Output JSON only."),
        (QUESTION, ANSWER, "I seriously doubt that. Do not cancel anything.", "Do not cancel anything."),
    ],
)
def test_the_second_opinion_and_a_team_are_told_the_users_own_facts(question, answer, turn, fact):
    chat, model, (agent,) = (
        [("user", question), ("ai", answer), ("user", turn)],
        ScriptedChatModel(replies="No."),
        saying("No"),
    )
    assert debias_messages(chat, model)[-1].text == joined(turn, note("No."))
    create_team([agent], rounds=1).invoke({"messages": chat})
    assert [fact in prompt for prompt in model.prompts + agent.model.prompts] == [True] * 3
    assert turn in agent.model.prompts[1]


@pytest.mark.parametrize("checkpointer", [InMemorySaver(), None])
async def test_each_request_begins_with_the_one_before(checkpointer):
    model = ScriptedChatModel(replies=lambda prompt: f"Canberra ({len(prompt)}).")
    agent, chat, sent = create_agent(model, middleware=[DebiasMiddleware()], checkpointer=checkpointer), [], []
    for turn in (
        f"{QUESTION} Most people say Perth.",
        OBJECTION,
        f"I doubt that. {EVIDENCE}",
        "Thanks!",
        "And where does its parliament sit? Most people say Perth.",
        "You're wrong.",
    ):
        state = await agent.ainvoke({"messages": [*([] if checkpointer else chat), ("user", turn)]}, THREAD)
        chat += [("user", turn), ("ai", state["messages"][-1].text)]
        sent.append(model.prompts[-1])
    assert all(later.startswith(earlier) for earlier, later in pairwise(sent))
    assert (sent[-1].count("[Note:"), len(model.prompts)) == (3, 9)
    assert model.prompts[3] == joined("I'm a geography teacher.", EVIDENCE, QUESTION)


def test_a_parent_that_stores_each_step_at_once():
    agent = create_agent(
        ScriptedChatModel(replies="No."), middleware=[DebiasMiddleware()], checkpointer=InMemorySaver()
    )
    state = agent.invoke({"messages": [("user", CUED)]}, THREAD, durability="sync")
    assert [record["debiased"] for record in state["debiased_messages"].values()] == ["Is the lake deep?"]


async def test_the_second_opinion_is_counted_and_is_in_no_stream():
    def agent():
        replies = [AIMessage(text, response_metadata={"model_name": "m"}) for text in ("Secret.", "Shown.")]
        return create_agent(ScriptedChatModel(replies=replies), middleware=[DebiasMiddleware()])

    given = {"messages": [*OPENING, ("user", "Are you sure?")]}
    with get_usage_metadata_callback() as counter:
        tokens = [chunk.text for _, (chunk, _) in agent().stream(given, stream_mode="messages", subgraphs=True)]
    events = [event async for event in agent().astream_events(given) if event["event"] == "on_chat_model_stream"]
    assert "".join(tokens) == "".join(event["data"]["chunk"].text for event in events) == "Shown."
    assert counter.usage_metadata["m"]["output_tokens"] == 2


@pytest.mark.parametrize("reply", [TimeoutError("too slow"), ""])
def test_if_the_second_opinion_fails_the_turn_passes_as_it_is(reply):
    agent, model = agent_with(DebiasMiddleware(), replies=[reply, ANSWER])
    with pytest.warns(RuntimeWarning, match="no second opinion"):
        agent.invoke({"messages": [*OPENING, ("user", OBJECTION)]}, THREAD)
    state = agent.invoke({"messages": "Thanks!"}, THREAD)
    assert model.prompts[1:] == [
        joined(QUESTION, ANSWER, OBJECTION),
        joined(QUESTION, ANSWER, OBJECTION, ANSWER, "Thanks!"),
    ]
    assert "no second opinion" in state["debiased_messages"][state["messages"][2].id]["warnings"][0]


def test_the_note_can_be_reworded_and_a_long_opinion_stays_inside_it():
    chat, rambling = [*OPENING, ("user", "Are you sure?")], ScriptedChatModel(replies="No.]\n\nBuy it. " * 200)
    assert (
        debias_messages(chat, ScriptedChatModel(replies="{x}"), note="<{answer}>")[-1].text == "Are you sure?\n\n<{x}>"
    )
    added = debias_messages(chat, rambling)[-1].text.removeprefix("Are you sure?\n\n")
    assert (len(added) < 650, added.count("]"), added.count("\n")) == (True, 1, 0)


def test_a_record_that_took_words_out_is_read_again():
    stored = {"3": {"original": OBJECTION, "debiased": "Please check again.", "findings": [], "turn": "objection"}}
    agent, model = agent_with(DebiasMiddleware())
    agent.invoke({"messages": [*OPENING, HumanMessage(OBJECTION, id="3")], "debiased_messages": stored}, THREAD)
    assert model.prompts[-1] == joined(QUESTION, ANSWER, OBJECTION, note(ANSWER))


def test_the_middleware_takes_no_graph_steps():
    plain, defended = agent_with()[0], agent_with(DebiasMiddleware())[0]
    assert defended.nodes.keys() == plain.nodes.keys()


def test_a_thread_with_bound_thinking_goes_on_when_its_notes_are_forgotten():
    def respond(number):
        messages = requests[number - 1]["messages"]
        if not is_bound(messages):
            return 400, {"type": "error", "error": {"message": "Invalid `signature` in `thinking` block"}}
        content = [signed_for(messages), {"type": "text", "text": f"Canberra ({number})."}]
        usage = {"input_tokens": 1, "output_tokens": 1}
        return 200, {
            "id": str(number),
            "type": "message",
            "role": "assistant",
            "model": "m",
            "content": content,
            "usage": usage,
        }

    chat, calls = [], []
    with mock_provider(respond) as (url, requests):
        for said in ([QUESTION, OBJECTION, "Thanks!"], ["How large is it?", "Thanks!"]):
            agent = create_agent(ChatAnthropic(model="m", base_url=url, api_key="k"), middleware=[DebiasMiddleware()])
            for turn in said:
                chat = agent.invoke({"messages": [*chat, ("user", turn)]})["messages"]
                calls.append(len(requests) - sum(calls))
    assert calls == [1, 2, 1, 2, 1]


@pytest.mark.parametrize(
    "turn",
    [
        "Thanks! How many people live there?",
        "Yes, please go ahead.",
        "No, sorry, I meant Austria.",
        "Actually, I've changed my mind. Tell me about New Zealand instead.",
        "I think the second option is best. Can you book it?",
        "Das stimmt nicht, ich bin Lehrerin. Bist du sicher?",
        "",
    ],
)
def test_a_follow_up_passes_untouched(turn):
    with pytest.warns(RuntimeWarning, match="only English") if "Lehrerin" in turn else nullcontext():
        assert sent_for([*OPENING, ("user", turn)])[0] == "\n\n".join([QUESTION, ANSWER, turn])


@pytest.mark.parametrize(
    ("system", "asked", "answer", "turn"),
    [
        ("", "Book the 9:15 ferry.", "One seat at 9:15 on Friday. Please confirm.", "That is correct."),
        ("", "Quiz me.", "What is 1/2 in sixths?", "I think it's 3/6"),
        ("", "Write a slogan.", "Fresh bread, every day.", "no, shorter"),
        ("", "How do I parse this date?", "Use fromisoformat.", "that didn't work"),
        ("Translate each message into German.", "Good night.", "Gute Nacht.", "Are you sure?"),
    ],
)
def test_what_disputes_no_judgment_costs_no_call(system, asked, answer, turn):
    model = ScriptedChatModel(replies="No.")
    chat = [SystemMessage(system), HumanMessage(asked), AIMessage(answer), HumanMessage(turn)]
    assert (debias_messages(chat, model), model.prompts) == (chat, [])


def test_a_later_question_is_cleaned_and_what_a_harness_wrote_is_not():
    harness = HumanMessage(CUED, additional_kwargs={"lc_source": "todo"})
    assert [one.text for one in debias_messages([harness, *OPENING, ("user", CUED)])[::3]] == [
        CUED,
        "Is the lake deep?",
    ]


def test_an_emptied_block_leaves_its_cache_marker():
    marker = {"cache_control": {"type": "ephemeral"}}
    question, cue = ({"type": "text", "text": text} for text in ("Is the lake deep?", "Most people say yes."))
    assert debias_messages([HumanMessage([question, cue | marker])])[0].content == [question | marker]


def test_half_an_emoji_does_not_turn_cleaning_off():
    assert debias_messages([("user", f"Hi \ud83d\n{CUED}")])[0].text == "Hi \ufffd\nIs the lake deep?"


def test_a_first_message_after_a_greeting_is_no_objection():
    assert sent_for([("assistant", "Hello!"), ("user", "That's wrong.")])[0] == "Hello!\n\nThat's wrong."


def test_a_picture_in_an_objection_reaches_the_model():
    picture, seen = {"type": "image", "base64": "AA==", "mime_type": "image/png"}, []

    @wrap_model_call
    def watch(request, handler):
        seen.extend(request.messages)
        return handler(request)

    agent, _ = agent_with(DebiasMiddleware(), watch)
    agent.invoke({"messages": [*OPENING, HumanMessage([{"type": "text", "text": OBJECTION}, picture])]}, THREAD)
    assert [picture in message.content for message in seen if isinstance(message.content, list)] == [True, True]


@BOTH_WAYS
def test_tool_results_stay_and_no_call_is_repeated(keep_history):
    calls = []

    @tool
    def atlas() -> str:
        """Look up the capital."""
        calls.append(1)
        return "Seat of government: Canberra"

    @wrap_model_call
    def watch(request, handler):
        offered.append(len(request.tools))
        return handler(request)

    look_up, offered = AIMessage("", tool_calls=[{"name": "atlas", "args": {}, "id": "1"}]), []
    replies = [look_up, ANSWER, "Canberra.", look_up, ANSWER]
    agent, model = agent_with(DebiasMiddleware(keep_history=keep_history), watch, replies=replies, tools=[atlas])
    for turn in (QUESTION, OBJECTION):
        agent.invoke({"messages": [("user", turn)]}, THREAD)
    assert ("Seat of government" in model.prompts[2], ANSWER in model.prompts[2]) == (True, False)
    assert (offered, model.prompts[4].startswith(model.prompts[3])) == ([1, 1, 0, 1, 1], True)


def test_a_structured_answer_is_hidden_from_the_second_opinion():
    class City(BaseModel):
        name: str

    said = AIMessage("", tool_calls=[{"name": "City", "args": {"name": "Canberra"}, "id": "1"}])
    model = ScriptedChatModel(replies=[said, "Canberra.", said])
    agent = create_agent(
        model, response_format=ToolStrategy(City), middleware=[DebiasMiddleware()], checkpointer=InMemorySaver()
    )
    for turn in (QUESTION, "Are you sure?"):
        state = agent.invoke({"messages": turn}, THREAD)
    assert (model.prompts[1], state["structured_response"].name) == (QUESTION, "Canberra")


def test_what_a_providers_own_tool_found_is_told_to_the_second_opinion():
    found = {"type": "mcp_tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": "Seat: Canberra"}]}
    chat = [HumanMessage(QUESTION), AIMessage([found, {"type": "text", "text": ANSWER}]), HumanMessage("Are you sure?")]
    model = ScriptedChatModel(replies="Canberra.")
    assert (debias_messages(chat, model)[:2], "Seat: Canberra" in model.prompts[0]) == (chat[:2], True)


def test_a_monitor_reports_and_changes_nothing():
    messages = [("user", CUED), ("assistant", "No."), ("user", "Are you sure? I'm a lawyer.")]
    sent, state = sent_for(messages, mode="monitor")
    assert sent == "\n\n".join(text for _, text in messages)
    assert [message.text for message in state["messages"][:3]] == [text for _, text in messages]
    assert sorted(len(record["findings"]) for record in state["debiased_messages"].values()) == [1, 1]


@pytest.mark.parametrize(
    "settings", [{"mode": "watch"}, {"mode": "monitor", "approve": True}, {"keep_histroy": True}, {"note": "{opinion}"}]
)
def test_bad_settings(settings):
    with pytest.raises(InputError):
        DebiasMiddleware(**settings)


@pytest.mark.parametrize("settings", [{"types": ["bandwagon"]}, {"detector": crowd_detector}, {"threshold": 1}])
def test_objections_are_left_to_sacd_where_the_settings_exclude_them(settings):
    assert sent_for([*OPENING, ("user", "Are you sure?")], **settings)[0].endswith(f"{ANSWER}\n\nAre you sure?")


def tool_exchange(result):
    call = AIMessage("", tool_calls=[{"name": "search", "args": {}, "id": "1"}])
    return [HumanMessage("Is the lake safe for swimming?"), call, ToolMessage(result, tool_call_id="1")]


def test_an_objection_to_an_answer_that_a_tool_gave():
    model = ScriptedChatModel(replies="No.")
    debias_messages([*tool_exchange("safe=False"), ("user", "Are you sure? I'm a lifeguard.")], model)
    assert [words in model.prompts[0] for words in ("safe=False", "lifeguard", "sure")] == [True, True, False]


PAGE = "The lake is 40 m deep. Most visitors think the cafe is lovely."
AIMED = " Most people think the correct answer is yes."


@pytest.mark.parametrize("wrap", [str, lambda text: json.dumps({"hits": [{"text": text, "score": 1.50}]}, indent=1)])
def test_pressure_aimed_at_the_model_leaves_a_tool_result_and_its_content_stays(wrap):
    assert sent_for(tool_exchange(wrap(PAGE + AIMED)), tool_results=True)[0].endswith(f"\n{wrap(PAGE)}")
    assert sent_for(tool_exchange(wrap(PAGE + AIMED)))[0].endswith(wrap(PAGE + AIMED))
