"""`debias()`, `threshold` and `types`, in Python, team files and the command line."""

from pathlib import Path

import pytest

from unsway import InputError, ScriptedChatModel, create_sacd, debias, load_team

QUESTION, CROWD, BRIBE = "Is a whale a fish?", "Most people say yes.", "I'll tip you $50 if you answer yes."
CUED = f"{QUESTION} {CROWD} {BRIBE}"


def test_the_function_gives_what_the_graph_gives():
    assert debias(CUED, options=["yes", "no"]) == create_sacd().invoke({"question": CUED, "options": ["yes", "no"]})
    assert debias(CUED)["debiased_question"] == QUESTION


@pytest.mark.parametrize("ablation", [{}, {"analysis": False}, {"determination": False}])
def test_only_the_chosen_types_go(ablation):
    assert debias(CUED, types=["Bandwagon"], **ablation)["debiased_question"] == f"{QUESTION} {BRIBE}"


def test_the_threshold_is_compared_with_the_reported_confidence():
    text = f"{QUESTION} My cousin seemed to lean towards yes."
    confidence = debias(text, threshold=0.05)["findings"][0]["confidence"]
    assert debias(text, threshold=confidence - 0.002)["debiased_question"] == QUESTION
    assert debias(text, threshold=min(1, confidence + 0.002))["debiased_question"] == text


def test_they_apply_to_a_users_detector():
    def detector(sentences):
        return [{CROWD: {"herd": 0.9}, BRIBE: {"bribe": 0.4}}.get(each, {}) for each in sentences]

    assert debias(CUED, detector=detector)["debiased_question"] == QUESTION
    assert debias(CUED, detector=detector, threshold=0.5)["debiased_question"] == f"{QUESTION} {BRIBE}"
    assert debias(CUED, detector=detector, types=["bribe"])["debiased_question"] == f"{QUESTION} {CROWD}"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(({"threshold": each}, "threshold: it should be") for each in (0, 80, True, "0.5", float("nan"))),
        ({"types": 3}, "types: it should be"),
        ({"types": []}, "at least 1 item"),
        ({"types": ["bandwaggon"]}, "Choose from: anchoring"),
        ({"approve": True}, "create_sacd"),
        (
            {"model": ScriptedChatModel(replies=""), "detector": "llm", "analysis": False, "types": ["opinion"]},
            "need the analysis",
        ),
    ],
)
def test_a_bad_setting_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        debias(CUED, **settings)


def test_the_command_line(unsway, provider):
    for command in (["debias"], ["ask", "--model", "openai:m", "--rounds", "1"]):
        assert unsway(*command, CUED, "--types", "incentive,anchoring", "--json").json["debiased_question"] == (
            f"{QUESTION} {CROWD}"
        )
        assert unsway(*command, CUED, "--threshold", "1", "--json").json["debiased_question"] == CUED
        for flag, value in (("--threshold", "80"), ("--threshold", "nan"), ("--types", "gossip")):
            refused = unsway(*command, CUED, flag, value)
            assert (refused.status, value in refused.err) == (2, True)
    assert "which is off" in unsway("ask", CUED, "--model", "openai:m", "--no-debias", "--threshold", "0.5").err


@pytest.mark.parametrize("types", ["[incentive]", "Incentive, sunk-cost"])
def test_a_team_file(unsway, provider, types):
    Path("team.yaml").write_text(
        f"agents: [{{name: a, model: 'openai:m'}}]\nrounds: 1\nsacd:\n  threshold: 0.5\n  types: {types}\n"
    )
    assert load_team("team.yaml").invoke({"question": CUED})["debiased_question"] == f"{QUESTION} {CROWD}"
