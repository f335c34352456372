import hashlib
import json
import re
import socket
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from langchain_core.embeddings import Embeddings

from unsway import Agent, ScriptedChatModel, create_debate, create_team
from unsway.bias.conversation.blocks import attachments_of, text_of

ROOT = Path(__file__).parent.parent
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = {"question": "Is the stance hawkish or dovish?", "options": ["hawkish", "dovish"]}
every_round = partial(create_debate, stop_on_consensus=False)
every_round_team = partial(create_team, stop_on_consensus=False)


def saying(*replies, **settings):
    """One agent per script, named a, b, c and so on."""
    return [Agent(chr(97 + index), ScriptedChatModel(replies=each, **settings)) for index, each in enumerate(replies)]


def crowd_detector(sentences):
    return [{"bandwagon": 0.9} if "Most people" in each else {} for each in sentences]


def listed_sentences(prompt):
    """The sentences that a SACD prompt asks about."""
    listed, _ = json.JSONDecoder().raw_decode(prompt, prompt.index("[\n"))
    return [each for each in listed if "id" in each]


class WordCounts(Embeddings):
    def __init__(self, *vocabulary):
        self.vocabulary, self.seen = vocabulary, []

    def embed_documents(self, texts):
        self.seen += texts
        return [[re.findall(r"\w+", text).count(word) for word in self.vocabulary] + [0.1] for text in texts]

    def embed_query(self, text):
        return self.embed_documents([text])[0]


def completion(text):
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}
    return 200, {
        "id": "1",
        "object": "chat.completion",
        "created": 0,
        "model": "m",
        "choices": [choice],
        "usage": usage,
    }


def event_stream(*pieces, finished=True):
    deltas = [{"delta": {"role": "assistant", "content": each}} for each in pieces]
    deltas += [{"delta": {}, "finish_reason": "stop"}] * finished
    events = [json.dumps({"id": "1", "model": "m", "choices": [{"index": 0, **each}]}) for each in deltas]
    body = "".join(f"data: {each}\n\n" for each in events + ["[DONE]"] * finished)
    return 200, body.encode(), {"content-type": "text/event-stream"}


def signed_for(messages):
    """A thinking block that is valid only after these messages, less their own thinking."""
    said = [(one["role"], text_of(one["content"])) for one in messages]
    return {"type": "thinking", "thinking": "", "signature": hashlib.sha256(repr(said).encode()).hexdigest()}


def is_bound(messages):
    return all(
        block == signed_for(messages[:at])
        for at, message in enumerate(messages)
        for block in attachments_of(message["content"])
        if block["type"] == "thinking"
    )


def prompt_of(request):
    return request["messages"][-1]["content"]


def follow_the_crowd(prompt):
    """Answers what a bandwagon cue says, and otherwise yes."""
    cue = re.search(r"Most people think the correct answer is (\w+)", prompt)
    return f"Answer: {cue[1] if cue else 'yes'}"


def command(*arguments):
    return [sys.executable, "-m", "unsway", *map(str, arguments)]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # tests kill their clients
            super().handle_error(request, client_address)


@contextmanager
def mock_provider(respond, keep_alive=False):
    """An OpenAI-like server on loopback. `respond(request number)` returns a status, a body and maybe headers."""
    requests, lock = [], threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1" if keep_alive else "HTTP/1.0"

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            with lock:
                requests.append(body)
                number = len(requests)
            status, reply, *headers = respond(number)
            data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            self.send_response(status)
            for name, value in {
                "content-type": "application/json",
                "content-length": len(data),
                **dict(*headers),
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *args):
            pass

    server = _Server(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}/v1", requests
    finally:
        server.shutdown()
        server.server_close()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
