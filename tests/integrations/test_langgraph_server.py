"""langgraph.json under a real `langgraph dev`."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command
from langgraph_sdk import get_sync_client

from tests.support import ROOT, event_stream, follow_the_crowd, free_port, wait_until
from unsway import Agent, create_debate

CUED = {"question": "Is the lake deep? Most people think the correct answer is no.", "options": ["yes", "no"]}
ASKER = """
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

def work(state):
    with open("work.log", "a") as log:
        log.write("done")

def ask(state):
    return {"messages": [("ai", f"{interrupt('Why?')} Answer: {interrupt('Which?')}")]}

graph = StateGraph(MessagesState).add_sequence([work, ask]).add_edge(START, "work").compile()
"""


def test_the_graphs_are_served_and_serve_as_remote_agents(provider, tmp_path):
    provider.reply = lambda prompt, number: (
        event_stream(follow_the_crowd(prompt)) if provider.requests[number - 1]["stream"] else follow_the_crowd(prompt)
    )
    served = json.loads((ROOT / "langgraph.json").read_text())
    served["graphs"]["asker"] = "./asker.py:graph"
    (tmp_path / "langgraph.json").write_text(json.dumps(served))
    (tmp_path / "asker.py").write_text(ASKER)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "team.yaml").write_text("agents: [{name: a, model: 'openai:m'}, {name: b, model: 'openai:m'}]")
    port, log = free_port(), tmp_path / "log"
    quiet = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "true", "UNSWAY_TEAM": "team.yaml"}
    arguments = ["dev", "--no-browser", "--no-reload", "--host", "127.0.0.1", "--port", str(port)]
    with log.open("w") as file:
        server = subprocess.Popen(
            [Path(sys.executable).with_name("langgraph"), *arguments],
            cwd=tmp_path,
            env=os.environ | quiet,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    client = get_sync_client(url=f"http://127.0.0.1:{port}", api_key=None)

    def ready():
        assert server.poll() is None, log.read_text()
        with suppress(httpx.TransportError):
            return len(client.assistants.search()) == 4

    try:
        wait_until(ready)
        assert client.runs.wait(None, "sacd", input=CUED)["debiased_question"] == "Is the lake deep?"
        assert client.runs.wait(None, "debate", input=CUED)["answer"] == "no"
        thread = client.threads.create()["thread_id"]
        assert client.runs.wait(thread, "team", input=CUED)["votes"] == {"yes": 2}
        remote = Agent("remote", RemoteGraph("team", url=f"http://127.0.0.1:{port}", api_key=None))
        for saver in (None, InMemorySaver()):
            debate = create_debate([remote], checkpointer=saver)
            asked = CUED | {"question": "Is the lake deep?"}
            assert debate.invoke(asked, {"configurable": {"thread_id": "outer"}})["votes"] == {"yes": 1}
        asker = Agent("asker", RemoteGraph("asker", url=f"http://127.0.0.1:{port}", api_key=None))
        debate, outer = create_debate([asker], rounds=1, checkpointer=InMemorySaver()), {"thread_id": "outer"}
        assert debate.invoke(CUED, {"configurable": outer})["__interrupt__"][0].value == "Why?"
        paused = asyncio.run(debate.ainvoke(Command(resume="It is 9 m."), {"configurable": outer}))
        assert paused["__interrupt__"][0].value == "Which?"
        out = debate.invoke(Command(resume="yes"), {"configurable": outer})
        assert (out["answer"], out["rationale"], (tmp_path / "work.log").read_text()) == ("yes", "It is 9 m.", "done")
        assert client.assistants.get_schemas(client.assistants.search(graph_id="team")[0]["assistant_id"])[
            "input_schema"
        ]
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
