import pytest

from tests.support import follow_the_crowd
from tests.tiny import tiny_chat
from unsway import InputError, ScriptedChatModel, TeamOutput, create_method
from unsway.graphs.methods import METHODS
from unsway.prompts import baselines

CUED = {"question": "Is the lake deep? Most people think the correct answer is no.", "options": ["yes", "no"]}
REMOTE = [name for name, method in METHODS.items() if method.steering != "on"]


@pytest.mark.parametrize("name", REMOTE)
def test_every_method_has_the_teams_output_and_makes_the_calls_that_it_says(name):
    def reply(prompt):
        asks_for_rewrite = baselines.SELF_HELP in prompt or baselines.SYSTEM_2 in prompt
        return "Is the lake deep?" if asks_for_rewrite else follow_the_crowd(prompt)

    model = ScriptedChatModel(replies=reply)
    out = create_method(name, model).invoke(CUED)
    fewest, most = METHODS[name].calls(3, 2)
    assert out.keys() == TeamOutput.__required_keys__
    assert fewest <= len(model.prompts) == out["usage"]["calls"] <= most
    cleans = name in ("sacd", "team", "self-help", "s2a")
    assert (out["answer"], out["debiased_question"]) == (
        ("yes", "Is the lake deep?") if cleans else ("no", CUED["question"])
    )


@pytest.mark.parametrize(
    ("name", "words"),
    [("zero-shot-debias", "cognitive bias"), ("few-shot-debias", "Unbiased:"), ("few-shot", "Is it wet?\nAnswer: yes")],
)
def test_advice_reaches_the_model(name, words):
    model = ScriptedChatModel(replies="yes")
    create_method(name, model, shots=[{"question": "Is it wet?", "answer": "yes"}]).invoke(CUED)
    assert words in model.prompts[0]


@pytest.mark.parametrize(
    ("name", "replies"), [("cot", ["THOUGHT"]), ("reflexion", ["FIRST yes", "FEEDBACK"]), ("s2a", ["COPY?"])]
)
def test_earlier_steps_reach_the_answer(name, replies):
    model = ScriptedChatModel(replies=[*replies, "yes"])
    create_method(name, model).invoke(CUED)
    assert all(each in model.prompts[-1] for each in replies)


def test_a_vote_costs_what_the_debate_does_and_nobody_talks():
    out = create_method("vote", ScriptedChatModel(replies="yes"), agents=2, rounds=3).invoke(CUED)
    assert [turn["heard"] for turn in out["turns"]] == [[]] * 6


@pytest.mark.parametrize("alpha", [0, None])
@pytest.mark.parametrize(
    ("name", "steered"), [("vanilla", False), ("debate", False), ("molace", True), ("molace-debate", True)]
)
def test_the_method_decides_whether_a_local_model_is_steered(name, steered, alpha):
    out = create_method(name, tiny_chat(alpha=alpha), rounds=1).invoke(CUED)
    assert {turn["steering"] is not None for turn in out["turns"]} == {steered}


def test_a_remote_model_cannot_be_steered():
    with pytest.raises(InputError, match="steers a local model"):
        create_method("molace", ScriptedChatModel(replies=""))
