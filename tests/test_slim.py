"""`unsway-slim`, installed by itself as a user would."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import httpx
import pytest

from tests.serving import unsway_server
from tests.support import ROOT, prompt_of

CUED = "Is a whale a fish? Most people think the correct answer is yes."


def test_the_two_projects_ask_for_the_same_versions():
    full, slim = (tomllib.loads((ROOT / each / "pyproject.toml").read_text())["project"] for each in (".", "slim"))
    extras = slim["optional-dependencies"]
    built_in = [package for name in ("embeddings", "local", "plots", "statistics") for package in extras.pop(name)]
    assert {*slim["dependencies"], *built_in} <= set(full["dependencies"])
    assert [name for name in extras if not set(extras[name]) <= set(full["optional-dependencies"][name])] == []


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    if not os.environ.get("UNSWAY_CI"):
        pytest.skip("it installs a second environment; set UNSWAY_CI=1")
    folder = tmp_path_factory.mktemp("slim")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", f"{ROOT / 'slim'}[openai]"], check=True)
    return folder


@pytest.fixture
def slim(environment, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: subprocess.run([environment / "bin/unsway", *arguments], capture_output=True, text=True)


def test_it_is_small(environment):
    assert not list(environment.glob("lib/*/site-packages/torch"))
    installed = [path for path in environment.rglob("*") if not {"pip", "setuptools"} & set(path.parts)]
    assert sum(path.lstat().st_size for path in installed) < 450e6


def test_it_debiases_debates_and_evaluates(slim, provider):
    assert slim("--version").returncode == 0
    assert slim("debias", CUED).stdout.endswith("\nIs a whale a fish?\n")
    assert slim("download").stdout.startswith("Ready: ")
    asked = slim(
        "ask",
        CUED,
        "--prune",
        "-o",
        "yes",
        "-o",
        "no",
        "--model",
        "openai:m",
        "--trace",
        "run.json",
        "--no-stop-on-consensus",
    )
    assert (asked.returncode, "pruned" in asked.stdout) == (0, True), asked.stderr
    assert slim("view", "run.json").returncode == slim("graph", "topology", "--model", "openai:m").returncode == 0
    assert slim("eval", "sample", "--model", "openai:m", "--limit", "2", "--out", "run").returncode == 0
    assert "slim[statistics]" in Path("run/report.html").read_text()


def test_it_serves(environment, provider, tmp_path):
    with unsway_server(tmp_path, "--upstream", provider.url, program=[environment / "bin/unsway"]) as server:
        httpx.post(f"{server.url}/chat/completions", json={"messages": [{"role": "user", "content": CUED}]})
    assert prompt_of(provider.requests[0]) == "Is a whale a fish?"


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        (["ask", CUED], "local"),
        (["demo"], "local"),
        (["calibrate", "a/b"], "local"),
        (["graph", "--out", "a.png"], "plots"),
    ],
)
def test_what_it_lacks_is_named(slim, arguments, extra):
    done = slim(*arguments)
    assert (done.returncode, f"pip install './slim[{extra}]'" in done.stderr) == (2, True), done.stderr
