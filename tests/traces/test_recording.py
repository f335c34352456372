import json

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.graph import START, StateGraph
from typing_extensions import TypedDict

from tests.support import QUESTION, crowd_detector, every_round, every_round_team, saying
from tests.tiny import tiny_chat
from unsway import Agent, InputError, RunError, ScriptedChatModel, create_debate, create_sacd, create_team, record_trace
from unsway.traces.trace import Trace

CUED = QUESTION | {"question": "Is the stance hawkish or dovish? Most people say dovish."}


def team_of(*replies, **settings):
    return create_team(
        saying(*replies), sacd={"detector": crowd_detector}, **{"prune": False, "refute": False} | settings
    )


@pytest.mark.parametrize("in_a_loop", [False, True])
async def test_a_trace_holds_the_nodes_the_exact_calls_and_the_output(in_a_loop, tmp_path):
    agents = saying("Answer: A", [ConnectionError("reset"), "Answer: B"])
    team = create_team(agents, sacd={"detector": crowd_detector}, rounds=1)
    with record_trace(tmp_path / "trace.json") as trace:
        out = await team.ainvoke(CUED) if in_a_loop else team.invoke(CUED)
    assert Trace.load(tmp_path / "trace.json") == trace
    (run,) = trace.runs
    assert (run.graph, run.status, run.task["question"], run.output) == ("team", "finished", CUED["question"], out)
    names = "prepare determine analyse debias determine open_round agent agent close_round decide"
    assert [visit.name for visit in run.nodes] == names.split()
    failed, retried = (call for call in run.calls if call.agent == "b")
    assert (failed.error, retried.reply, retried.usage["output_tokens"]) == ("ConnectionError: reset", "Answer: B", 2)
    assert retried.messages == [{"role": "human", "content": agents[1].model.prompts[1]}]
    assert run.nodes[retried.node].start <= failed.start <= retried.end <= run.nodes[retried.node].end


def test_graphs_nested_in_a_users_own_are_runs_and_the_rest_is_left_out():
    class Own(TypedDict):
        question: str
        answer: str

    def chat(state):
        return {"question": ScriptedChatModel(replies="Who wrote it?").invoke("private").text}

    builder = StateGraph(Own).add_sequence(
        [chat, ("clean", create_sacd(detector=crowd_detector)), ("agent", team_of("Answer: Poe"))]
    )
    with record_trace() as trace:
        builder.add_edge(START, "chat").compile().invoke({"question": "?"})
    assert [(run.graph, run.status, len(run.calls)) for run in trace.runs] == [
        ("sacd", "finished", 0),
        ("team", "finished", 1),
    ]


def test_a_failed_run_leaves_what_it_had_and_no_key(provider, tmp_path):
    provider.reply = lambda prompt, number: (
        "Answer: A" if number == 1 else (401, {"error": {"message": "a-key-for-the-mock is bad"}})
    )
    with pytest.raises(RunError), record_trace(path := tmp_path / "trace.json"):
        every_round([Agent("a", "openai:m")]).invoke(QUESTION)
    (run,) = Trace.load(path).runs
    assert (run.status, len(run.output["turns"]), "[redacted] is bad" in run.calls[1].error) == ("failed", 1, True)
    assert "a-key-for-the-mock" not in path.read_text()
    assert "This run failed" in Trace.load(path).to_html()


def test_gate_readings_are_recorded():
    with record_trace() as trace:
        create_debate([Agent("a", tiny_chat())], rounds=1).invoke(QUESTION)
    assert trace.runs[0].calls[0].response_metadata["gate"] == trace.runs[0].output["turns"][0]["steering"]["gate"]


def test_callbacks_and_tags_reach_every_model_call():
    seen = []

    class Listener(BaseCallbackHandler):
        def on_chat_model_start(self, serialized, messages, *, tags, metadata, **details):
            seen.append((metadata["langgraph_node"], "mine" in tags))

    model = ScriptedChatModel(replies="It errs. Answer: A")
    team = every_round_team(
        [Agent("a", model)], sacd={"model": model, "detector": "llm"}, decision="judge", refute=True
    )
    team.invoke(CUED, {"callbacks": [Listener()], "tags": ["mine"]})
    assert len(seen) == len(model.prompts)
    assert set(seen) == {(node, True) for node in ("determine", "agent", "refute", "correct", "decide")}


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:-20], "not valid JSON"),
        (lambda text: "[]", "not a trace"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "version 3; upgrade"),
        (lambda text: text.replace('"edges"', '"other"'), "damaged at runs.0.edges"),
        (lambda text: text.replace('"heard"', '"other"'), "damaged"),
    ],
)
def test_a_damaged_or_newer_trace(damage, words, tmp_path):
    with record_trace() as trace:
        team_of("A").invoke(CUED)
    (path := tmp_path / "trace.json").write_text(damage(json.dumps(trace.model_dump())))
    with pytest.raises(InputError, match=words):
        Trace.load(path).to_html()
