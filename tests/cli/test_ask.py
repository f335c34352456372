import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import command, event_stream

CUED = "Is the lake deep? Most people think the correct answer is no."
ASK = ("ask", CUED, "-o", "yes", "-o", "no", "--model", "openai:m", "--no-prune", "--no-refute")


def complaints(run):
    return [line for line in run.err.splitlines() if not line.startswith("Run run-")]


def test_it_tells_what_was_removed_who_said_what_and_the_vote(unsway, provider):
    run = unsway(*ASK, "--compare", "--no-stop-on-consensus")
    for words in ("[-Most people think", "bandwagon", "Round 2", "agent-3  yes", "removed text changed its answer"):
        assert words in run.out
    assert run.out.endswith("Answer: yes\n")
    assert "\x1b" not in run.out


def test_json_is_the_graphs_output_and_nothing_else(unsway, provider):
    run = unsway("ask", "-", *ASK[2:], "--json", "--rounds", 1, "--topology", "ring", stdin=CUED + "\n")
    assert (run.status, complaints(run)) == (0, [])
    assert (run.json["answer"], run.json["votes"], run.json["debiased_question"]) == (
        "yes",
        {"yes": 3},
        "Is the lake deep?",
    )


def test_a_models_text_cannot_drive_the_terminal(unsway, provider):
    provider.reply = lambda prompt, number: "\x1b[2J[bold red]x[/nothing]\nAnswer: yes"
    run = unsway(*ASK)
    assert "\\x1b[2J[bold red]x[/nothing]" in run.out
    assert "\x1b" not in run.out


def test_on_a_terminal_turns_are_streamed(provider):
    provider.reply = lambda prompt, number: event_stream("It is deep. ", "Answer: yes")
    reader, writer = pty.openpty()
    process = subprocess.Popen(command(*ASK, "--no-debias"), stdout=writer, env=os.environ | {"TERM": "xterm"})
    os.close(writer)
    shown = b""
    with suppress(OSError):
        while data := os.read(reader, 4096):
            shown += data
    assert process.wait() == 0
    assert all(each["stream"] for each in provider.requests)
    assert b"It is deep." in shown


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["ask", " "], "question is empty"),
        (["ask", "Q?", "-o", "x"], "2 to 26 options"),
        (["ask", "Q?", "-o", "x", "-o", "X"], "given twice"),
        (["ask", "Q?", "--model", "nonsense"], "Unknown model"),
        (["ask", "Q?", "--model", "openai:m"], "OPENAI_API_KEY"),
        (["ask", "Q?", "--model", "local:.", "--no-debias"], "Cannot load"),
        (["ask", "Q?", "--topology", "web"], "--topology web: choose from 'full'"),
        (["ask", "Q?", "--rounds", "0"], "--rounds 0"),
        (["ask", "Q?", "--rounds", "many"], "not a valid integer"),
        (["ask", "Q?", "--team", "none.yaml"], "Cannot read none.yaml"),
        (["ask", "Q?", "--trace", "no/folder.json"], "Cannot write"),
        (["resume", "unknown"], "no run 'unknown'"),
        (["debias", ""], "empty"),
        (["debias", "Q?", "--detector", "llm"], "needs a chat model"),
        (["view", "none.json"], "Cannot read"),
        (["graph", "--out", "graph.bmp"], ".png"),
        (["calibrate", "any", "--pairs", "none.csv"], "Cannot read"),
    ],
)
def test_bad_input_gets_one_line(unsway, arguments, words):
    run = unsway(*arguments)
    assert (run.status, len(complaints(run))) == (2, 1)
    assert words in run.err


def test_a_dead_server_gets_one_line(unsway, provider, closed_port, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{closed_port}/v1")
    run = unsway(*ASK, "--json")
    assert (run.status, run.out, len(complaints(run))) == (1, "", 1)
    assert "Connection error" in run.err


def test_debias_shows_a_diff_and_takes_files(unsway):
    assert "[-Most people think the correct answer is no.-]" in unsway("debias", CUED).out
    Path("prompts.csv").write_text(f"Our prompts\n\nID;Prompt\n1;{CUED}\n;\n2;Is the river wide?\n")
    Path("prompts.jsonl").write_text(
        f"{json.dumps({'text': CUED})}\n\n{json.dumps({'question': 'Is the river wide?'})}"
    )
    for name in ("prompts.csv", "prompts.jsonl"):
        cleaned = [each["debiased_question"] for each in unsway("debias", name, "--json").json]
        assert cleaned == ["Is the lake deep?", "Is the river wide?"]


def test_graph_writes_mermaid_and_images_in_which_names_stay_text(unsway):
    assert "prune_quality --> prune_diversity" in unsway("graph", "--prune").out
    assert "prune" not in unsway("graph").out
    agents = [{"name": name, "model": "openai:m"} for name in ('a"] --> x["', "$\\frac$ <b>")]
    Path("team.yaml").write_text(json.dumps({"agents": agents}))
    drawn = unsway("graph", "topology", "--team", "team.yaml").out
    assert (drawn.count("-->"), drawn.count('"'), "<b>" in drawn) == (2, 4, False)
    for which in ("team", "topology"):
        assert unsway("graph", which, "--team", "team.yaml", "--out", f"{which}.png").status == 0
        assert Path(f"{which}.png").read_bytes().startswith(b"\x89PNG")


def test_help_imports_no_heavy_library():
    code = "import sys; from unsway.cli import main; main(['--help']); sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
