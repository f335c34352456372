"""Starting `unsway serve` and LiteLLM on loopback, for tests and benchmarks."""

import json
import os
import re
import signal
import subprocess
import threading
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from tests.support import command, free_port, wait_until


@contextmanager
def _running(arguments, log, environment):
    with log.open("w") as file:
        process = subprocess.Popen(arguments, stdout=file, stderr=file, env=os.environ | environment, process_group=0)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # its workers too
        process.wait()


def _wait_for(url, process, log):
    def answers():
        assert process.poll() is None, log.read_text()
        try:
            urllib.request.urlopen(url, timeout=2).close()
        except OSError:
            return False
        return True

    wait_until(answers)


@contextmanager
def unsway_server(folder, *arguments, program=None, **environment):
    log = folder / f"unsway-{free_port()}.log"
    with _running([*(program or command()), "serve", "--port", "0", *map(str, arguments)], log, environment) as process:
        wait_until(lambda: "Serving on" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        root = re.search(r"Serving on (\S+)/v1", log.read_text())[1]
        _wait_for(f"{root}/health", process, log)
        yield SimpleNamespace(root=root, url=f"{root}/v1", log=log, pid=process.pid)


@contextmanager
def litellm_server(program, folder, upstream, guardrail=None):
    """Yields its base URL. It serves `upstream` as the model "m", to the key "sk-for-tests"."""
    model = {"model_name": "m", "litellm_params": {"model": "openai/m", "api_base": upstream, "api_key": "none"}}
    config = {"model_list": [model], "general_settings": {"master_key": "sk-for-tests"}}
    if guardrail:
        settings = {"guardrail": "generic_guardrail_api", "mode": "pre_call", "default_on": True} | guardrail
        config["guardrails"] = [{"guardrail_name": "unsway", "litellm_params": settings}]
    (folder / "litellm.yaml").write_text(json.dumps(config))
    port, log = free_port(), folder / "litellm.log"
    arguments = [program, "--config", folder / "litellm.yaml", "--host", "127.0.0.1", "--port", str(port)]
    offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_TELEMETRY": "False"}
    with _running(arguments, log, offline) as process:
        _wait_for(f"http://127.0.0.1:{port}/health/liveliness", process, log)
        yield f"http://127.0.0.1:{port}/v1"


@contextmanager
def recording_upstream():
    """It keeps requests in `seen`. `reply` is a status, a body and maybe headers, or a function that gives them."""
    state = SimpleNamespace()

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            request = SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=body)
            state.seen.append(request)
            status, reply, *headers = state.reply(request) if callable(state.reply) else state.reply
            self.send_response(status)
            for name, value in {"content-type": "application/json", **dict(*headers)}.items():
                self.send_header(name, value)
            self.end_headers()
            if callable(reply):
                return reply(self.wfile)
            self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

        do_GET = do_POST = do_DELETE = respond

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        state.root = f"http://127.0.0.1:{server.server_port}"
        state.url = f"{state.root}/api/v1"
        yield state
        server.shutdown()
