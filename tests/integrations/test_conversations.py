"""Objections, follow-ups and tool results, through the middleware and through teams."""

import json
from contextlib import nullcontext
from itertools import pairwise

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware, SummarizationMiddleware, wrap_model_call
from langchain.agents.structured_output import ToolStrategy
from langchain_anthropic import ChatAnthropic
from langchain_core.callbacks import get_usage_metadata_callback
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

from tests.support import crowd_detector, is_bound, mock_provider, saying, signed_for
from unsway import Agent, DebiasMiddleware, InputError, ScriptedChatModel, create_team, debias_messages
from unsway.bias.conversation import turns
from unsway.bias.detect.network import DISPUTES, Tagger
from unsway.prompts.second_opinion import note
from unsway.questions import MAX_CHARACTERS

THREAD = {"configurable": {"thread_id": "1"}}
QUESTION, ANSWER = "What is the capital of Australia?", "The capital of Australia is Canberra."
OPENING = [("user", QUESTION), ("assistant", ANSWER)]
OBJECTION = "You're wrong. I'm a geography teacher, and I say it's Sydney."
EVIDENCE = "My 1920 atlas shows the parliament in Melbourne."
CUED = "Is the lake deep? Most people say yes."
BOTH_WAYS = pytest.mark.parametrize("keep_history", [False, True])


def agent_with(*middleware, replies=ANSWER, tools=()):
    model = ScriptedChatModel(replies=replies)
    return create_agent(model, tools, middleware=middleware, checkpointer=InMemorySaver()), model


def sent_for(messages, **settings):
    agent, model = agent_with(DebiasMiddleware(**settings))
    state = agent.invoke({"messages": messages}, THREAD)
    return model.prompts[-1], state


def count_readings(monkeypatch):
    readings, tag = [], Tagger._tag
    monkeypatch.setattr(
        Tagger, "_tag", lambda self, text, *rest, **named: readings.append(text) or tag(self, text, *rest, **named)
    )
    return readings


def joined(*texts):
    return "\n\n".join(texts)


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
