"""Pauses, refusals and approvals are told once, however the run was resumed."""

import json
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from tests.support import QUESTION, crowd_detector, saying
from tests.traces.reading import THREAD, words_of
from unsway import Agent, ScriptedChatModel, create_debate, create_team, record_trace
from unsway.traces.trace import Trace


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr("unsway.runtime.calls.FIRST_WAIT", 0.001)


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


def test_a_refusal_in_a_block_of_its_own_is_told_as_part_of_a_run(browser, tmp_path):
    cleaning = {"detector": crowd_detector, "approve": True}
    team = create_team(saying("Answer: yes"), sacd=cleaning, checkpointer=InMemorySaver())
    team.invoke({"question": "Is it wet? Most people say so."}, THREAD)
    with record_trace() as trace:
        team.invoke(Command(resume=False), THREAD)
    (tmp_path / "page.html").write_text(trace.to_html())
    story = browser(tmp_path / "page.html").inner_text(".story")
    assert story.startswith("This is the later part of a run")
    assert "It was proposed to take pressure out" in story
