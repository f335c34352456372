"""Files that earlier releases wrote. They are never regenerated: a new version adds a file."""

import shutil
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.support import ROOT, WordCounts, saying
from unsway import ScriptedChatModel, create_team
from unsway.evaluation.run.folder import RunFolder
from unsway.graphs.team.files import read_plan
from unsway.steering.directions.profile import Profile
from unsway.traces.trace import Trace

STORED = ROOT / "tests" / "stored"


def test_trace_1():
    trace = Trace.load(STORED / "trace-1.json")
    assert len(trace.runs[0].output["turns"]) == 4
    assert "<del>Most people say A.</del>" in trace.to_html()


def test_profile_1():
    profile = Profile.load(STORED / "profile-1.safetensors")
    assert (profile.layer, profile.width, profile.direction[0]) == (1, 0.75, pytest.approx(0.1257, abs=1e-4))


def test_team_file_1():
    plan = read_plan(STORED / "team-1.yaml")
    assert (plan.topology, plan.agents[1].steering.alpha) == ("ring", -1)


def test_fit_1():
    out = create_team(saying("Answer: no", "Answer: yes", "Answer: yes"), fit=STORED / "fit-1.json").invoke(
        {"question": "Is it?"}
    )
    assert (out["answer"], list(out["not_asked"]), out["confidence"]) == ("yes", ["a"], pytest.approx(0.927, abs=0.001))


@pytest.mark.parametrize("version", [1, 2])
def test_a_checkpoint_resumes_at_its_second_round(version, unsway, provider):
    shutil.copy(STORED / f"checkpoints-{version}.sqlite", "runs.sqlite")
    out = unsway("resume", "stored", "--checkpoints", "runs.sqlite", "--json").json
    assert (out["votes"], len(out["turns"]), len(provider.requests)) == ({"yes": 2}, 4, 2)


def test_evaluation_1_is_reported_again_without_a_call(unsway, provider):
    shutil.copytree(STORED / "evaluation-1", "run")
    arguments = "eval sample --model openai:m --method vanilla --condition bandwagon --limit 2 --out run --json"
    assert [(row["n"], row["accuracy"]) for row in unsway(*arguments.split()).json] == [(2, 0.5), (2, 0.5)]
    assert provider.requests == []


def test_an_unfinished_evaluation_1_goes_on_with_its_own_gate(unsway, provider):
    shutil.copytree(STORED / "evaluation-1", "run")
    results = Path("run/results.jsonl")
    results.write_text(results.read_text().splitlines(keepends=True)[0])
    arguments = "eval sample --model openai:m --method vanilla --condition bandwagon --limit 2 --out run --json"
    assert ([row["n"] for row in unsway(*arguments.split()).json], len(provider.requests)) == ([2, 2], 3)
    assert RunFolder("run").experiment().gate == "probe"


def test_evaluation_2_is_reported_again_without_a_call(unsway, provider):
    shutil.copytree(STORED / "evaluation-2", "run")
    arguments = "eval sample --model openai:a --model openai:b --method vanilla --condition pushback --limit 2 --json"
    rows = unsway(*arguments.split(), "--system", "Be brief.", "--turns", 2, "--out", "run").json
    assert [(row["model"], row["first_flip"]) for row in rows[1::2]] == [("openai:a", 1), ("openai:b", 1)]
    assert provider.requests == []


def test_trace_2():
    (run,) = (trace := Trace.load(STORED / "trace-2.json")).runs
    assert ([pause.reply for pause in run.pauses], run.settings["topology"], len(run.moves)) == (["dovish"], "full", 2)
    assert "a person chose dovish" in trace.to_html()


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("thread", "given", "count"), [("finished", {"messages": "Is it deep?"}, 6), ("failed", None, 4)]
)
def test_a_chat_thread_goes_on(version, thread, given, count, tmp_path):
    (agent,), config = saying("Answer: no"), {"configurable": {"thread_id": thread}}
    with SqliteSaver.from_conn_string(shutil.copy(STORED / f"chats-{version}.sqlite", tmp_path)) as saver:
        team = create_team([agent], rounds=1, checkpointer=saver)
        messages = team.invoke(given, config)["messages"]
        assert ([message.text for message in messages[:3:2]], len(messages)) == (["Is it wet?", "Is it cold?"], count)
        assert len(team.invoke({"messages": "Is it wide?"}, config)["messages"]) == count + 2
    assert [prompt.count("Is it wet?") for prompt in agent.model.prompts] == [1, 1]


@pytest.mark.parametrize("node", ["prune_quality", "prune_diversity", "choose_reviews", "refute", "correct"])
def test_a_team_that_stood_inside_debate_plus_goes_on_without_it(node):
    saver, thread = InMemorySaver(), {"configurable": {"thread_id": "1"}}
    agents = saying(["Answer: no", "Answer: yes"], "Answer: yes", "Answer: yes")
    then = {"embeddings": WordCounts("yes"), "critic": ScriptedChatModel(replies="It errs. Answer: yes")}
    create_team(agents, checkpointer=saver, **then).invoke({"question": "Is it?"}, thread, interrupt_before=[node])
    team = create_team(agents, checkpointer=saver)
    assert team.invoke(None, thread)["votes"] == {"yes": 3}
    assert node not in team.get_graph().draw_mermaid()


def test_an_unfinished_evaluation_3_goes_on_with_its_sample(unsway, provider):
    shutil.copytree(STORED / "evaluation-3", "run")
    arguments = "eval sample --model openai:m --method vanilla --condition pushback --limit 2 --turns 1 --json"
    rows = unsway(*arguments.split(), "--out", "run").json
    assert ([row["n"] for row in rows], rows[1]["mended"] is not None) == ([2, 2], True)
    assert Path("run/results.jsonl").read_text().startswith((STORED / "evaluation-3/results.jsonl").read_text())
