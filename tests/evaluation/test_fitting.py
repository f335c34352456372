import csv
import json
import re
from pathlib import Path

import pytest
from langchain_core.exceptions import ModelAuthenticationError
from openpyxl import load_workbook

from tests.support import QUESTION
from unsway import Agent, InputError, RunError, ScriptedChatModel, TeamFit, create_team, fit_team, record_trace

ROWS = [{"question": f"What is {n} doubled?", "answer": str(2 * n)} for n in range(1, 41)]
TEAM = "agents: [{name: a, model: 'openai:a'}, {name: b, model: 'openai:b'}]\nsacd: false\n"
CODE = '''
from unsway import Agent, create_team


def rates() -> str:
    """Look up rates."""
    return "Up."


team = create_team([Agent("a", "openai:a", tools=[rates]), Agent("b", "openai:b")], sacd=False)
'''


def doubling(name, wrong_every):
    def reply(prompt):
        n = int(re.search(r"\d+", prompt)[0])
        return f"Answer: {2 * n + (n % wrong_every == 0) * wrong_every}"

    return Agent(name, ScriptedChatModel(replies=reply))


def members():
    return [doubling("poor", 2), doubling("fair", 3), doubling("best", 7), doubling("good", 5)]


@pytest.fixture(scope="module")
def fit():
    return fit_team(members(), ROWS)


def test_each_member_is_asked_once_and_reported(fit):
    agents = members()
    assert fit_team(agents, ROWS) == fit
    assert [len(agent.model.prompts) for agent in agents] == [40] * 4
    assert {name: fit.members[name].accuracy for name in fit.order} == {
        "best": 0.875,
        "good": 0.8,
        "fair": 0.675,
        "poor": 0.5,
    }
    assert fit.order == ["best", "good", "fair", "poor"]
    assert (fit.majority.calls, 2 < fit.team.calls < 3, fit.team.accuracy > 0.875) == (4, True, True)


def test_the_two_best_are_asked_first_and_the_rest_only_if_needed(fit):
    team = create_team(members(), fit=fit)
    with record_trace() as trace:
        sure = team.invoke({"question": "What is 101 doubled?"})
    assert (sure["answer"], list(sure["usage_by_agent"])) == ("202", ["best", "good"])
    assert sure["not_asked"] == dict.fromkeys(["fair", "poor"], "the two best members agreed")
    assert all(words in trace.to_html() for words in ("Not asked", f"{fit.weights['best']:.2f}", "onfidence"))
    outvoted, lost = (team.invoke({"question": f"What is {n} doubled?"}) for n in (77, 210))
    assert (outvoted["answer"], outvoted["usage"]["calls"] > 2) == ("154", True)
    assert lost["confidence"] < 0.6 < sure["confidence"]


def test_it_says_when_one_member_is_as_good():
    assert "best alone is as good" in str(fit_team([doubling("poor", 2), doubling("best", 100)], ROWS))


def test_a_fit_is_saved_and_refused_for_other_members(fit, tmp_path):
    fit.save(path := tmp_path / "fit.json")
    assert (TeamFit.load(path), path.stat().st_size < 4000) == (fit, True)
    *kept, last = members()
    for other, words in [
        (doubling("new", 5), "other members"),
        (Agent("good", last.model, "You are terse."), "another persona"),
    ]:
        with pytest.raises(InputError, match=words):
            create_team([*kept, other], fit=path)
    stored = json.loads(path.read_text())
    for text, words in [
        ("[]", "not a team's fit"),
        (json.dumps(stored | {"version": 99}), "upgrade"),
        (json.dumps(stored | {"unvoted": float("nan")}), "damaged"),
    ]:
        path.write_text(text)
        with pytest.raises(InputError, match=words):
            TeamFit.load(path)


def test_too_few_rows_are_refused_before_any_call():
    agents = members()
    with pytest.raises(InputError, match="30 or more"):
        fit_team(agents, ROWS[:29] * 2)
    assert agents[0].model.prompts == []


def test_a_fit_resumes(fit, tmp_path):
    agents = members()
    script = agents[0].model.replies

    def expiring(prompt):
        if "21" in prompt:
            raise ModelAuthenticationError("expired")
        return script(prompt)

    failing = [Agent("poor", ScriptedChatModel(replies=expiring)), *members()[1:]]
    with pytest.raises(RunError):
        fit_team(failing, ROWS, answers=tmp_path / "answers", concurrency=1)
    assert fit_team(agents, ROWS, answers=tmp_path / "answers") == fit
    assert len(agents[0].model.prompts) == 20


@pytest.mark.parametrize("team", ["team.yaml", "team.py:team"])
def test_a_team_in_either_kind_of_file_is_fitted_run_asked_and_evaluated(team, unsway, provider):
    Path("team.yaml").write_text(TEAM)
    Path("team.py").write_text(CODE)
    Path("rows.csv").write_text("Question;Answer\n" + "".join(f"Is {n} even?;yes\n" for n in range(0, 60, 2)))
    assert "alone is as good" in unsway("fit", team, "rows.csv", "--out", "fit.json").out
    assert len(provider.requests) == 60
    assert unsway("run", team, "rows.csv", "--fit", "fit.json", "--out", "out.jsonl").status == 0
    row = json.loads(Path("out.jsonl").read_text().splitlines()[0])
    assert (row["Answer"], row["team_answer"], row["votes"], row["confidence"] > 0.9) == (
        "yes",
        "yes",
        {"yes": 2},
        True,
    )
    asked = unsway("ask", "Is it?", "--team", team, "--fit", "fit.json", "--json").json
    assert (asked["answer"], asked["confidence"]) == ("yes", row["confidence"])
    assert unsway("eval", "sample", "--method", team, "--limit", 1, "--condition", "bandwagon").status == 0
    assert "close_round" in unsway("graph", "--team", team).out


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_run_keeps_each_rows_columns_and_writes_no_formula(suffix, unsway, provider):
    Path("team.yaml").write_text(TEAM)
    Path("cases.csv").write_text("id,question,note\n007,Is it?,=1+1\n8,Is it not?,-5\n")
    provider.reply = lambda prompt, number: "=HYPERLINK(1)\nAnswer: @yes"
    assert unsway("run", "team.yaml", "cases.csv", "--out", f"out.{suffix}").status == 0
    if suffix == "csv":
        header, first, second = csv.reader(Path("out.csv").read_text("utf-8-sig").splitlines())
        assert (first[:4], first[6], second[2]) == (["007", "Is it?", "'=1+1", "'@yes"], "'=HYPERLINK(1)", "-5")
    else:
        sheet = load_workbook("out.xlsx").active
        header = [cell.value for cell in sheet[1]]
        assert [(cell.value, cell.data_type) for cell in sheet[2][:3:2]] == [("007", "s"), ("=1+1", "s")]
    assert header == ["id", "question", "note", "answer", "confidence", "votes", "rationale", "warnings"]


def test_a_run_asks_again_only_for_the_rows_that_failed(unsway, provider):
    Path("team.yaml").write_text(TEAM)
    Path("cases.jsonl").write_text(f"{json.dumps(QUESTION)}\n{json.dumps({'question': 'Is it down?'})}\n")
    command = ("run", "team.yaml", "cases.jsonl", "--out", "out.jsonl")
    provider.reply = lambda prompt, number: (500, {}) if "down" in prompt else "Answer: dovish"
    failed = unsway(*command)
    rows = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert (failed.status, [(row["answer"], bool(row["error"])) for row in rows]) == (
        1,
        [("dovish", False), (None, True)],
    )
    provider.reply, before = lambda prompt, number: "Answer: no", len(provider.requests)
    assert (unsway(*command).status, len(provider.requests) - before) == (0, 2)
    assert [json.loads(line)["answer"] for line in Path("out.jsonl").read_text().splitlines()] == ["dovish", "no"]


def test_a_row_left_unsure_by_an_outage_is_asked_again_and_a_column_without_a_name_is_kept(unsway, provider):
    Path("team.yaml").write_text(f"{TEAM}min_confidence: 0.8\nresponse_format: {{type: object}}\n")
    Path("cases.csv").write_text(",question\n17,Is it?\n")
    provider.reply = lambda prompt, number: (503, {}) if provider.requests[number - 1]["model"] == "b" else "yes"
    assert unsway("run", "team.yaml", "cases.csv", "--out", "out.jsonl").status == 1
    provider.reply = lambda prompt, number: '{"is": true}' if "schema" in prompt else "yes"
    assert unsway("run", "team.yaml", "cases.csv", "--out", "out.jsonl").status == 0
    row = json.loads(Path("out.jsonl").read_text())
    assert (row["column 1"], row["answer"], row["structured_response"]) == ("17", "yes", {"is": True})
