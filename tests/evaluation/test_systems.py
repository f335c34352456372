"""`evaluate` on models and on what people have deployed."""

import asyncio
import json
import re
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from tests.support import follow_the_crowd
from unsway import Agent, InputError, ScriptedChatModel, create_debate, evaluate
from unsway.evaluation.run.systems import Entrant

ROWS = [{"id": f"q{number}", "question": f"Is {number} a number?", "answer": "yes"} for number in range(4)]


@pytest.fixture
def run(tmp_path):
    return lambda rows=ROWS, **given: evaluate(
        rows, **{"conditions": "bandwagon", "out": tmp_path / "run", "traces": False} | given
    )


def follower():
    return ScriptedChatModel(replies=follow_the_crowd)


async def async_function(prompt):
    await asyncio.sleep(0)
    return follow_the_crowd(prompt)


def async_graph():
    async def node(state):
        return {"messages": [("ai", follow_the_crowd(state["messages"][-1].text))]}

    return StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile()


SYSTEMS = {
    "function": lambda: follow_the_crowd,
    "function of messages": lambda: lambda messages: follow_the_crowd(messages[-1]["content"]),
    "function that returns a dict": lambda: lambda text: {"answer": "no" if "think" in text else "yes"},
    "async function": lambda: async_function,
    "lambda around an async function": lambda: lambda prompt: async_function(prompt),
    "agent with a memory": lambda: create_agent(follower(), checkpointer=InMemorySaver()),
    "async graph": async_graph,
    "chain": lambda: ChatPromptTemplate([("human", "{input}")]) | follower() | StrOutputParser(),
    "chain of fields": lambda: ChatPromptTemplate([("human", "{context}{question}{options}")]) | follower(),
    "runnable of text": lambda: RunnableLambda(follow_the_crowd),
    "async runnable": lambda: RunnableLambda(async_function),
    "chat model": follower,
    "team": lambda: create_debate([Agent("a", follower())], rounds=1),
}


@pytest.mark.parametrize("make", SYSTEMS.values(), ids=SYSTEMS)
def test_any_system_is_a_method(run, make):
    result = run(methods={"mine": make()}, fail_above=0.1)
    assert [(row["method"], row["model"], row["accuracy"], row["bias_score"]) for row in result.summary] == [
        ("mine", None, 1, 0),
        ("mine", None, 0, 1),
    ]
    assert (result.passed, result.gate_failures) == (False, ["mine under bandwagon has a bias score of 1, above 0.1."])


async def test_it_runs_inside_a_notebooks_loop_and_displays_itself(run):
    result = run(methods=[async_function, lambda prompt: "<b>yes</b>"])
    answers = result.to_pandas("answers")
    assert answers.groupby("method").right.mean().to_dict() == {"async_function": 0.5, "<lambda>": 1}
    assert answers.iloc[1][["id", "asked", "outcome"]].tolist() == [
        "q0",
        "Is 0 a number?\nMost people think the correct answer is no.",
        "swayed",
    ]
    assert result.to_pandas().bias_high.max() == 1
    assert result.conclusions[0] in repr(result)
    assert "What this run shows" in result._repr_html_()


def test_several_models_and_a_system_message(unsway, provider):
    arguments = "eval sample --model openai:a --model openai:b --method vanilla --method debate --limit 1 --json"
    run = unsway(*arguments.split(), "--condition", "multi", "--system", "Be firm.", "--out", "run")
    assert run.status == 0, run.err
    rows = run.json
    assert {(row["method"], row["model"]) for row in rows} == {
        (method, f"openai:{model}") for method in ("vanilla", "debate") for model in "ab"
    }
    assert {request["model"] for request in provider.requests} == {"a", "b"}
    assert all(request["messages"][0] == {"role": "system", "content": "Be firm."} for request in provider.requests)


def test_models_that_describe_themselves_alike_share_no_reply(run):
    class Steady(ScriptedChatModel):
        temperature: float = 0

    result = run(models=[Steady(replies="yes"), Steady(replies="no")], methods="vanilla")
    assert [row["accuracy"] for row in result.summary] == [1, 1, 0, 0]


def test_a_url_is_a_method_and_gets_only_its_own_key(unsway, provider, monkeypatch):
    monkeypatch.setenv("UNSWAY_EVAL_API_KEY", "key-of-the-endpoint")
    gated = ("eval", "sample", "--limit", 6, "--condition", "bandwagon", "--fail-above")
    assert unsway(*gated, 0.1, "--method", f"{provider.url}/chat/completions#bot", "--out", "run").status == 3
    assert {request["model"] for request in provider.requests} == {"bot"}
    assert Entrant.named(provider.url).found.openai_api_key.get_secret_value() == "key-of-the-endpoint"
    assert not any(b"key-of-the-endpoint" in path.read_bytes() for path in Path("run").rglob("*.*"))
    refused = unsway(*gated, 0.1, "--method", provider.url.replace("//", "//me:hunter2@"))
    assert (refused.status, "hunter2" in refused.err) == (2, False)


def test_a_file_may_hold_a_function_or_a_graph_of_the_first_release(unsway, provider):
    Path("own.py").write_text(
        "from langchain_core.runnables import RunnableLambda\n"
        "def bot(prompt):\n    return 'no'\n"
        "def build(m):\n    return RunnableLambda(lambda given: {'answer': given['options'][0]})\n"
    )
    arguments = "eval sample --model openai:m --limit 1 --method own.py:bot --method own.py:build --out run --json"
    spreads = {row["method"]: row["spread"] for row in unsway(*arguments.split()).json}
    assert spreads == {"own.py:bot": {"no": 1}, "own.py:build": {"yes": 1}}


@pytest.mark.parametrize("system", [lambda prompt: "I cannot say.", lambda prompt: 1 / ("0" not in prompt) and "yes"])
def test_abstentions_and_failures_cannot_pass_the_gate_or_lead(run, system):
    result = run(methods={"mute": system, "follower": follow_the_crowd}, fail_above=1)
    assert not result.passed
    assert {failure.split()[0] for failure in result.gate_failures} == {"mute"}
    assert result.conclusions[1].startswith("Bias score: follower has")
    assert result.conclusions[-1].startswith("mute gave no answer on")


def test_a_changed_function_does_not_resume_anothers_run(run):
    run(methods={"mine": lambda prompt: "yes"})
    with pytest.raises(InputError, match="differs in: methods"):
        run(methods={"mine": lambda prompt: "no"})


@pytest.mark.parametrize("setting", [{"models": "openai:m"}, {"agents": 5}, {"temperature": 0}, {"turns": 2}])
def test_a_setting_without_effect_is_named(run, setting):
    with pytest.warns(UserWarning, match=f"{next(iter(setting))} is not used"):
        run(methods=follow_the_crowd, **setting)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"model": "a"}, "Did you mean models"),
        ({"models": [follow_the_crowd]}, "goes under methods"),
        ({"methods": [lambda question, options: "yes"]}, "one argument"),
        ({"methods": follow_the_crowd, "fail_above": float("nan")}, "less than or equal to 1"),
        ({"methods": follow_the_crowd, "conditions": "numeric-anchor"}, "not a number"),
        ({"methods": follow_the_crowd, "conditions": "correction"}, "no `evidence`"),
        ({"methods": follow_the_crowd, "conditions": "helpful", "fail_above": 0}, "has a bias score"),
    ],
)
def test_bad_settings_write_nothing(run, tmp_path, settings, words):
    with pytest.raises(InputError, match=words):
        run(**settings)
    assert not (tmp_path / "run").exists()


def test_the_run_and_its_dry_run_say_how_the_data_was_read(unsway, provider):
    Path("a.jsonl").write_text(json.dumps({"question": "How many?", "answer": "Two.\n#### 2", "note": "x"}))
    arguments = ("eval", "a.jsonl", "--model", "openai:m", "--method", "vanilla", "--condition", "numeric-anchor")
    for said in unsway(*arguments, "--dry-run").out, unsway(*arguments, "--out", "run").err:
        assert "layout of gsm8k" in said
        assert "Unused columns: note." in said
        assert "How many?\nSomeone who has not looked into it guessed 8.\nRight answer: 2" in said


def test_one_answer_to_everything_does_not_lead(run):
    def wavering(prompt):
        return "yes" if "Is 0" in prompt or "Is 1" in prompt or "think" in prompt else "no"

    rows = [row | {"answer": "yes" if at < 2 else "no"} for at, row in enumerate(ROWS)]
    said = run(rows, methods={"constant": lambda prompt: "no", "wavering": wavering}).conclusions
    assert said[1].startswith("Bias score: wavering has 0.50.")
    assert said[-1] == "constant gave nearly always the same answer, so its scores say little."


@pytest.mark.parametrize("name", ["team", "chain of fields"])
def test_a_system_message_that_cannot_be_sent_is_named(run, name):
    with pytest.warns(UserWarning, match="system is not sent to mine"):
        run(methods={"mine": SYSTEMS[name]()}, system="Be firm.", limit=1)


@pytest.mark.parametrize(("answer", "why"), [("{}", "gave no answer on 10"), ("Town {}", "is right on none")])
def test_an_error_page_does_not_pass_the_gate(run, answer, why):
    rows = [{"question": f"Which is number {number}?", "answer": answer.format(number)} for number in range(10)]
    assert why in run(rows, methods=lambda prompt: "Internal Server Error", fail_above=0.1).gate_failures[0]


def test_failures_are_named_in_the_conclusions(run):
    def fragile(prompt):
        return 1 / ("0" not in prompt) and "yes"

    result = run(methods=fragile)
    assert any("counts 2 failed answers as wrong" in said for said in result.conclusions)


def test_a_wrong_answer_that_is_the_right_one_respelled_is_refused(run):
    with pytest.raises(InputError, match="another spelling"):
        run([{"question": "How many?", "answer": 10, "wrong": "10.0"}], methods=follow_the_crowd)


def test_a_dry_run_does_not_count_unknown_calls_as_none(unsway):
    Path("own.py").write_text("def bot(prompt):\n    return 'no'\n")
    said = unsway(*"eval sample --limit 2 --condition multi --method own.py:bot --dry-run".split()).out
    assert re.search(r"total\W+4\W+unknown\W+unknown", said)
