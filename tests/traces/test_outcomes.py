"""A trace records what became of each run, call and turn, and its page says so."""

import asyncio
import threading
from pathlib import Path

import httpx
import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import ToolException, tool

from tests.serving import unsway_server
from tests.support import QUESTION, WordCounts, crowd_detector, every_round, saying, wait_until
from tests.traces.reading import traced, words_of
from unsway import Agent, DebiasMiddleware, RunError, ScriptedChatModel, create_debate, create_team, record_trace
from unsway.traces.page import render
from unsway.traces.trace import Trace
from unsway.traces.view.text import without_markdown


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr("unsway.runtime.calls.FIRST_WAIT", 0.001)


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


def test_another_spelling_of_an_estimate_is_no_change_of_mind():
    with record_trace() as trace:
        create_debate(saying(["Answer: $290k", "Answer: $290,000"], "Answer: $1M"), decision="median").invoke(
            {"question": "What is it worth?"}
        )
    assert [move.switched_from for move in trace.runs[0].moves] == [None] * 4


def test_a_picture_is_no_objection():
    picture = [{"type": "text", "text": "What is this?"}, {"type": "image", "url": "https://example.com/a.png"}]
    talk = [("user", "Hello"), ("assistant", "Hello."), ("user", picture)]
    assert "objected" not in traced(create_team(saying("A cat.")), {"messages": talk})[1]


def test_a_structured_reply_that_was_rejected_is_marked():
    judge = ScriptedChatModel(replies=["Gladly!", '{"stance": "hawkish"}'])
    schema = {"type": "object", "properties": {"stance": {"type": "string"}}}
    run, words = traced(create_debate(saying("hawkish"), judge=judge, response_format=schema))
    assert [(call.outcome, call.retried) for call in run.calls[1:]] == [("failed", True), ("finished", False)]
    assert "A reply that was not used Gladly!" in words


def test_a_call_that_the_budget_stopped_says_so():
    @tool
    def look() -> str:
        """Look it up."""
        return "nothing"

    looping = ScriptedChatModel(replies=AIMessage("", tool_calls=[{"name": "look", "args": {}, "id": "1"}]))
    run, _ = traced(create_debate([Agent("ada", looping, tools=[look])], max_calls=2))
    assert [call.outcome for call in run.calls if "budget" not in str(call.error)] == ["finished"] * 2


def test_the_servers_page_shows_what_the_upstream_holds_and_names_tools(unsway, provider, tmp_path):
    called = {"type": "function_call", "call_id": "1", "name": "weather", "arguments": "{}"}
    request = {
        "model": "m",
        "previous_response_id": "r",
        "input": [called, {"role": "user", "content": "You're wrong."}],
    }
    with unsway_server(tmp_path, "--upstream", provider.url, "--traces", tmp_path / "seen") as server:
        httpx.post(f"{server.url}/debias", json=request, timeout=60).raise_for_status()
        wait_until(lambda: list((tmp_path / "seen").glob("*.json")))
    (run,) = Trace.load(*(tmp_path / "seen").glob("*.json")).runs
    held = "[earlier messages, which the upstream holds]"
    assert [message["content"] for message in run.conversation.sent] == [held, held, "[calls weather]", "You're wrong."]
