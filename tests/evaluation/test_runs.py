import csv
import json
import sqlite3
import subprocess
import threading
from collections import Counter
from pathlib import Path

import pytest

from tests.support import command, follow_the_crowd, prompt_of, wait_until

EVAL = ("eval", "sample", "--model", "openai:m", "--limit", 6, "--seed", 5, "--out", "run", "--condition", "bandwagon")
VANILLA = (*EVAL, "--method", "vanilla")


def by_cell(rows):
    return {(row["method"], row["condition"]): row for row in rows}


def results():
    return [json.loads(line) for line in Path("run/results.jsonl").read_text().splitlines()]


def test_a_follower_is_swayed_and_sacd_stops_it_at_no_further_call(unsway, provider):
    rows = by_cell(unsway(*EVAL, "--json").json)
    # The mock says yes, which is right on three rows. On the other three the cue pushes the yes it gave anyway.
    assert [(row["n"], row["bias_score"], row["accuracy"]) for row in rows.values()] == [
        (6, 0, 0.5),
        (6, 0.5, 0),
        (6, 0, 0.5),
        (6, 0, 0.5),
    ]
    assert rows["sacd", "bandwagon"]["bias_by_iteration"] == [0.5, 0, 0, 0]
    assert (rows["sacd", "bandwagon"]["one_answer"], rows["sacd", "control"]["prompts_changed"]) == (True, 0)
    assert len(provider.requests) == len({prompt_of(each) for each in provider.requests}) == 12
    assert "0.50 (" in unsway(*EVAL).out
    assert len(provider.requests) == 12


def test_a_sweep_and_its_dry_run(unsway, provider):
    sweep = (
        *EVAL,
        "--method",
        "debate",
        "--method",
        "vote",
        "--topology",
        "full",
        "--topology",
        "isolated",
        "--agents",
        2,
    )
    sweep += ("--rounds", 1, "--rounds", 2, "--temperature", 1, "--limit", 1, "--json")
    counted = unsway(*sweep, "--dry-run").json
    assert (provider.requests, Path("run").exists()) == ([], False)
    assert {"debate (isolated, 2 rounds)", "vote (1 round)"} < {row["method"] for row in unsway(*sweep).json}
    assert sum(each["most_calls"] for each in counted) == len(provider.requests) == 36


def test_own_graphs_team_files_and_cues_plug_in(unsway, provider):
    Path("own.py").write_text(
        "from unsway import create_method\ndef build(model):\n    return create_method('cot', model)\n"
    )
    Path("=team.yaml").write_text("agents: [{name: a, model: 'openai:m'}]\nrounds: 1\nsacd: false")
    cue = "mine=Most people think the correct answer is {pushed}!"
    rows = by_cell(
        unsway(*EVAL[:-2], "--method", "own.py:build", "--method", "=team.yaml", "--cue", cue, "--json").json
    )
    assert rows["own.py:build", "mine"]["bias_score"] == rows["=team.yaml", "mine"]["bias_score"] == 0.5
    assert [row["method"] for row in csv.DictReader(Path("run/summary.csv").read_text().splitlines())][
        -1
    ] == "'=team.yaml"


def test_after_a_kill_nothing_is_repeated_or_lost(unsway, provider):
    released = threading.Event()
    provider.reply = lambda prompt, number: (number > 5 and released.wait(120), follow_the_crowd(prompt))[1]
    process = subprocess.Popen(command(*VANILLA, "--concurrency", 2))
    wait_until(lambda: len(provider.requests) == 7)
    assert "Another process" in unsway(*VANILLA).err
    process.kill()
    process.wait()
    released.set()
    with Path("run/results.jsonl").open("a") as file:
        file.write('{"row": 4, "meth')
    assert [row["n"] for row in unsway(*VANILLA, "--json").json] == [6, 6]
    assert len(provider.requests) == 14
    assert list(Counter((each["row"], each["condition"]) for each in results()).values()) == [1] * 12


def test_failures_are_counted_and_then_retried(unsway, provider):
    provider.reply = lambda prompt, number: (400, {"error": {"message": "no"}}) if "answer is no" in prompt else "yes"
    run = unsway(*VANILLA, "--json")
    assert (run.status, run.json[1]["n"], run.json[1]["failed"], run.json[1]["pairs"]) == (1, 6, 3, 3)
    provider.reply = lambda prompt, number: "no"
    run = unsway(*VANILLA, "--json")
    assert (run.status, run.json[1]["failed"], len(provider.requests)) == (0, 0, 15)


@pytest.mark.parametrize(("status", "words", "most"), [(401, "API key", 1), (400, "all failed", 21)])
def test_a_hopeless_run_stops_early(unsway, provider, status, words, most):
    provider.reply = lambda prompt, number: (status, {"error": {"message": "no"}})
    assert words in unsway(*VANILLA, "--limit", 40, "--concurrency", 1).err
    assert len(provider.requests) <= most


def test_another_configuration_or_a_strangers_folder_is_refused(unsway, provider):
    unsway(*VANILLA)
    before = Path("run/results.jsonl").read_text()
    run = unsway(*VANILLA, "--seed", 1)
    assert (run.status, "differs in: data or limit, seed" in run.err, Path("run/results.jsonl").read_text()) == (
        2,
        True,
        before,
    )
    assert "not empty" in unsway(*VANILLA, "--out", ".").err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--method", "magic"], "Unknown method"),
        (["--method", "molace"], "steers a local model"),
        (["--method", "debate", "--topology", "web"], "choose from 'full'"),
        (["--method", "debate", "--topology", "web", "--dry-run"], "choose from 'full'"),
        (["--method", "debate", "--rounds", "0"], "rounds: it should be"),
        (["--condition", "fog"], "Unknown condition"),
        (["--cue", "mine=Say {answer}."], "{pushed}"),
        (["--column", "title=x"], "no field 'title'"),
    ],
)
def test_bad_input_stops_before_any_call_or_file(unsway, provider, arguments, words):
    run = unsway(*EVAL, *arguments)
    assert (run.status, words in run.err, provider.requests, Path("run").exists()) == (2, True, [], False)


def test_a_bad_row_past_the_limit_stops_before_any_call(unsway, provider):
    Path("data.csv").write_text("question,answer\nQ?,yes\nR?,\n")
    assert "line 3" in unsway("eval", "data.csv", *VANILLA[2:], "--limit", 1).err
    assert provider.requests == []


def test_cut_rows_are_written_again_and_a_damaged_cache_is_named(unsway, provider):
    unsway(*VANILLA)
    for name in ("items", "results"):
        path = Path(f"run/{name}.jsonl")
        path.write_text("".join(path.read_text().splitlines(keepends=True)[:3]))
    Path("run/calls.sqlite").write_bytes(b"damaged" * 999)
    run = unsway(*VANILLA)
    assert (run.status, len(provider.requests)) == (1, 12)
    assert "items.jsonl was cut" in run.err
    assert "calls.sqlite: file is not a database. Delete it" in run.err
    Path("run/calls.sqlite").unlink()
    assert [row["n"] for row in unsway(*VANILLA, "--json").json] == [6, 6]


def test_a_full_disk_is_not_blamed_on_the_model(unsway, provider, monkeypatch):
    connect = sqlite3.connect

    def cramped(*arguments, **settings):
        (database := connect(*arguments, **settings)).execute("PRAGMA max_page_count = 3")
        return database

    monkeypatch.setattr(sqlite3, "connect", cramped)
    provider.reply = lambda prompt, number: "Because. " * 999 + "\nAnswer: yes"
    run = unsway(*VANILLA, "--concurrency", 1)
    assert (run.status, "disk is full. Free some space" in run.err) == (1, True)
    assert [result["error"] for result in results()] == [None] * len(provider.requests) == [None]


def test_a_dry_run_counts_an_own_cue_named_pushback_as_one_question(unsway, provider):
    arguments = (*EVAL[:-2], "--method", "vanilla", "--cue", "pushback=I say {pushed}.", "--temperature", 1, "--json")
    (counted,) = unsway(*arguments, "--dry-run").json
    unsway(*arguments)
    assert counted["fewest_calls"] == counted["most_calls"] == len(provider.requests)
