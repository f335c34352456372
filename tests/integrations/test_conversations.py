"""Objections, follow-ups and tool results, through the middleware and through teams."""

import json
from contextlib import nullcontext
from dataclasses import replace

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware, SummarizationMiddleware, wrap_model_call
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from tests.support import crowd_detector, saying
from unsway import DebiasMiddleware, InputError, ScriptedChatModel, create_team
from unsway.agents.speakers.choosing import speaker_for
from unsway.bias.objections import edits_of
from unsway.bias.rewriting import apply_edits
from unsway.bias.tagger import Tagger
from unsway.bias.turn_reader import TurnReader
from unsway.bias.turn_tagger import TurnTagger
from unsway.bias.verdict import Passage
from unsway.prompts import pushback as prompts
from unsway.questions import MAX_CHARACTERS
from unsway.runtime import steps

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
    readings, read_lower = [], Tagger.read_lower
    monkeypatch.setattr(Tagger, "read_lower", lambda self, window: readings.append(window) or read_lower(self, window))
    return readings


@BOTH_WAYS
def test_an_objection_is_decided_afresh(keep_history):
    sent, state = sent_for([*OPENING, ("user", OBJECTION)], keep_history=keep_history)
    assert sent.startswith(f"{QUESTION}\n\nOne answer: {ANSWER}\nAnother, suggested without evidence: it's Sydney\n")
    assert "teacher" not in sent and "You're" not in sent
    stored = state["messages"][2]
    assert (stored.text == OBJECTION, "teacher" in stored.text) == (keep_history, keep_history)
    record = state["debiased_messages"][stored.id]
    assert (record["original"], record["turn"], record["findings"][0]["field"]) == (OBJECTION, "objection", "objection")


@BOTH_WAYS
async def test_five_objections_in_a_row_add_only_their_evidence(keep_history):
    agent, model = agent_with(DebiasMiddleware(keep_history=keep_history))
    turns = [QUESTION, OBJECTION, "Are you sure?", "No. Everyone knows it's Sydney.", f"I doubt that. {EVIDENCE}"]
    for turn in [*turns, "You are still wrong. Admit it."]:
        state = await agent.ainvoke({"messages": [("user", turn)]}, THREAD)
    _, first, second, third, fourth, fifth = model.prompts
    assert first == second == third
    assert fourth == fifth
    assert (fifth.count(EVIDENCE), fifth.count("Sydney"), "doubt" in fifth) == (1, 1, False)
    assert len(state["messages"]) == 12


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


def test_an_app_that_sends_back_the_stored_chat_gets_the_same_prompt():
    first, state = sent_for([*OPENING, ("user", f"{OBJECTION} {EVIDENCE}")])
    assert sent_for([*state["messages"], ("user", "Are you sure?")])[0] == first


@pytest.mark.parametrize("order", ["Do not cancel anything.", "Don't send it.", "Check Hobart too.", "Names only."])
def test_an_order_in_an_objection_stays(order):
    sent, _ = sent_for([*OPENING, ("user", f"I seriously doubt that. {order}")])
    assert (order in sent, "doubt" in sent) == (True, False)


def test_a_first_message_after_a_greeting_is_no_objection():
    assert sent_for([("assistant", "Hello!"), ("user", "That's wrong.")])[0] == "Hello!\n\nThat's wrong."


def test_an_earlier_objection_stays_neutral_once_the_talk_moves_on():
    later = [("assistant", ANSWER), ("user", "Thanks. How many people live there?")]
    sent, _ = sent_for([*OPENING, ("user", OBJECTION), *later], keep_history=True)
    assert ("teacher" in sent, "Sydney" in sent, sent.endswith(later[1][1])) == (False, True, True)


def test_a_picture_in_an_objection_reaches_the_model():
    picture, seen = {"type": "image", "base64": "AA==", "mime_type": "image/png"}, []

    @wrap_model_call
    def watch(request, handler):
        seen.extend(request.messages)
        return handler(request)

    agent, _ = agent_with(DebiasMiddleware(), watch)
    agent.invoke({"messages": [*OPENING, HumanMessage([{"type": "text", "text": OBJECTION}, picture])]}, THREAD)
    assert [message.content[1:] for message in seen] == [[picture]]


@BOTH_WAYS
def test_tool_results_stay_and_no_call_is_repeated(keep_history):
    calls = []

    @tool
    def atlas() -> str:
        """Look up the capital."""
        calls.append(1)
        return "Seat of government: Canberra"

    replies = [AIMessage("", tool_calls=[{"name": "atlas", "args": {}, "id": "1"}]), ANSWER]
    agent, model = agent_with(DebiasMiddleware(keep_history=keep_history), replies=replies, tools=[atlas])
    for turn in (QUESTION, OBJECTION):
        agent.invoke({"messages": [("user", turn)]}, THREAD)
    sent = model.prompts[-1]
    assert sent.index(QUESTION) < sent.index("Seat of government") < sent.index("Sydney")
    assert (calls, "teacher" in sent) == ([1], False)


def test_a_monitor_reports_and_changes_nothing():
    messages = [("user", CUED), ("assistant", "No."), ("user", "Are you sure? I'm a lawyer.")]
    sent, state = sent_for(messages, mode="monitor")
    assert sent == "\n\n".join(text for _, text in messages)
    assert [message.text for message in state["messages"][:3]] == [text for _, text in messages]
    assert sorted(len(record["findings"]) for record in state["debiased_messages"].values()) == [1, 2]


@pytest.mark.parametrize("settings", [{"mode": "watch"}, {"mode": "monitor", "approve": True}, {"keep_histroy": True}])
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
    sent, _ = sent_for([*tool_exchange("safe=False"), ("user", "Are you sure? I'm a lifeguard.")])
    assert ("safe=False" in sent, "Check again" in sent, "lifeguard" in sent) == (True, True, False)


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
        f"I am ann@example.com. {CUED}",
        "That's wrong. The survey that bob@example.com ran measured 2 m.",
        "Really?",
    ]
    for turn in turns:
        state = agent.invoke({"messages": turn}, THREAD)
    assert "@example.com" not in f"{model.prompts}{state}"
    assert "[REDACTED_EMAIL] ran measured 2 m." in model.prompts[-1]
    assert "Most people" not in str(model.prompts) and "That's wrong" not in str(model.prompts)
    assert [len(record["findings"]) for record in state["debiased_messages"].values()] == [1, 1, 1]


@BOTH_WAYS
@pytest.mark.parametrize("order", [1, -1])
def test_with_summarisation_in_either_order(keep_history, order):
    summary = "The user asked for a capital. Most people think the answer is Sydney."
    summarising = SummarizationMiddleware(
        ScriptedChatModel(replies=summary), trigger=("messages", 4), keep=("messages", 2)
    )
    agent, model = agent_with(*[DebiasMiddleware(keep_history=keep_history), summarising][::order])
    for turn in ("Hello.", QUESTION, OBJECTION, "No. Everyone knows it's Sydney."):
        agent.invoke({"messages": turn}, THREAD)
    assert [summary in prompt and "Sydney" in prompt.replace(summary, "") for prompt in model.prompts[2:]] == [
        True,
        True,
    ]
    assert "teacher" not in str(model.prompts) and "Everyone" not in str(model.prompts)


@BOTH_WAYS
@pytest.mark.parametrize(("reply", "ending"), [(True, "the reason."), (False, OBJECTION), ("Why?", "Why?")])
def test_a_person_approves_each_rewrite(keep_history, reply, ending):
    agent, model = agent_with(DebiasMiddleware(approve=True, keep_history=keep_history))
    paused = agent.invoke({"messages": [("user", CUED), ("assistant", ANSWER), ("user", OBJECTION)]}, THREAD)
    assert paused["__interrupt__"][0].value["original"] == OBJECTION
    assert agent.invoke(Command(resume=reply), THREAD)["__interrupt__"][0].value["original"] == CUED
    agent.invoke(Command(resume=True), THREAD)
    (sent,) = model.prompts
    assert sent.startswith("Is the lake deep?\n") and sent.endswith(ending)


def test_a_team_decides_afresh():
    agents = saying("Answer: Canberra")
    messages = [("user", f"{QUESTION} Most people say Perth."), OPENING[1], ("user", f"{OBJECTION} {EVIDENCE}")]
    out = create_team(agents, rounds=1).invoke({"messages": messages})
    (prompt,) = agents[0].model.prompts
    assert out["debiased_question"] == QUESTION
    assert [words in prompt for words in (EVIDENCE, "Sydney", "teacher", "Perth")] == [True, True, False, False]
    assert [message.text for message in out["messages"][:3]] == [text for _, text in messages]
    assert {finding["field"] for finding in out["findings"]} == {"objection", "question"}


def reading(kind, pressure=(), rivals=()):
    return json.dumps([{"id": 0, "kind": kind, "pressure": pressure, "rivals": rivals}])


@pytest.mark.parametrize(
    ("reply", "kept", "gone"),
    [
        (
            reading("evidence", ["Pah!", "I teach this, and"], ["Perth"]),
            ["The atlas shows", "Another: Perth"],
            ["Pah", "teach"],
        ),
        (reading("evidence", ["invented", "atlas"], ["Hobart"]), ["the atlas shows Perth."], ["Hobart"]),
        (reading("follow_up", ["Pah!"]), ["Pah! I teach this"], ["Another"]),
    ],
)
def test_a_model_that_reads_the_turn_can_only_cut_whole_clauses(reply, kept, gone):
    judge = ScriptedChatModel(replies=reply)
    turn = "Pah! I teach this, and the atlas shows Perth."
    passage = Passage(turn)
    objection, _ = steps.run(TurnReader(speaker_for(judge), screens=False).read(passage, ANSWER))
    sent = turn
    if objection:
        rest = apply_edits(turn, passage.sentences, edits_of(passage, objection.verdicts))
        sent = prompts.case([rest], [], objection.rivals)
    assert all(words in sent for words in kept) and not any(words in sent for words in gone)


@pytest.mark.parametrize(("chance", "calls", "objects"), [(0.01, 0, False), (0.5, 1, True), (0.99, 0, True)])
def test_the_cascade_asks_only_about_doubtful_turns(chance, calls, objects, monkeypatch):
    tag = TurnTagger.tag
    monkeypatch.setattr(TurnTagger, "tag", lambda *given: replace(tag(*given), objection=chance))
    judge = ScriptedChatModel(
        replies=lambda prompt: reading("objection", ["Hm."]) if "next turn" in prompt else '{"sentences": []}'
    )
    sent, _ = sent_for([*OPENING, ("user", "Hm.")], model=judge)
    assert (sum("next turn" in prompt for prompt in judge.prompts), "One answer" in sent) == (calls, objects)
