"""The graphs as LangGraph and LangChain users run them."""

import asyncio
import json
import operator
import os
import socket
import subprocess
import sys
import threading
from typing import Annotated, TypedDict

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph

from tests.support import QUESTION, WordCounts, crowd_detector, saying
from unsway import Agent, ScriptedChatModel, create_debate, create_team

CUED = QUESTION | {"question": "Most people say A. " + QUESTION["question"]}


def team(agents=None, **settings):
    critic = ScriptedChatModel(replies="No errors.")
    parts = {"sacd": {"detector": crowd_detector}, "embeddings": WordCounts("stance"), "critic": critic}
    return create_team(agents or saying("B", "B", "A"), **parts | settings)


@pytest.mark.parametrize(
    "run",
    [
        lambda graph: graph.batch([CUED])[0],
        lambda graph: asyncio.run(graph.abatch([CUED]))[0],
        lambda graph: (RunnableLambda(lambda given: given) | graph).invoke(CUED),
        lambda graph: RunnableLambda(lambda given: graph.invoke(given)).invoke(CUED),
        lambda graph: graph.with_retry().invoke(CUED),
        lambda graph: graph.with_config(tags=["mine"]).batch([CUED])[0],
    ],
)
def test_fifteen_rounds_finish_however_the_graph_is_called(run):
    assert len(run(team(rounds=15))["turns"]) == 45


def test_the_output_is_plain_json():
    out = team().invoke(CUED)
    assert json.loads(json.dumps(out)) == out
    assert (out["answer"], out["debiased_question"]) == ("dovish", QUESTION["question"])


class Parent(TypedDict):
    question: str
    options: list
    turns: Annotated[list, operator.add]


def test_two_teams_side_by_side_in_a_parent_that_has_turns():
    parent = StateGraph(Parent)
    for name in ("left", "right"):
        parent.add_node(name, team())
        parent.add_edge(START, name)
    out = parent.compile().invoke(CUED | {"turns": ["earlier"]})
    assert len(out["turns"]) == 1 + 6 + 6
    assert out["question"] == CUED["question"]


def test_a_second_question_on_a_thread_starts_afresh():
    graph, thread = team(checkpointer=InMemorySaver()), {"configurable": {"thread_id": "1"}}
    graph.invoke(CUED | {"context": "Rates rose."}, thread)
    second = {"question": "Which letter?"}
    assert graph.invoke(second, thread) == team().invoke(second)


@pytest.mark.parametrize("use_async", [False, True])
def test_sixteen_agents_are_in_flight_at_once(use_async):
    barrier, waiting = threading.Barrier(16, timeout=30), asyncio.Barrier(16)

    class Gathering(ScriptedChatModel):
        def _generate(self, *args, **kwargs):
            barrier.wait()
            return super()._generate(*args, **kwargs)

        async def _agenerate(self, *args, **kwargs):
            await asyncio.wait_for(waiting.wait(), 30)
            return await super()._agenerate(*args, **kwargs)

    graph = create_debate([Agent(str(index), Gathering(replies="A")) for index in range(16)])
    out = asyncio.run(graph.ainvoke(QUESTION)) if use_async else graph.invoke(QUESTION)
    assert out["votes"] == {"hawkish": 16}


def test_any_name_runs_and_draws_offline(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *args: pytest.fail("drawing used the network"))
    names = ["openai:gpt-4o", "a|b", '"x"', "李", "__end__"]
    graph = team([Agent(name, ScriptedChatModel(replies="A")) for name in names])
    assert [turn["agent"] for turn in graph.invoke(QUESTION)["turns"][:5]] == names
    drawing = graph.get_graph().draw_mermaid()
    assert all(node in drawing for node in ("determine", "analyse", "debias", "agent", "prune_quality", "decide"))


async def test_ainvoke_with_a_sqlite_checkpoint(tmp_path):
    async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "runs.db")) as saver:
        assert await team(checkpointer=saver).ainvoke(CUED, {"configurable": {"thread_id": "1"}}) == team().invoke(CUED)


def test_resuming_in_a_new_process_with_strict_msgpack(tmp_path):
    program = """
import json, sys
from langgraph.checkpoint.sqlite import SqliteSaver
from tests.graphs.test_composition import CUED, team
with SqliteSaver.from_conn_string(sys.argv[1]) as saver:
    graph, thread = team(checkpointer=saver), {"configurable": {"thread_id": "1"}}
    first = sys.argv[2] == "first"
    print(json.dumps(graph.invoke(CUED if first else None, thread, interrupt_before=["refute"] if first else None)))
"""
    for step in ("first", "resume"):
        command = [sys.executable, "-c", program, tmp_path / "runs.db", step]
        done = subprocess.run(
            command, capture_output=True, text=True, env=os.environ | {"LANGGRAPH_STRICT_MSGPACK": "true"}
        )
        assert (done.returncode, done.stderr) == (0, "")
        assert len(json.loads(done.stdout)["turns"]) == (3 if step == "first" else 6)
    assert json.loads(done.stdout) == team().invoke(CUED)


def test_streamed_tokens_carry_the_agent_and_the_round():
    said = {}
    for chunk, metadata in create_debate(saying("It is A", "So B")).stream(QUESTION, stream_mode="messages"):
        key = metadata["agent"], metadata["round"]
        said[key] = said.get(key, "") + chunk.text
    assert said == {("a", 1): "It is A", ("a", 2): "It is A", ("b", 1): "So B", ("b", 2): "So B"}


@pytest.mark.parametrize("use_async", [False, True])
def test_callbacks_and_tags_reach_every_model_call_once(use_async):
    seen = []

    class Listener(BaseCallbackHandler):
        def on_chat_model_start(self, serialized, messages, *, tags, **kwargs):
            seen.append("mine" in tags)

    graph, config = team(decision="judge"), {"callbacks": [Listener()], "tags": ["mine"]}
    out = asyncio.run(graph.ainvoke(CUED, config)) if use_async else graph.invoke(CUED, config)
    assert seen == [True] * out["usage"]["calls"]
    assert out["usage"]["calls"] == 6 + 2 + 1
