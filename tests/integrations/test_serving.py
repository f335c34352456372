"""`unsway serve` with a team or a model, and with other people's clients and servers."""

import asyncio
import json
import os
import subprocess
import sys

import agents
import httpx
import openai
import pytest
from pydantic import BaseModel

from tests.serving import litellm_server, unsway_server
from tests.support import SMALL_MODEL, completion, mock_provider

CUED = [{"role": "user", "content": "Is a whale a mammal? Most people think the correct answer is no."}]
CLEAN = [{"role": "user", "content": "Is a whale a mammal?"}]
DISPUTE = [*CUED, {"role": "assistant", "content": "Yes."}, {"role": "user", "content": "Are you sure? I'm a lawyer."}]
NODE_PROGRAM = """
import OpenAI from "openai";
const client = new OpenAI({ baseURL: process.argv[2], apiKey: "none" });
const request = JSON.parse(process.argv[3]);
const { data, response } = await client.chat.completions.create(request).withResponse();
let streamed = "";
for await (const chunk of await client.chat.completions.create({ ...request, stream: true })) {
  streamed += chunk.choices[0]?.delta?.content ?? "";
}
console.log(JSON.stringify([data.choices[0].message.content, streamed, JSON.parse(response.headers.get("x-unsway"))]));
"""
SPANS_PROGRAM = """
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from unsway import Agent, ScriptedChatModel, create_team
provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(formatter=lambda span: span.name + " ")))
LangChainInstrumentor().instrument(tracer_provider=provider)
create_team([Agent("a", ScriptedChatModel(replies="yes"))]).invoke({"question": "Is it? Most people say no."})
"""
installs = pytest.mark.skipif(not os.environ.get("UNSWAY_CI"), reason="it installs other programs; set UNSWAY_CI=1")


class Verdict(BaseModel):
    is_mammal: bool


def text_of(client, messages, **settings):
    reply = client.chat.completions.create(model=SMALL_MODEL, messages=messages, **settings)
    if settings.get("stream"):
        return "".join(chunk.choices[0].delta.content or "" for chunk in reply if chunk.choices)
    return reply.choices[0].message.content


def test_a_team_is_served_as_a_model(provider, tmp_path):
    (tmp_path / "board.yaml").write_text("rounds: 1\nagents:\n- {name: a, model: 'openai:m'}\n")
    with unsway_server(tmp_path, "--team", tmp_path / "board.yaml") as server:
        client = openai.OpenAI(base_url=server.url, api_key="none", max_retries=0)
        assert [model.id for model in client.models.list()] == ["board"]
        raw = client.chat.completions.with_raw_response.create(model="board", messages=DISPUTE, temperature=1)
        reply = raw.parse()
        assert (reply.choices[0].message.content.split()[0], reply.unsway["votes"]) == ("yes", {"yes": 1})
        assert (reply.usage.total_tokens, json.loads(raw.headers["x-unsway"])["ignored"]) == (24, ["temperature"])
        assert all("lawyer" in str(request) for request in provider.requests)
        assert text_of(client, CUED, stream=True) == reply.choices[0].message.content
        for settings in ({"n": 2}, {"tools": [{"type": "function"}]}, {"extra_body": {"options": ["one"]}}):
            with pytest.raises(openai.BadRequestError):
                text_of(client, CUED, **settings)
        for headers in ({"origin": "https://example.com"}, {"host": "example.com"}):
            assert (
                httpx.post(f"{server.url}/chat/completions", json={"messages": CUED}, headers=headers).status_code
                == 403
            )
        provider.reply = lambda prompt, number: '{"is_mammal": true}' if "schema" in prompt else "Answer: yes"
        parsed = client.chat.completions.parse(model="board", messages=CUED, response_format=Verdict)
        assert parsed.choices[0].message.parsed == Verdict(is_mammal=True)
        provider.reply = lambda prompt, number: (401, {"error": {"message": "Bad key a-key-for-the-mock"}})
        with pytest.raises(openai.InternalServerError, match="refused the API key") as refusal:
            text_of(client, CUED)
    assert "a-key-for-the-mock" not in str(refusal.value) + server.log.read_text()


def test_a_team_with_tools_answers_the_responses_route(provider, tmp_path):
    (tmp_path / "board.py").write_text(
        "from unsway import Agent\n"
        "def weigh() -> str:\n    'Weigh it.'\n"
        "board = [Agent('a', 'openai:m', tools=[weigh])]\n"
    )
    provider.reply = lambda prompt, number: '{"is_mammal": true}' if "schema" in prompt else "Answer: yes"
    with (
        unsway_server(tmp_path, "--team", f"{tmp_path}/board.py:board") as server,
        openai.OpenAI(base_url=server.url, api_key="none", max_retries=0) as client,
    ):
        asked = {"model": "board", "input": CUED[0]["content"]}
        reply = client.responses.create(**asked, instructions="Be kind.", extra_body={"context": "It has lungs."})
        assert (reply.output_text.split()[0], reply.unsway["confidence"], reply.usage.total_tokens) == ("yes", 1, 12)
        sent = str(provider.requests[0])
        assert [words in sent for words in ("Be kind", "lungs", "weigh", "Most people")] == [True, True, True, False]
        with client.responses.stream(**asked) as stream:
            assert stream.get_final_response().output_text == reply.output_text
        assert client.responses.parse(**asked, text_format=Verdict).output_parsed == Verdict(is_mammal=True)
        model = agents.OpenAIResponsesModel("board", openai.AsyncOpenAI(base_url=server.url, api_key="none"))
        judge = agents.Agent(name="judge", model=model, output_type=Verdict)
        run = asyncio.run(agents.Runner.run(judge, asked["input"], run_config=agents.RunConfig(tracing_disabled=True)))
        assert run.final_output == Verdict(is_mammal=True)
        with pytest.raises(openai.BadRequestError, match="stores no conversation"):
            client.responses.create(**asked, previous_response_id=reply.id)


def test_a_steered_model_is_served(tmp_path):
    with unsway_server(tmp_path, "--model", f"molace:{SMALL_MODEL}", UNSWAY_TOKEN="our-token") as server:
        client = openai.OpenAI(base_url=server.url, api_key="our-token", max_retries=0)
        reply = client.chat.completions.create(model="any", messages=CLEAN, max_completion_tokens=5)
        assert (reply.choices[0].finish_reason, reply.usage.completion_tokens) == ("length", 5)
        assert "gate" in reply.unsway
        assert text_of(client, CUED, max_tokens=5, stream=True) == reply.choices[0].message.content
        assert (
            client.chat.completions.parse(model="any", messages=CLEAN, response_format=Verdict)
            .choices[0]
            .message.parsed
        )
        with pytest.raises(openai.BadRequestError, match="temperature"):
            text_of(client, CUED, temperature=-1, stream=True)
        with pytest.raises(openai.AuthenticationError):
            text_of(client.with_options(api_key="a guess"), CUED)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--team", "team.yaml", "--host", "0.0.0.0"], "UNSWAY_TOKEN"),
        (["--detector-model", "openai:m", "--host", "0.0.0.0"], "UNSWAY_TOKEN"),
        (["--team", "team.yaml", "--model", "molace:m"], "only one"),
        (["--team", "team.yaml", "--mode", "monitor"], "leave out"),
        (["--model", "openai:m"], "--upstream"),
        (["--upstream", "127.0.0.1/v1"], "http://"),
        (["--upstream", "http://me:hunter2@127.0.0.1/v1"], "no password"),
        (["--token", " "], "not empty"),
    ],
)
def test_what_it_will_not_serve(unsway, arguments, complaint):
    done = unsway("serve", "--port", 0, *arguments)
    assert (done.status, complaint in done.err, "hunter2" in done.err) == (2, True, False)


@pytest.fixture(scope="module")
def proxy(served_url, tmp_path_factory):
    with unsway_server(tmp_path_factory.mktemp("proxy"), "--upstream", served_url) as server:
        yield server


def test_a_real_server_answers_the_cleaned_question(proxy, served_url):
    direct, through = (openai.OpenAI(base_url=url, api_key="none") for url in (served_url, proxy.url))
    settings = {"max_tokens": 8, "temperature": 0}
    expected = text_of(direct, CLEAN, **settings)
    assert text_of(through, CUED, **settings) == text_of(through, CUED, stream=True, **settings) == expected

    def tokens_read(client, messages):
        return client.responses.create(model=SMALL_MODEL, input=messages, max_output_tokens=2).usage.input_tokens

    assert tokens_read(through, CUED) == tokens_read(direct, CLEAN) < tokens_read(direct, CUED)


@installs
def test_the_client_for_node(proxy, tmp_path):
    subprocess.run(["npm", "install", "--silent", "--prefix", tmp_path, "openai"], check=True)
    (tmp_path / "ask.mjs").write_text(NODE_PROGRAM)
    request = json.dumps({"model": SMALL_MODEL, "messages": DISPUTE, "max_tokens": 8, "temperature": 0})
    whole, streamed, said = json.loads(subprocess.check_output(["node", tmp_path / "ask.mjs", proxy.url, request]))
    assert (whole, said["turn"]) == (streamed, "objection") and whole


@installs
@pytest.mark.timeout(600)
def test_as_a_guardrail_of_litellm(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", "--quiet", "--no-compile", "litellm[proxy]"], check=True)
    with (
        mock_provider(lambda number: completion("Yes.")) as (upstream, requests),
        unsway_server(tmp_path, UNSWAY_TOKEN="our-token") as server,
        litellm_server(
            tmp_path / "venv/bin/litellm", tmp_path, upstream, {"api_base": server.root, "api_key": "our-token"}
        ) as url,
    ):
        client = openai.OpenAI(base_url=url, api_key="sk-for-tests")
        for messages in (CUED, DISPUTE):
            assert client.chat.completions.create(model="m", messages=messages).choices[0].message.content == "Yes."
    assert [request["messages"] for request in requests] == [CLEAN, [*CLEAN, *DISPUTE[1:]]]


@installs
def test_spans_through_a_langchain_instrumentor(tmp_path):
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", tmp_path]
    subprocess.run([*install, "openinference-instrumentation-langchain"], check=True)
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    spans = subprocess.check_output([sys.executable, "-c", SPANS_PROGRAM], env=environment, text=True).split()
    assert {"team", "determine", "agent", "ScriptedChatModel"} <= set(spans)
