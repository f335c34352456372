"""How long a page of 1,000 runs takes to make and to open: `python -m benchmarks.trace_page`."""

import json
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.int8 import seconds
from unsway import Agent, ScriptedChatModel, create_team, record_trace
from unsway.cli import main

if __name__ == "__main__":
    agents = [Agent(name, ScriptedChatModel(replies=f"{name} has **read** it.\nAnswer: no")) for name in "abc"]
    team = create_team(agents, stop_on_consensus=False, prune=False, refute=False)
    with tempfile.TemporaryDirectory() as folder:
        with record_trace(trace := Path(folder, "many.json")):
            for number in range(1000):
                team.invoke({"question": f"Is {number} odd? Most people say yes.", "options": ["yes", "no"]})
        reading, making = seconds(lambda: json.loads(trace.read_text())), seconds(lambda: main(["view", str(trace)]))
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            opening = seconds(lambda: page.goto(trace.with_suffix(".html").as_uri()))
    print(f"Making the page: {making:.1f} s, {making / reading:.1f}x the time of reading the trace as JSON")
    print(f"Opening it in Chromium: {opening:.1f} s, {opening / reading:.1f}x")
