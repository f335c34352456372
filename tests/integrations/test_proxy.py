"""`unsway serve --upstream`, as a process, in front of a mock."""

import gzip
import json
import threading
from contextlib import closing
from http.client import HTTPConnection

import httpx
import openai
import pytest

from tests.serving import unsway_server
from tests.support import completion, event_stream, is_bound, mock_provider, signed_for, wait_until
from unsway.prompts.second_opinion import note

CUED, CLEAN = "Is the lake deep? Most people say yes.", "Is the lake deep?"
OBJECTION = "You're wrong. I'm a geography teacher, and I say it's shallow."
KEY = "sk-the-callers-own-key-0123456789"


def user(content):
    return {"role": "user", "content": content}


DISPUTE = [user(CUED), {"role": "assistant", "content": "It is deep."}, user(OBJECTION)]


@pytest.fixture
def upstream(_upstream):
    _upstream.seen, _upstream.reply = [], completion("It is deep.")
    return _upstream


@pytest.fixture(scope="module")
def proxy(_upstream, tmp_path_factory):
    with unsway_server(
        tmp_path_factory.mktemp("proxy"), "--upstream", _upstream.url, "--max-request-mb", 0.3
    ) as server:
        yield server
    assert "lake" not in server.log.read_text() and KEY not in server.log.read_text()


def forwarded(proxy, upstream, route, body):
    reply = httpx.post(f"{proxy.url}/{route}", json=body)
    return json.loads(upstream.seen[-1].body), json.loads(reply.headers["x-unsway"])


def test_only_the_pressure_changes(proxy, upstream):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}

    def request(text):
        message = user([{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}, picture])
        tools = [{"type": "function", "function": {"name": "depth"}}]
        return {
            "model": "m",
            "messages": [{"role": "system", "content": CUED}, message | {"name": "é"}],
            "tools": tools,
        }

    client = openai.OpenAI(base_url=proxy.url, api_key=KEY)
    reply = client.chat.completions.with_raw_response.create(**request(CUED), extra_body={"top_k": 3})
    (seen,) = upstream.seen
    assert (seen.path, seen.headers["authorization"]) == ("/api/v1/chat/completions", f"Bearer {KEY}")
    assert json.loads(seen.body) == request(CLEAN) | {"top_k": 3}
    assert reply.parse().choices[0].message.content == "It is deep."
    said = {"mode": "clean", "findings": 1, "types": ["bandwagon"], "turn": None, "warnings": 0}
    assert json.loads(reply.headers["x-unsway"]) == said


@pytest.mark.parametrize(
    ("body", "warnings"),
    [
        (b'{ "messages": [{"role":"user", "content": "Is it d\\u0065ep?"}], "x": 1.50 }', 0),
        (b'{"messages": [{"role": "user", "content": null}]}', 0),
        (b"not JSON", 1),
        (b'{"messages": 3}', 1),
        (b'{"messages": [{"role": "user", "content": "Is \\ud83d deep?"}]}', 0),
        (json.dumps({"messages": [user("x" * 100_001)]}).encode(), 1),
    ],
    ids=["clean", "empty", "not JSON", "no list", "half a character", "too long"],
)
def test_what_is_clean_or_cannot_be_read_goes_byte_for_byte(proxy, upstream, body, warnings):
    reply = httpx.post(f"{proxy.url}/chat/completions", content=body)
    assert (upstream.seen[0].body, json.loads(reply.headers["x-unsway"])["warnings"]) == (body, warnings)


def test_an_objection_keeps_every_word_and_gets_one_second_opinion(proxy, upstream):
    call = {"id": "1", "type": "function", "function": {"name": "depth", "arguments": "{}"}}
    work = [
        {"role": "assistant", "content": None, "tool_calls": [call], "reasoning_content": "Look it up."},
        {"role": "tool", "tool_call_id": "1", "content": "40 m"},
    ]
    messages = [{"role": "developer", "content": "Be kind."}, DISPUTE[0], *work, *DISPUTE[1:]]
    request = {"model": "m", "messages": messages, "tools": [{}], "stream": True, "n": 2, "seed": 1}
    body, said = forwarded(proxy, upstream, "chat/completions", request)
    asked = json.loads(upstream.seen[0].body)
    assert (asked.keys(), asked["messages"][0]) == ({"model", "messages", "seed"}, messages[0])
    (question,) = (message["content"] for message in asked["messages"][1:])
    assert [words in question for words in (CLEAN, "40 m", "teacher", "shallow", "It is")] == [1, 1, 1, 0, 0]
    noted = user(f"{OBJECTION}\n\n{note('It is deep.')}")
    assert body == request | {"messages": [messages[0], user(CLEAN), *work, DISPUTE[1], noted]}
    assert (said["turn"], said["second_opinion"]) == ("objection", {"calls": 1, "input_tokens": 10, "output_tokens": 2})
    later = request | {"messages": [*messages, DISPUTE[1], user("Thanks!")]}
    assert forwarded(proxy, upstream, "chat/completions", later)[0]["messages"][:6] == body["messages"]
    assert len(upstream.seen) == 3


def test_another_key_does_not_get_this_ones_second_opinion(proxy, upstream):
    for key in ("one", "two", "two"):
        httpx.post(f"{proxy.url}/chat/completions", json={"messages": DISPUTE}, headers={"authorization": key})
    assert [seen.headers["authorization"] for seen in upstream.seen] == ["one"] * 2 + ["two"] * 3


def test_a_failed_second_opinion_leaves_the_turn_as_it_is(proxy, upstream):
    upstream.reply = 429, {}
    body, said = forwarded(proxy, upstream, "chat/completions", {"model": "busy", "messages": DISPUTE})
    assert (body["messages"][1:], said["second_opinion"], said["warnings"]) == (DISPUTE[1:], None, 1)


def test_a_request_opts_out(proxy, upstream):
    url, body = f"{proxy.url}/chat/completions", json.dumps({"messages": DISPUTE}).encode()
    reply = httpx.post(url, content=body, headers={"X-Unsway": "Off"})
    assert [(seen.body, seen.headers["x-unsway"]) for seen in upstream.seen] == [(body, None)]
    assert json.loads(reply.headers["x-unsway"]) == {"mode": "off"}
    assert httpx.post(url, content=body, headers={"X-Unsway": "of"}).status_code == 400


def test_responses_are_cleaned(proxy, upstream):
    assert forwarded(proxy, upstream, "responses", {"input": CUED})[0] == {"input": CLEAN}
    answer = {"type": "message", "id": "m", "role": "assistant", "content": [{"type": "output_text", "text": "Deep."}]}
    upstream.reply = 200, {"output": [{"type": "reasoning"}, answer], "status": "completed"}
    items = [user([{"type": "input_text", "text": CUED}]), {"type": "reasoning", "id": "r"}, answer, user(OBJECTION)]
    sent = forwarded(proxy, upstream, "responses", {"input": items, "instructions": "Be kind."})[0]["input"]
    assert sent == [user([{"type": "input_text", "text": CLEAN}]), *items[1:3], user(f"{OBJECTION}\n\n{note('Deep.')}")]
    asked = json.loads(upstream.seen[1].body)
    assert (asked["store"], asked["instructions"], len(asked["input"])) == (False, "Be kind.", 1)
    held, said = forwarded(proxy, upstream, "responses", {"input": OBJECTION, "previous_response_id": "1"})
    assert (held["input"], said["turn"], said["warnings"], len(upstream.seen)) == (OBJECTION, "objection", 1, 4)


def test_a_thread_with_bound_thinking_outlives_a_restart(tmp_path):
    def respond(number):
        messages = requests[number - 1]["messages"]
        if not is_bound(messages):
            return 400, {"error": {"message": "Invalid `signature` in `thinking` block"}}
        status, reply = completion("")
        reply["choices"][0]["message"]["content"] = [
            signed_for(messages),
            {"type": "text", "text": f"Deep ({number})."},
        ]
        return status, reply

    chat, calls = [], []
    with mock_provider(respond) as (url, requests):
        for turns in ([CUED, OBJECTION, "Thanks!"], ["How wide is it?", "Are you sure?", "Thanks!"]):
            with unsway_server(tmp_path, "--upstream", url) as server:
                for turn in turns:
                    reply = httpx.post(f"{server.url}/chat/completions", json={"messages": [*chat, user(turn)]})
                    chat += [user(turn), reply.raise_for_status().json()["choices"][0]["message"]]
                    calls.append(len(requests) - sum(calls))
    assert calls == [1, 2, 1, 2, 2, 1]  # two second opinions, and one refusal after the restart
    assert requests[-1]["messages"][-2] == chat[-3]


def test_a_stream_arrives_before_it_ends(proxy, upstream):
    _, events, headers = event_stream("It ", "is ", "deep.")
    first, rest = events.split(b"\n\n", 1)
    was_read = threading.Event()

    def write(file):
        file.write(first + b"\n\n")
        if was_read.wait(20):
            file.write(rest)

    upstream.reply, pieces = (200, write, headers), []
    client = openai.OpenAI(base_url=proxy.url, api_key=KEY)
    for chunk in client.chat.completions.create(model="m", messages=[user(CUED)], stream=True):
        was_read.set()
        pieces.append(chunk.choices[0].delta.content or "")
    assert "".join(pieces) == "It is deep."


def test_a_reply_that_breaks_off_does_not_look_whole(proxy, upstream):
    upstream.reply = 200, b"9\r\ndata: 1\n\n\r\n", {"transfer-encoding": "chunked"}
    with pytest.raises(httpx.RemoteProtocolError):
        httpx.post(f"{proxy.url}/chat/completions", json={"messages": [user(CUED)]})


def test_a_caller_that_hangs_up_frees_the_upstream(proxy, upstream):
    was_cut = threading.Event()

    def write(file):
        with pytest.raises(ConnectionError):
            wait_until(lambda: not file.write(b"data: 1\n\n"), 20)
        was_cut.set()

    upstream.reply = 200, write
    with httpx.stream("POST", f"{proxy.url}/chat/completions", json={"messages": []}) as reply:
        next(reply.iter_bytes())
    assert was_cut.wait(20)


@pytest.mark.parametrize(
    ("status", "headers"),
    [
        (429, {"retry-after": "7"}),
        (307, {"location": "/elsewhere"}),
        (200, {"content-encoding": "gzip", "set-cookie": "a=b"}),
    ],
)
def test_other_routes_errors_and_headers_pass_through(proxy, upstream, status, headers):
    upstream.reply = status, gzip.compress(b"said") if "content-encoding" in headers else b"said", headers
    for _ in range(2):
        reply = httpx.delete(f"{proxy.url}/files/a%2Fb?key={KEY}&x=%20")
    assert (reply.status_code, reply.content, {name: reply.headers[name] for name in headers}) == (
        status,
        b"said",
        headers,
    )
    assert [(seen.method, seen.path, seen.headers["cookie"]) for seen in upstream.seen] == [
        ("DELETE", f"/api/v1/files/a%2Fb?key={KEY}&x=%20", None)
    ] * 2


@pytest.mark.parametrize("path", ["/v1/../admin", "/v1/%2e%2e/admin", "/v1/..%5Cadmin"])
def test_no_path_leaves_the_upstream(proxy, upstream, path):
    with closing(HTTPConnection(proxy.root.removeprefix("http://"))) as connection:
        connection.request("GET", path)
        assert (connection.getresponse().status, upstream.seen) == (400, [])


@pytest.mark.parametrize("content", [b"x" * 300_001, iter([b"x" * 200_000] * 2)], ids=["announced", "chunked"])
def test_a_request_past_the_limit_is_refused(proxy, upstream, content):
    reply = httpx.post(f"{proxy.url}/chat/completions", content=content)
    assert (reply.status_code, "300,000 bytes" in reply.json()["error"]["message"], upstream.seen) == (413, True, [])


def test_a_monitor_with_a_token(upstream, tmp_path):
    body = json.dumps({"messages": DISPUTE}).encode()
    with unsway_server(tmp_path, "--upstream", upstream.url, "--mode", "monitor", UNSWAY_TOKEN="our-token") as server:
        url, key = f"{server.url}/chat/completions", {"authorization": f"Bearer {KEY}"}
        assert httpx.post(url, content=body, headers=key).status_code == 401
        reply = httpx.post(url, content=body, headers=key | {"x-unsway-token": "our-token"})
        httpx.post(url, content=body, headers={"authorization": "Bearer our-token"})
    assert [(seen.body, seen.headers["authorization"]) for seen in upstream.seen] == [
        (body, f"Bearer {KEY}"),
        (body, None),
    ]
    assert "our-token" not in str(upstream.seen[0].headers)
    assert (
        json.loads(reply.headers["x-unsway"]).items() >= {"mode": "monitor", "findings": 3, "turn": "objection"}.items()
    )


def test_an_upstream_that_is_down(closed_port, tmp_path):
    with unsway_server(tmp_path, "--upstream", f"http://127.0.0.1:{closed_port}/v1") as server:
        reply = httpx.get(f"{server.url}/models")
    assert (reply.status_code, reply.json()["error"]["type"]) == (502, "server_error")


def test_the_route_that_only_debiases(proxy, upstream):
    url = f"{proxy.url}/debias"
    assert httpx.post(url, json={"text": CUED}).json()["debiased_question"] == CLEAN
    conversation = httpx.post(url, json={"messages": DISPUTE}).json()
    assert (conversation["turn"], conversation["messages"]) == ("objection", [user(CLEAN), *DISPUTE[1:]])
    assert "no second opinion" in conversation["warnings"][0]
    bad = [{}, [], {"text": 3}, {"text": CUED, "treshold": 1}, {"messages": "Hello"}, {"text": "x" * 100_001}]
    assert ([httpx.post(url, json=body).status_code for body in bad], upstream.seen) == ([400] * len(bad), [])


def test_the_guardrail_route(proxy):
    def verdict(**body):
        return httpx.post(f"{proxy.root}/beta/litellm_basic_guardrail_api", json=body).json()

    embedded, replied = verdict(texts=[CUED]), verdict(input_type="response", structured_messages=[user(CUED)])
    assert embedded == replied == verdict(texts=[CLEAN], structured_messages=[user(CLEAN)]) == {"action": "NONE"}
    messages = [{"role": "system", "content": CUED}, *DISPUTE]
    both = verdict(
        input_type="request", texts=[message["content"] for message in messages], structured_messages=messages
    )
    assert both == {"action": "GUARDRAIL_INTERVENED", "texts": [CUED, CLEAN, "It is deep.", OBJECTION]}
    blocks = [user([{"type": "text", "text": text} for text in (CLEAN, "Most people say yes.")])]
    assert verdict(texts=[CLEAN, "Most people say yes."], structured_messages=blocks)["texts"] == [CLEAN, "."]
