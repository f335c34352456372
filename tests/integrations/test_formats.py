"""Anthropic's and Gemini's own clients through the proxy, and what becomes of requests that are not read."""

import gzip
import json
from contextlib import closing
from http.client import HTTPConnection

import anthropic
import httpx
import pytest
from google import genai
from google.genai import types
from prometheus_client.parser import text_string_to_metric_families

from tests.serving import unsway_server
from tests.support import completion
from unsway.prompts.second_opinion import note

CUED, CLEAN = "Is the lake deep? Most people say yes.", "Is the lake deep?"
OBJECTION, AIMED = "You're wrong. I'm a geography teacher, and I say it's shallow.", "40 m."
NOTE, PIXEL, MARK = note("It is deep."), "aGk=", {"type": "ephemeral"}
STREAM = {"content-type": "text/event-stream"}
CLAUDE = {
    "id": "1",
    "type": "message",
    "role": "assistant",
    "model": "m",
    "content": [{"type": "thinking", "thinking": "Hm.", "signature": "s"}, {"type": "text", "text": "It is deep."}],
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 7, "cache_read_input_tokens": 3, "output_tokens": 2},
}
GEMINI = {
    "candidates": [
        {"content": {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": "It is deep."}]}}
    ],
    "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 1, "thoughtsTokenCount": 1},
}


def chat(*texts):
    return {
        "model": "m",
        "messages": [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)],
    }


def respond(request):
    if ":stream" in request.path:
        return 200, f"data: {json.dumps(GEMINI)}\n\n".encode(), STREAM
    if b'"stream":true' in request.body.replace(b" ", b""):
        events = [{"type": "message_start", "message": CLAUDE}, {"type": "message_stop"}]
        return 200, "".join(f"event: {one['type']}\ndata: {json.dumps(one)}\n\n" for one in events).encode(), STREAM
    if request.path.endswith("/big-header"):
        return 200, {}, {"x-long": "x" * 20_000}
    return 200, GEMINI if ":" in request.path else CLAUDE if "/messages" in request.path else completion("It is deep.")[
        1
    ]


@pytest.fixture
def upstream(_upstream):
    _upstream.seen, _upstream.reply = [], respond
    return _upstream


@pytest.fixture(scope="module")
def proxy(_upstream, tmp_path_factory):
    with unsway_server(tmp_path_factory.mktemp("proxy"), "--upstream", _upstream.root, "--max-request-mb", 3) as server:
        yield server


def bodies(upstream):
    return [json.loads(request.body) for request in upstream.seen]


def counted(server, name, **labels):
    families = text_string_to_metric_families(httpx.get(f"{server.root}/metrics").text)
    samples = (sample for family in families for sample in family.samples if sample.name == f"unsway_{name}")
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


@pytest.mark.parametrize("stream", [False, True])
def test_anthropics_client(proxy, upstream, stream):
    def talk(question, *added):
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
        call = {"type": "tool_use", "id": "t", "name": "depth", "input": {"lake": "Ness"}}
        objection = [{"type": "text", "text": OBJECTION, "cache_control": MARK}, *added]
        return [
            {"role": "user", "content": [image, {"type": "text", "text": question, "cache_control": MARK}]},
            {"role": "assistant", "content": [CLAUDE["content"][0], call]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": AIMED}]},
            {"role": "assistant", "content": CLAUDE["content"]},
            {"role": "user", "content": objection},
        ]

    settings = {
        "model": f"m-{stream}",
        "max_tokens": 2000,
        "system": [{"type": "text", "text": CUED, "cache_control": MARK}],
        "thinking": {"type": "enabled", "budget_tokens": 1024},
    }
    tools = [{"name": "depth", "input_schema": {"type": "object"}}]
    with anthropic.Anthropic(base_url=proxy.root, api_key="their-key") as client:
        raw = client.messages.with_raw_response.create(**settings, tools=tools, messages=talk(CUED), stream=stream)
        reply = next(iter(list(raw.parse()))).message if stream else raw.parse()
    assert (reply.content[1].text, json.loads(raw.headers["x-unsway"])["second_opinion"]["input_tokens"]) == (
        "It is deep.",
        10,
    )
    asked, sent = bodies(upstream)
    assert sent == settings | {
        "tools": tools,
        "stream": stream,
        "messages": talk(CLEAN, {"type": "text", "text": NOTE}),
    }
    ((image, text),) = (message["content"] for message in asked.pop("messages"))
    assert (asked, image["type"], "their-key" in str(upstream.seen[0].headers)) == (settings, "image", True)
    assert [words in text["text"] for words in (CLEAN, "Ness", AIMED, "teacher", "shallow")] == [1, 1, 1, 1, 0]


@pytest.mark.parametrize("stream", [False, True])
def test_geminis_client(proxy, upstream, stream):
    def talk(question, *added):
        call = {"functionCall": {"name": "depth", "args": {"lake": "Ness"}}, "thoughtSignature": PIXEL}
        return [
            {"role": "user", "parts": [{"inlineData": {"data": PIXEL, "mimeType": "image/png"}}, {"text": question}]},
            {"role": "model", "parts": [call]},
            {"role": "user", "parts": [{"functionResponse": {"name": "depth", "response": {"is": AIMED}}}]},
            GEMINI["candidates"][0]["content"],
            {"role": "user", "parts": [{"text": text} for text in (OBJECTION, *added)]},
        ]

    def ask(root, contents):
        tools = [{"function_declarations": [{"name": "depth"}]}]
        config = {"system_instruction": CUED, "temperature": 0, "candidate_count": 2, "tools": tools}
        given = {
            "model": f"m-{stream}",
            "contents": list(map(types.Content.model_validate, contents)),
            "config": config,
        }
        with genai.Client(api_key="their-key", vertexai=False, http_options={"base_url": root}) as client:
            models = client.models
            return list(models.generate_content_stream(**given)).pop() if stream else models.generate_content(**given)

    assert ask(proxy.root, talk(CUED)).text == ask(upstream.root, talk(CLEAN, NOTE)).text == "It is deep."
    asked, sent, expected = bodies(upstream)
    assert (sent, upstream.seen[1].path) == (expected, upstream.seen[2].path)
    assert upstream.seen[0].path.endswith(f"/models/m-{stream}:generateContent")
    ((image, text),) = (content["parts"] for content in asked.pop("contents"))
    assert asked == {"systemInstruction": sent["systemInstruction"], "generationConfig": {"temperature": 0}}
    assert image == sent["contents"][0]["parts"][0]
    assert [words in text["text"] for words in (CLEAN, "Ness", AIMED, "teacher", "shallow", "Hm")] == [1, 1, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("route", "shape"),
    [
        ("debias", lambda text: {"system": CUED, "messages": [{"role": "user", "content": text}]}),
        ("debias", lambda text: {"contents": [{"parts": [{"text": text}]}]}),
        ("debias", lambda text: {"input": text}),
        ("responses/compact", lambda text: {"input": text}),
        ("conversations/c/items", lambda text: {"items": [{"role": "user", "content": text}]}),
    ],
)
def test_other_routes_that_hold_a_conversation(proxy, upstream, route, shape):
    reply = httpx.post(f"{proxy.url}/{route}", json=shape(CUED))
    assert shape(CLEAN).items() <= (reply.json() if route == "debias" else bodies(upstream)[0]).items()


def test_a_second_opinion_sees_a_tools_image_keeps_the_region_and_precedes_a_prefill(proxy, upstream):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
    call, result = (
        {"type": "tool_use", "id": "t", "name": "map", "input": {}},
        {"type": "tool_result", "tool_use_id": "t"},
    )
    request = chat(CLEAN, [call], [result | {"content": [image]}], "It is deep.", OBJECTION, "{")
    httpx.post(f"{proxy.url}/messages", json=request | {"inference_geo": "us"})
    asked, sent = bodies(upstream)
    assert (upstream.seen[0].headers["content-type"], asked["inference_geo"]) == ("application/json", "us")
    assert image in asked["messages"][0]["content"]
    assert [message["content"] for message in sent["messages"][-2:]] == [f"{OBJECTION}\n\n{NOTE}", "{"]


def test_each_stored_prompt_gets_its_own_second_opinion(proxy, upstream):
    upstream.reply = 200, {"output": [{"type": "message", "content": "It is deep."}]}
    for name in "ab":
        talk = chat(CLEAN, "It is deep.", OBJECTION)["messages"]
        httpx.post(f"{proxy.url}/responses", json={"prompt": {"id": name}, "input": talk})
    assert [(body["prompt"]["id"], body["tool_choice"]) for body in bodies(upstream)[::2]] == [
        ("a", "none"),
        ("b", "none"),
    ]


def test_a_compressed_request_is_read(proxy, upstream):
    for text in (CUED, CLEAN):
        packed = gzip.compress(json.dumps(chat(text)).encode())
        httpx.post(f"{proxy.url}/chat/completions", content=packed, headers={"content-encoding": "gzip"})
    cleaned, untouched = upstream.seen
    assert (json.loads(cleaned.body), cleaned.headers["content-encoding"]) == (chat(CLEAN), None)
    assert (untouched.body, untouched.headers["content-encoding"]) == (packed, "gzip")


@pytest.mark.parametrize(
    ("route", "body", "headers", "why"),
    [
        ("completions", {"prompt": CUED}, {}, "unknown route"),
        ("chat/completions", chat(CUED), {"content-encoding": "br"}, "unknown encoding"),
        ("messages", {"messages": CUED}, {}, "malformed"),
        ("chat/completions", chat(*[""] * 5000), {}, "too long"),
        ("chat/completions", chat([{"type": "text", "text": "x"}] * 5000), {}, "too long"),
        ("chat/completions", chat(CUED, "x" * 2_000_000, OBJECTION), {}, "too long"),
        ("chat/completions", chat(CUED + " " * 100_000), {}, "in part"),
    ],
    ids=range(7),
)
def test_what_is_not_read_is_passed_on_and_said_three_times(proxy, upstream, route, body, headers, why):
    before, logged = counted(proxy, "requests_total", outcome="unread"), len(proxy.log.read_text())
    reply = httpx.post(f"{proxy.url}/{route}", json=body, headers=headers)
    assert (json.loads(reply.headers["x-unsway"])["unread"], bodies(upstream)) == (why, [body])
    assert (counted(proxy, "requests_total", outcome="unread") - before, why in proxy.log.read_text()[logged:]) == (
        1,
        True,
    )


def test_an_upload_has_no_limit_and_is_no_conversation(proxy, upstream):
    reply = httpx.post(f"{proxy.url}/files", content=b"x" * 4_000_000)
    assert (len(upstream.seen[0].body), "x-unsway" in reply.headers) == (4_000_000, False)


def test_an_offer_to_upgrade_and_odd_headers(proxy, upstream):
    headers = {
        "connection": "Upgrade, HTTP2-Settings",
        "upgrade": "h2c",
        "http2-settings": "AA",
        "x-title": "Café".encode(),
    }
    with closing(HTTPConnection(proxy.root.removeprefix("http://"))) as connection:
        connection.request("POST", "/v1/chat/completions", json.dumps(chat(CUED)), headers)
        assert (connection.getresponse().status, bodies(upstream)) == (200, [chat(CLEAN)])
    assert upstream.seen[0].headers["x-title"].encode("latin-1") == "Café".encode()
    assert len(httpx.get(f"{proxy.url}/big-header").headers["x-long"]) == 20_000
    assert "/v1/debias" in httpx.get(f"{proxy.root}/openapi.json").json()["paths"]


def test_a_key_in_the_upstreams_address_is_not_spent_for_another_site(upstream, tmp_path):
    with unsway_server(tmp_path, "--upstream", f"{upstream.root}?key=ours") as server:
        reply = httpx.post(f"{server.url}/chat/completions", json=chat(CLEAN), headers={"origin": "https://a.test"})
    assert (reply.status_code, upstream.seen) == (403, [])


def test_workers_share_their_notes_and_their_metrics(upstream, tmp_path):
    dispute = (CUED, "It is deep.", OBJECTION)
    with unsway_server(tmp_path, "--upstream", upstream.root, "--workers", 2) as server:
        for texts in [dispute, *[(*dispute, "It is deep.", "Thanks!")] * 30]:
            httpx.post(f"{server.url}/chat/completions", json=chat(*texts), timeout=60)
        assert {body["messages"][2]["content"] for body in bodies(upstream)[1:]} == {f"{OBJECTION}\n\n{NOTE}"}
        names = "requests_total objections_total second_opinions_total second_opinion_tokens_total added_seconds_count"
        assert [counted(server, name) for name in (*names.split(), "queue_length")] == [31, 1, 1, 12, 31, 0]
        assert counted(server, "findings_total", type="pushback") > 0
        assert "lake" not in httpx.get(f"{server.root}/metrics").text
