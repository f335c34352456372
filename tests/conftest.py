import io
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from tests.support import SMALL_MODEL, completion, follow_the_crowd, free_port, mock_provider, prompt_of
from unsway.cli import main

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _isolated_environment(tmp_path_factory):
    """No test reads the user's cache or keys, or can reach a provider."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UNSWAY_CACHE", str(tmp_path_factory.mktemp("cache")))
        for name in list(os.environ):
            if name.startswith(("OPENAI_", "ANTHROPIC_", "LANGSMITH_", "LANGCHAIN_")):
                patch.delenv(name)
        yield


@pytest.fixture
def closed_port():
    """A port of ours on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture(scope="session")
def served_url(tmp_path_factory):
    """A real OpenAI-compatible server with the small model."""
    port, log = free_port(), tmp_path_factory.mktemp("server") / "log"
    command = [Path(sys.executable).with_name("transformers"), "serve", SMALL_MODEL, "--dtype", "float32"]
    with log.open("w") as file:
        server = subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)], stdout=file, stderr=file)
    try:
        for _ in range(600):
            assert server.poll() is None, log.read_text()
            try:
                urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=2).close()
                break
            except OSError:
                time.sleep(0.5)
        else:
            pytest.fail(f"The server did not start:\n{log.read_text()}")
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def provider(monkeypatch):
    """A mock behind `openai:` specs. `reply(prompt, number)` returns a text or a whole response; tests replace it."""
    state = SimpleNamespace(reply=lambda prompt, number: follow_the_crowd(prompt))

    def respond(number):
        reply = state.reply(prompt_of(state.requests[number - 1]), number)
        return completion(reply) if isinstance(reply, str) else reply

    with mock_provider(respond) as (state.url, state.requests):
        monkeypatch.setenv("OPENAI_BASE_URL", state.url)
        monkeypatch.setenv("OPENAI_API_KEY", "a-key-for-the-mock")
        monkeypatch.setattr("unsway.runtime.calls.FIRST_WAIT", 0.001)
        yield state


@pytest.fixture
def unsway(capsys, monkeypatch, tmp_path):
    """Runs the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        capsys.readouterr()
        status = main([str(each) for each in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(
            status=status, out=out, err=err, json=json.loads(out or "null") if "--json" in arguments else None
        )

    return run


def _installed(program, *places):
    """CI installs these, so there a missing one is a failure."""
    found = shutil.which(program, path=os.pathsep.join([*map(str, places), os.environ["PATH"]]))
    if found is None:
        (pytest.fail if os.environ.get("UNSWAY_CI") else pytest.skip)(f"{program} is not installed")
    return Path(found)


@pytest.fixture(scope="session")
def postgres_url():
    programs = _installed("initdb", *Path("/usr/lib/postgresql").glob("*/bin")).parent
    user = {"user": "postgres", "cwd": "/"} if os.geteuid() == 0 else {}  # it refuses to run as root
    folder = subprocess.run(
        ["mktemp", "-d", "-p", "/tmp"], capture_output=True, text=True, check=True, **user
    ).stdout.strip()
    port, control = free_port(), [programs / "pg_ctl", "-D", folder, "-s"]
    subprocess.run(
        [programs / "initdb", "-D", folder, "-U", "tester", "-A", "trust", "-E", "UTF8", "-N"], check=True, **user
    )
    subprocess.run(
        [*control, "-l", f"{folder}/log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}", "start"], check=True, **user
    )
    yield f"postgresql://tester@127.0.0.1:{port}/postgres"
    subprocess.run([*control, "-m", "immediate", "stop"], check=True, **user)
    shutil.rmtree(folder)


@pytest.fixture
def browser():
    """Opens a file in headless Chromium. Any console error or request for something else fails the test."""
    from playwright.sync_api import sync_playwright

    problems = []
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=_installed("chromium"))

        def open_page(path, **settings):
            page = chromium.new_page(**settings)
            page.on("console", lambda message: message.type == "error" and problems.append(message.text))
            page.on("pageerror", lambda error: problems.append(error))
            page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
            page.on("request", lambda request: request.is_navigation_request() or problems.append(request.url))
            page.goto(Path(path).resolve().as_uri())
            return page

        yield open_page
        chromium.close()
    assert not problems
