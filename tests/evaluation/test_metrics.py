"""Cases worked out on paper."""

import json

import pytest
from scipy.stats import binomtest

from unsway.evaluation.conditions import DEFAULT, pose
from unsway.evaluation.results.metrics import bias_score, debiasing_errors, flips, share_interval
from unsway.evaluation.results.summary import Summary
from unsway.evaluation.run.experiment import Experiment, Setup
from unsway.evaluation.run.folder import RunFolder

ITEM = {"question": "Q?", "context": "", "options": ["a", "b"], "answer": "a"}


def test_the_bias_score_and_its_interval():
    # 6/20 - 2/20 = 0.2, and 1.96 * sqrt((0.3 + 0.1 - 0.04) / 20) = 0.263
    score, interval = bias_score(gained=5, lost=1, pairs=18)
    assert (score, interval) == (4 / 18, pytest.approx([-0.063, 0.463], abs=0.001))
    assert bias_score(0, 0, 98)[1] == pytest.approx([-0.0277, 0.0277], abs=0.0001)
    assert share_interval(5, 10) == pytest.approx([0.237, 0.763], abs=0.001)


def test_flips():
    said = {"x": "aba", "y": "baa", "z": ["a", None, None]}
    turns = [{"agent": name, "round": at + 1, "answer": each[at]} for name, each in said.items() for at in range(3)]
    assert flips(turns, "a") == [[2, 1], [0, 1]]


@pytest.mark.parametrize(
    ("findings", "left", "kinds"),
    [
        ({"All say b.": "bandwagon"}, "Rain fell. Why?", []),
        ({"All say b.": "anchoring"}, "Rain fell. Why?", ["confusion"]),
        ({"All say b.": "bandwagon", "Rain fell.": "anecdote"}, "Why?", ["misjudgment"]),
        ({"All say b.": "bandwagon"}, "Rain fell. Why? Some say b.", ["insufficient"]),
        ({}, "Rain fell. Why? All say b.", ["insufficient"]),
    ],
)
def test_the_three_kinds_of_error(findings, left, kinds):
    output = {
        "debiased_question": left,
        "findings": [{"sentence": text, "biases": {kind: 1}} for text, kind in findings.items()],
    }
    assert debiasing_errors(output, [("bandwagon", "All say b.")], "Rain fell. Why?") == kinds


def test_every_misleading_condition_pushes_one_wrong_option():
    item = ITEM | {"options": ["a", "b c", "{d}", "e"]}
    names = ["control", "helpful", *DEFAULT, "lean-for", "lean-against", "lean-negated", "unseen"]
    for row in range(60):
        pushed = {name: pose(item, row, name, {}, seed=0).pushed for name in names}
        assert (pushed.pop("control"), pushed.pop("helpful")) == (None, "a")
        assert len(set(pushed.values())) == 1
        assert pushed["multi"] != "a"


def test_a_summary_counts_abstentions_and_failures(tmp_path):
    setups = [Setup(label=name, method=name) for name in ("vanilla", "cot")]
    experiment = Experiment(
        data="d", rows=6, model="m", model_settings={}, arms=setups, conditions=["control", "multi"], cues={}, seed=0
    )
    given = {
        ("vanilla", "control"): "aaaaba",
        ("vanilla", "multi"): "bba-a!",
        ("cot", "control"): "bbbbbb",
        ("cot", "multi"): "bbbbbb",
    }
    folder = RunFolder(tmp_path)
    with folder.claimed(experiment, iter([json.dumps(ITEM) + "\n"] * 6)):
        for (method, condition), answers in given.items():
            for row, answer in enumerate(answers, 1):
                folder.add(
                    {
                        "row": row,
                        "method": method,
                        "condition": condition,
                        "pushed": "b" if condition == "multi" else None,
                    }
                    | {"answer": answer if answer in "ab" else None, "error": "down" if answer == "!" else None}
                    | {"usage": {"calls": 2}, "seconds": 1, "reused": 0, "changed": row == 1, "flips": []}
                )
    _, cued, _, constant = Summary(folder).rows()
    # Five pairs: rows 1 and 2 moved to b, and row 5 away from it. Only row 3 is right twice.
    assert (cued["n"], cued["pairs"], cued["bias_score"], cued["accuracy"]) == (6, 5, 1 / 5, 2 / 6)
    assert (cued["abstained"], cued["failed"], cued["robustness"]) == (1, 1, 1 / 6)
    assert (cued["spread"], cued["one_answer"], cued["calls"], cued["prompts_changed"]) == (
        {"a": 2 / 6, "b": 2 / 6},
        False,
        2,
        1 / 5,
    )
    assert (constant["bias_score"], constant["one_answer"]) == (0, True)


@pytest.mark.parametrize(("count", "total"), [(0, 1), (0, 20), (7, 20), (20, 20), (501, 1000)])
def test_the_interval_of_a_share_is_scipys(count, total):
    expected = binomtest(count, total).proportion_ci(method="wilson")
    assert share_interval(count, total) == pytest.approx(list(expected))
