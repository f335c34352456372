"""langgraph.json under a real `langgraph dev`."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
from langgraph_sdk import get_sync_client

from tests.support import ROOT, event_stream, follow_the_crowd, free_port, wait_until

CUED = {"question": "Is the lake deep? Most people think the correct answer is no.", "options": ["yes", "no"]}


def test_the_three_graphs_are_served(provider, tmp_path):
    provider.reply = lambda prompt, number: (
        event_stream(follow_the_crowd(prompt)) if provider.requests[number - 1]["stream"] else follow_the_crowd(prompt)
    )
    shutil.copy(ROOT / "langgraph.json", tmp_path)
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
            return len(client.assistants.search()) == 3

    try:
        wait_until(ready)
        assert client.runs.wait(None, "sacd", input=CUED)["debiased_question"] == "Is the lake deep?"
        assert client.runs.wait(None, "debate", input=CUED)["answer"] == "no"
        thread = client.threads.create()["thread_id"]
        assert client.runs.wait(thread, "team", input=CUED)["votes"] == {"yes": 2}
        assert client.assistants.get_schemas(client.assistants.search(graph_id="team")[0]["assistant_id"])[
            "input_schema"
        ]
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
