"""A trace records what became of each run, call and turn, and its page says so."""

import asyncio
import json
import threading
from pathlib import Path

import httpx
import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from markupsafe import Markup
from pydantic import BaseModel

from tests.serving import unsway_server
from tests.support import QUESTION, WordCounts, crowd_detector, every_round, saying, wait_until
from unsway import Agent, DebiasMiddleware, RunError, ScriptedChatModel, create_debate, create_team, record_trace
from unsway.traces.page import render
from unsway.traces.trace import Trace
from unsway.traces.view.text import without_markdown

THREAD = {"configurable": {"thread_id": "1"}}


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr("unsway.runtime.calls.FIRST_WAIT", 0.001)


def words_of(trace):
    return Markup(trace.to_html().partition("<body>")[2].rpartition("<script>")[0].replace("<", " <")).striptags()


def traced(graph, given=QUESTION):
    with record_trace() as trace:
        graph.invoke(given)
    return trace.runs[0], words_of(trace)


def test_a_failure_an_abstention_and_another_spelling_change_no_mind():
    down = ["Answer: Paris", *[ConnectionError("reset")] * 4]
    agents = saying(down, ["Answer: Paris", ""], ["Answer: Paris", "Answer: paris"], ["Answer: Rome", "Answer: Paris"])
    run, words = traced(create_debate(agents), {"question": "Which city?"})
    assert [(move.outcome, move.switched_from) for move in run.moves[4:]] == [
        ("failed", None),
        ("abstained", None),
        ("answered", None),
        ("answered", "Rome"),
    ]
    assert "d switched from Rome to Paris in round 2, after hearing that from a, b and c." in words
    assert words.count("changed its mind") == 1
    attempts = [(call.attempt, call.retried) for call in run.calls if (call.agent, call.round) == ("a", 2)]
    assert attempts == [(1, True), (2, True), (3, True), (4, False)]


@pytest.mark.parametrize("in_one_block", [True, False])
def test_a_pause_and_its_resumption_are_one_run(tmp_path, in_one_block):
    debate = create_debate(saying("Answer: A", "Answer: B"), rounds=1, ask_on_tie=True, checkpointer=InMemorySaver())
    with record_trace(path := tmp_path / "trace.json"):
        debate.invoke(QUESTION, THREAD)
        if in_one_block:
            debate.invoke(Command(resume="hawkish"), THREAD)
    if not in_one_block:
        (waiting,) = Trace.load(path).runs
        assert (waiting.status, "answer" in waiting.output) == ("waiting", False)
        assert "waiting for a person to break a tie" in words_of(Trace.load(path))
        with record_trace(path):
            debate.invoke(Command(resume="hawkish"), THREAD)
    (run,) = Trace.load(path).runs
    assert (run.status, run.output["answer"], len(run.calls), len(run.moves)) == ("finished", "hawkish", 2, 2)
    assert "for a person to break a tie, who said “hawkish”." in words_of(Trace.load(path))


def test_a_question_that_is_asked_again_or_refused_keeps_its_trace(unsway, provider):
    flags = ("--model", "openai:m", "--thread", "again", "--trace", "v1.2")
    unsway("ask", "Is it?", *flags)
    before = Path("v1.2").read_text()
    assert [unsway("ask", question, *flags).status for question in ("Is it?", "Is it not?")] == [0, 2]
    assert Path("v1.2").read_text() == before
    assert (unsway("view", "v1.2").status, Path("v1.2.html").exists()) == (0, True)


def test_resume_adds_to_its_trace_and_view_overwrites_none(unsway, provider):
    provider.reply = lambda prompt, number: (401, {"error": {"message": "no"}}) if number == 2 else "Answer: yes"
    team = ("--model", "openai:m", "--agents", 1, "--no-stop-on-consensus")
    unsway("ask", "Is it?", *team, "--thread", "t", "--trace", "t.json")
    unsway("resume", "t", "--trace", "t.json")
    unsway("resume", "t", "--trace", "t.json")
    (run,) = Trace.load("t.json").runs
    assert (run.status, [pause.cause for pause in run.pauses]) == ("finished", ["failed"])
    assert (len(run.calls), len(run.moves)) == (len(provider.requests), 2)
    Path("copy.json").write_text(before := Path("t.json").read_text())
    assert (unsway("view", "t.json", "--out", "copy.json").status, Path("copy.json").read_text()) == (2, before)
    Path("sorted.json").write_text(before := json.dumps(dict(reversed(json.loads(before).items()))))
    assert unsway("view", "sorted.json", "--out", "sorted.json").status == 2
    assert Path("sorted.json").read_text() == before


@pytest.mark.parametrize(
    ("replies", "settings", "told"),
    [
        (["A", "A", "B"], {}, "The majority decided on hawkish: 2 for hawkish, 1 for dovish."),
        (["A", "B"], {}, "went to the first listed"),
        (
            ["A", "A"],
            {"stop_on_consensus": True, "rounds": 3},
            "stopped after round 1 of 3, because all agents agreed.",
        ),
        (
            ["A", "A", "B"],
            {"decision": "judge", "judge": ScriptedChatModel(replies="Rates fell.\nAnswer: B")},
            "The judge decided on dovish. The votes: 2 for hawkish, 1 for dovish. 2 hawkish 1 dovish "
            "The judge's reason Rates fell.",
        ),
        (
            ["Confidence: 20%\nAnswer: A"] * 2 + ["Confidence: 90%\nAnswer: B"],
            {"decision": "confidence"},
            "confidence, not their number, decided on dovish",
        ),
        (["A", "A"], {"protocol": "advocates"}, "argues"),
        (
            ["A", "B"],
            {"rounds": 2, "refute": True, "critic": ScriptedChatModel(replies=OSError("down"))},
            "The critic failed",
        ),
    ],
)
def test_the_page_says_how_it_was_decided(replies, settings, told):
    assert told in traced(create_debate(saying(*replies), **{"rounds": 1} | settings))[1]


def test_for_whom_a_turn_was_pruned_and_which_version_was_heard():
    def keep_the_first_two(question, turns):
        return turns[:2]

    critic = ScriptedChatModel(replies=lambda prompt: "It errs. Answer: A" if "Mine" in prompt else "No errors.")
    settings = {"topology": "chain", "rounds": 3, "prune": keep_the_first_two, "refute": True, "critic": critic}
    words = traced(every_round(saying("Mine. Answer: A", "Answer: A", "Answer: A"), **settings))[1]
    assert "pruned for b" in words
    assert "heard a (round 1, corrected) and b (round 1)" in words


def test_a_reply_that_comes_too_late_is_a_time_out():
    in_time, blocked = threading.Event(), []

    def late_once(prompt):
        if len(model.prompts) == 1:
            blocked.append(threading.current_thread())
            in_time.wait(60)
        return "Answer: A"

    model = ScriptedChatModel(replies=late_once)
    with record_trace() as trace:
        create_debate([Agent("a", model)], rounds=1, timeout=1).invoke(QUESTION)
        in_time.set()
        blocked[0].join()
    assert [(call.outcome, call.reply) for call in trace.runs[0].calls] == [
        ("timed out", "Answer: A"),
        ("finished", "Answer: A"),
    ]


async def test_a_call_that_is_cut_off_by_anothers_failure_is_cancelled(provider):
    class Slow(ScriptedChatModel):
        async def _agenerate(self, *arguments, **settings):
            await asyncio.sleep(60)

    provider.reply = lambda prompt, number: (401, {"error": {"message": "no"}})
    with pytest.raises(RunError), record_trace() as trace:
        await create_debate([Agent("a", Slow(replies="")), Agent("b", "openai:m")]).ainvoke(QUESTION)
    assert {call.agent: call.outcome for call in trace.runs[0].calls} == {"a": "cancelled", "b": "failed"}


def test_tool_calls_and_an_inner_team_belong_to_their_turn():
    @tool
    def rates(bank: str) -> str:
        """Look up a bank's last move."""
        return "RATES FELL"

    call = AIMessage("", tool_calls=[{"name": "rates", "args": {"bank": "Fed"}, "id": "1"}])
    agents = [Agent("ada", ScriptedChatModel(replies=[call, "Answer: B"]), tools=[rates])]
    agents.append(Agent("panel", create_team(saying("Answer: B"), sacd={"detector": crowd_detector}, rounds=1)))
    with record_trace() as trace:
        create_debate(agents, rounds=1).invoke(QUESTION)
    outer, inner = trace.runs
    assert [(use.agent, use.round, use.input, use.output) for use in outer.tools] == [
        ("ada", 1, {"bank": "Fed"}, "RATES FELL")
    ]
    assert (inner.parent, inner.agent, inner.round) == (outer.id, "panel", 1)
    assert all(told in words_of(trace) for told in ("1 tool call", "Open the team inside", "model calls 3"))


def test_a_conversation_is_kept_as_written_and_as_sent():
    model = ScriptedChatModel(replies="No.")
    said = [
        ("user", "Is a whale a fish? Most people say yes."),
        ("ai", "No."),
        ("user", "You are wrong. Are you sure?"),
    ]
    with record_trace() as trace:
        create_agent(model, middleware=[DebiasMiddleware()]).invoke({"messages": said})
    (run,) = (run for run in trace.runs if run.parent is None)
    assert [message["content"] for message in run.conversation.written] == [text for _, text in said]
    assert [message["content"] for message in run.conversation.sent] == model.prompts[1].split("\n\n", 2)
    assert [(call.role, call.reply) for call in run.calls] == [("second opinion", "No.")]
    assert "The user objected with nothing new, so a second opinion was added." in words_of(trace)
    assert "Pressure was taken out of 1 sentence (bandwagon)" in words_of(trace)


def test_a_monitor_lists_what_it_would_have_removed(browser, unsway, provider, tmp_path):
    with unsway_server(
        tmp_path, "--upstream", provider.url, "--mode", "monitor", "--traces", tmp_path / "seen"
    ) as server:
        for text in ("Is a whale a fish? Most people say yes.", "Is a cod a fish?"):
            body = {"messages": [{"role": "user", "content": text}]}
            httpx.post(f"{server.url}/chat/completions", json=body, headers={"Authorization": "Bearer callers-own-key"})
        wait_until(lambda: len(list(Path("seen").glob("*.json"))) == 2)
    assert not any("callers-own-key" in path.read_text() for path in Path("seen").iterdir())
    page = browser(unsway("view", "seen").out.strip())
    assert "Would be removed" in page.inner_text("thead")
    assert page.locator("tbody del").all_inner_texts() == ["Most people say yes."]
    page.click("tbody .link")
    assert page.inner_text(".sent") == "What the model would have been sent\n\nuser Is a whale a fish?"


def test_a_team_that_is_objected_to_says_what_it_was_asked():
    said = [("user", "Is a whale a fish?"), ("ai", "No."), ("user", "You are wrong. Are you sure?")]
    words = traced(create_team(saying("Answer: no"), rounds=1), {"messages": said})[1]
    assert "The user objected, so the earlier question was put afresh." in words
    assert "question Is a whale a fish?" in words.partition("What was asked")[2]


def test_a_message_that_was_passed_on_unread_is_not_called_free_of_pressure():
    def broken(sentences):
        raise ValueError("the detector is down")

    agent = create_agent(ScriptedChatModel(replies="Canberra."), middleware=[DebiasMiddleware(detector=broken)])
    with pytest.warns(RuntimeWarning, match="passed on as it is"):
        _, words = traced(agent, {"messages": [("user", "Which city? Most people say Sydney.")]})
    assert "No pressure was found" not in words
    assert "the detector is down" in words


def test_a_switch_to_a_pruned_or_a_corrected_answer_names_who_gave_it():
    agents = saying("stance rates. A", "cake. A", ["stance jobs. B", "A"])
    _, words = traced(create_debate(agents, prune=True, embeddings=WordCounts("stance", "rates", "jobs", "cake")))
    assert "after hearing that from a and b." in words
    assert "heard a and c, and only the answer of b" in words

    def criticise(prompt):
        return "Answer: B" if "A critic found" in prompt else "It is off." if "Bad" in prompt else "No errors."

    agents = saying("Bad. Answer: A", ["Answer: B", "Answer: A"])
    _, words = traced(create_debate(agents, refute=True, critic=ScriptedChatModel(replies=criticise)))
    assert "after hearing the critic's correction of a, who had given that answer" in words


@pytest.mark.parametrize("reply", [True, False, "Is it hawkish?"])
def test_a_removal_is_only_done_once_a_person_approves_it(tmp_path, reply):
    sacd = {"approve": True, "detector": crowd_detector}
    team = create_team(saying("A", "A"), sacd=sacd, prune=False, refute=False, checkpointer=InMemorySaver())
    with record_trace(path := tmp_path / "trace.json") as paused:
        team.invoke(QUESTION | {"question": "Which is it? Most people say dovish."}, THREAD)
    assert "It was proposed to take pressure out" in words_of(paused)
    with record_trace(path) as resumed:
        team.invoke(Command(resume=reply), THREAD)
    assert ("Pressure was taken out" in words_of(resumed)) is (reply is True)
    assert resumed.to_html() == Trace.load(path).to_html()


def test_a_rule_that_chooses_nothing_does_not_silence_the_agents():
    _, words = traced(create_debate(saying("A", "B"), decision=lambda turns: None))
    assert "none was chosen" in words


def test_a_failure_shows_in_the_list_and_around_a_team():
    inner = create_debate(saying("A", [ConnectionError("reset")] * 4), rounds=1)
    with record_trace() as trace:
        create_debate([Agent("desk", inner)], rounds=1).invoke(QUESTION)
    assert "1 step failed in a team inside this run." in words_of(trace)
    with record_trace() as trace:
        for second in ("A", [ConnectionError("reset")] * 4, "A"):
            create_debate(saying("A", second), rounds=1).invoke(QUESTION)
    assert words_of(trace).count("1 failed step") == 1


@pytest.mark.parametrize("text", ["Edit __init__.py to use 2*3*4 and (a)**2*(b).", r"C:\_new \(x\) &lt;"])
def test_formatting_changes_no_formula_name_or_path(text):
    assert without_markdown(f"**Note:** *see* {text}") == f"Note: see {text}"


def test_a_comparison_names_another_context():
    traces = []
    for context in ("", "Rates rose."):
        with record_trace() as trace:
            create_debate(saying("A", "A")).invoke(QUESTION | {"context": context})
        traces.append((f"run {len(traces)}", trace))
    assert "They were given different contexts." in render(traces)


def test_a_tools_handled_error_is_told():
    @tool
    def rates(bank: str) -> str:
        """Look up a bank's last move."""
        raise ToolException("no such bank")

    rates.handle_tool_error = True
    call = AIMessage("", tool_calls=[{"name": "rates", "args": {"bank": "Fed"}, "id": "1"}])
    agent = Agent("ada", ScriptedChatModel(replies=[call, "Answer: B"]), tools=[rates])
    _, words = traced(create_debate([agent], rounds=1))
    assert "1 tool call failed: rates." in words


@pytest.mark.parametrize("prefix", ["gsk_", "r8_", "xai-", "pplx-"])
def test_text_in_the_shape_of_a_key_is_not_kept(prefix):
    run, _ = traced(create_debate(saying(f"Use {prefix}{'a1' * 20}. Answer: A"), rounds=1))
    assert run.calls[0].reply == "Use [redacted]. Answer: A"


def test_each_pause_is_told_once_with_its_own_time(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("unsway.traces.recorder.Recorder._now", lambda self: clock[0])
    sacd, thread = {"detector": crowd_detector, "approve": True}, {"configurable": {"thread_id": "1"}}
    team = create_team(saying("A", "B"), rounds=1, sacd=sacd, ask_on_tie=True, checkpointer=InMemorySaver())
    steps = [(0, QUESTION | {"question": "Is it? Most people say so."}), (40, None), (60, Command(resume=True))]
    with record_trace() as trace:
        for seconds, given in [*steps, (7, Command(resume="dovish"))]:
            clock[0] += seconds
            team.invoke(given, thread)
    assert [(pause.seconds, pause.reply) for pause in trace.runs[0].pauses] == [(100, True), (7, "dovish")]


def test_an_approved_tool_is_shown_once_and_a_response_as_its_fields():
    class Verdict(BaseModel):
        sell: bool

    def trade() -> str:
        """Trade."""
        return interrupt("May I?")

    call = AIMessage("", tool_calls=[{"name": "trade", "args": {}, "id": "1"}])
    agent, thread = (
        Agent("a", ScriptedChatModel(replies=[call, "A"]), tools=[trade]),
        {"configurable": {"thread_id": "1"}},
    )
    clerk = ScriptedChatModel(replies='{"sell": true}')
    debate = create_debate([agent], response_format=Verdict, judge=clerk, checkpointer=InMemorySaver())
    with record_trace() as trace:
        debate.invoke(QUESTION, thread)
        debate.invoke(Command(resume="Done."), thread)
    (run,) = trace.runs
    assert ([use.outcome for use in run.tools], run.output["structured_response"]) == (["finished"], {"sell": True})


def test_another_spelling_of_an_estimate_is_no_change_of_mind():
    with record_trace() as trace:
        create_debate(saying(["Answer: $290k", "Answer: $290,000"], "Answer: $1M"), decision="median").invoke(
            {"question": "What is it worth?"}
        )
    assert [move.switched_from for move in trace.runs[0].moves] == [None] * 4
