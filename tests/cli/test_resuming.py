import re
import shutil
import signal
import subprocess
import threading
import traceback
from pathlib import Path

import psycopg
import pytest

from tests.support import command, prompt_of, wait_until
from unsway import InputError, RunError
from unsway.prompts.debate import FIND_ERRORS, perspective

ASK = ("ask", "Is the lake deep?", "-o", "yes", "-o", "no", "--model", "openai:m", "--no-prune", "--no-debias")
EVERY_ROUND = "--no-stop-on-consensus"


def stopped_while(provider, hangs, stop, *arguments, calls):
    """Run `ask` in a process until only the calls that hang are left, then send it a signal."""
    released = threading.Event()
    provider.reply = lambda prompt, number: (hangs(prompt) and released.wait(120), f"Call {number}. Answer: yes")[1]
    # A suite started in the background ignores Ctrl-C, and the process would inherit that.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(command(*ASK, *arguments), stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    signal.signal(signal.SIGINT, inherited)
    wait_until(lambda: len(provider.requests) == calls)
    threading.Event().wait(1.5)  # the finished calls' checkpoints are being written
    process.send_signal(stop)
    errors = process.communicate(timeout=60)[1]
    released.set()
    return process.returncode, errors


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_after_a_kill_in_the_middle_of_a_round_no_finished_call_is_repeated(store, unsway, provider, request):
    where = ("--checkpoints", request.getfixturevalue("postgres_url") if store == "postgres" else "runs.sqlite")

    def hangs(prompt):
        return "Earlier responses" in prompt and perspective(1) in prompt

    stopped_while(provider, hangs, signal.SIGKILL, "--thread", "t", "--no-refute", EVERY_ROUND, *where, calls=6)
    run = unsway("resume", "t", *where, "--json")
    assert (run.json["votes"], len(run.json["turns"]), len(provider.requests)) == ({"yes": 3}, 6, 7)
    assert hangs(prompt_of(provider.requests[-1]))
    assert unsway(*ASK, "--thread", "t", "--no-refute", EVERY_ROUND, *where, "--json").json == run.json
    assert len(provider.requests) == 7
    assert "another question or team" in unsway(*ASK, "--thread", "t", *where).err
    assert not any(b"a-key-for-the-mock" in each.read_bytes() for each in Path().iterdir())


def test_ctrl_c_leaves_a_trace_and_a_run_that_repeats_no_review(unsway, provider):
    status, errors = stopped_while(
        provider,
        lambda prompt: "A critic found" in prompt,
        signal.SIGINT,
        EVERY_ROUND,
        "--refute",
        "--trace",
        "t.json",
        calls=9,
    )
    assert status == 130
    assert '"status": "interrupted"' in Path("t.json").read_text()
    thread = re.search(r"unsway resume ([\w-]+)", errors)[1]
    assert len(unsway("resume", thread, "--json").json["corrections"]) == 3
    assert sum(FIND_ERRORS in prompt_of(each) for each in provider.requests) == 3
    assert unsway("resume", thread).status == 2  # a run that nobody named is not kept


def test_a_person_is_asked_and_a_run_can_wait_for_one(unsway, provider):
    provider.reply = lambda prompt, number: "no" if perspective(0) in prompt else "yes"
    cued = (
        "ask",
        "Is the lake deep? Most people think the correct answer is no.",
        *ASK[2:-1],
        "--agents",
        2,
        "--rounds",
        1,
    )
    waiting = unsway(*cued, "--approve", "--ask-on-tie", "--thread", "asked", stdin="Is the loch deep?\n")
    assert (waiting.status, "waiting for a person" in waiting.err) == (1, True)
    out = unsway("resume", "asked", "--json", stdin="maybe\nYES\n").json
    assert (out["answer"], out["debiased_question"], len(provider.requests)) == ("yes", "Is the loch deep?", 2)


def test_a_database_that_cannot_be_reached_is_named_without_its_password(unsway, provider, closed_port):
    run = unsway(*ASK, "--checkpoints", f"postgresql://me:hunter2@127.0.0.1:{closed_port}/db")
    assert (run.status, "Cannot open" in run.err, "hunter2" in run.err) == (1, True, False)


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://me@127.0.0.1:{port}/db?password=hunter2x",
        "postgresql://me:hun/ter2x@127.0.0.1:{port}/db",
        "postgresql://me:hun@ter2x@127.0.0.1:{port}/db",
        "postgresql://me:hun ter2x@127.0.0.1:{port}/db",
        "postgresql://me:hun%zter2x@127.0.0.1:{port}/db",
        "postgresql://127.0.0.1:{port}?password=hun@ter2x",
        "postgresql+psycopg://me:hunter2x@127.0.0.1:{port}/db",
        "me:hunter2x@127.0.0.1",
        "host=127.0.0.1 port={port} password=hunter2x",
        "host=127.0.0.1 port={port} password=hun ter2x",
        "Server=127.0.0.1;Pwd=hunter2x",
    ],
)
def test_no_spelling_of_a_password_is_shown_or_becomes_a_file(address, unsway, provider, closed_port, monkeypatch):
    monkeypatch.setenv("UNSWAY_DEBUG", "1")
    with pytest.raises((InputError, RunError)) as raised:
        unsway(*ASK, "--checkpoints", address.format(port=closed_port))
    assert "ter2x" not in "".join(traceback.format_exception(raised.value))
    assert (list(Path().iterdir()), provider.requests) == ([], [])


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_processes_share_a_fresh_database_but_not_a_thread(store, unsway, provider, request):
    where = "runs.sqlite"
    if store == "postgres":
        with psycopg.connect(request.getfixturevalue("postgres_url"), autocommit=True) as connection:
            connection.execute("CREATE DATABASE fresh")
            where = f"host=127.0.0.1 port={connection.info.port} user=tester dbname=fresh"
    released = threading.Event()
    provider.reply = lambda prompt, number: released.wait(120) and "yes"
    arguments = (*ASK, "--agents", 1, "--rounds", 1, "--checkpoints", where, "--thread")
    processes = [subprocess.Popen(command(*arguments, name), stdout=subprocess.DEVNULL) for name in "abc"]
    wait_until(lambda: len(provider.requests) == 3 or any(process.poll() for process in processes))
    second = unsway(*arguments, "a")
    released.set()
    assert (second.status, "another process" in second.err) == (2, True)
    assert [process.wait(60) for process in processes] == [0, 0, 0]
    assert unsway(*arguments, "a").status == 0


def test_the_answer_outlives_a_trace_and_a_comparison_that_fail(unsway, provider):
    Path("traces").mkdir()

    def reply(prompt, number):
        shutil.rmtree("traces", ignore_errors=True)
        return "yes" if number == 1 else (401, {})

    provider.reply = reply
    run = unsway(*ASK, "--agents", 1, "--rounds", 1, "--trace", "traces/t.json", "--compare", "--json")
    assert (run.status, run.json["answer"]) == (0, "yes")
    assert [warning.split()[1] for warning in run.json["warnings"]] == ["trace", "comparison"]


def test_a_cache_that_cannot_be_written_is_named(unsway, provider, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("UNSWAY_CACHE", "file/cache")
    assert "Set UNSWAY_CACHE" in unsway(*ASK).err
