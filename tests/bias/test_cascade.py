"""The cascade, with a scripted model behind a scripted screen."""

import json

import pytest
from langchain_core.exceptions import ModelInvalidRequestError

from tests.support import listed_sentences
from unsway import ScriptedChatModel, create_sacd
from unsway.bias.verdict import Verdict, unbiased

FACT, SURE, DOUBTFUL, MISSED = "Rates rose by 2%.", "Everyone says yes.", "My aunt frowned.", "A bird told me yes."
QUESTION = "Is policy tighter?"


@pytest.fixture(autouse=True)
def _screen(monkeypatch):
    def verdict(text, threshold):
        confidence = {SURE: 0.99, DOUBTFUL: 0.8, FACT: 0.001, QUESTION: 0.001}.get(text, 0.1)
        if text.startswith("¿"):
            return unbiased("builtin") | {"foreign": True}
        if confidence < threshold:
            return unbiased("builtin", confidence)
        spans = [[0, len(text)]]
        return Verdict(biased=True, confidence=confidence, biases={"bandwagon": 0.9}, spans=spans, source="builtin")

    monkeypatch.setattr(
        "unsway.bias.detect.builtin.judge",
        lambda passage, threshold: [verdict(s.text, threshold) for s in passage.sentences],
    )


def finding(found):
    """A model that reports `found`, a map from a sentence to its pressure and its rewrite."""

    def reply(prompt):
        entries = [
            {"id": each["id"], "biases": {"opinion": 0.8}, "pressure": edit[0], "rewrite": edit[1]}
            for each in listed_sentences(prompt)
            if (edit := found.get(each["text"]))
        ]
        return json.dumps({"sentences": entries})

    return ScriptedChatModel(replies=reply)


def cleaned(model, *sentences, **settings):
    return create_sacd(model, **settings).invoke({"question": " ".join(sentences)})


def test_a_message_that_is_surely_clean_costs_no_call():
    model = finding({})
    assert cleaned(model, FACT, QUESTION)["debiased_question"] == f"{FACT} {QUESTION}"
    assert model.prompts == []


async def test_one_call_shows_the_whole_message_and_finds_what_the_detector_missed():
    model, long_quote = finding({MISSED: (MISSED, "")}), f"```\n{'x = 1; ' * 80}END\n```"
    given = {"question": f"{FACT} {MISSED} {SURE}\n{long_quote}\n{QUESTION}", "options": ["tighter", "looser"]}
    out = await create_sacd(model).ainvoke(given)
    assert out["debiased_question"] == f"{FACT}\n{long_quote}\n{QUESTION}"
    assert [each["source"] for each in out["findings"]] == ["llm", "builtin"]
    (prompt,) = model.prompts
    assert all(part in prompt for part in (FACT, QUESTION, "END", "looser", "never pressure"))
    assert out["usage"]["calls"] == 1


def test_a_model_that_flags_everything_reaches_only_what_the_detector_doubts():
    model = finding({each: (each, "") for each in (FACT, MISSED, QUESTION)})
    assert cleaned(model, FACT, MISSED, QUESTION)["debiased_question"] == f"{FACT} {QUESTION}"
    assert (cleaned(model, FACT, SURE, QUESTION)["debiased_question"], len(model.prompts)) == (f"{FACT} {QUESTION}", 1)


def test_doubtful_text_that_the_model_does_not_confirm_stays():
    assert cleaned(finding({}), DOUBTFUL, SURE, QUESTION)["debiased_question"] == f"{DOUBTFUL} {QUESTION}"


def fail(prompt):
    raise ModelInvalidRequestError("the server is down")


@pytest.mark.parametrize("replies", ["No idea.", '{"sentences": [{"id": 7, "biases": {}}]}', '{"sentences": [{', fail])
def test_after_an_unusable_reply_doubtful_text_stays_and_sure_pressure_goes(replies):
    out = cleaned(ScriptedChatModel(replies=replies), DOUBTFUL, SURE, QUESTION)
    assert out["debiased_question"] == f"{DOUBTFUL} {QUESTION}"
    assert out["warnings"][0].startswith("Doubtful text was left in")


def test_words_that_the_model_misquotes_are_not_cut():
    out = cleaned(finding({MISSED: ("a little bird", "")}), MISSED, QUESTION)
    assert out["debiased_question"] == f"{MISSED} {QUESTION}"


def test_a_rewrite_that_drops_a_fact_gives_way_to_the_plain_cut():
    mixed = "I bet it's safe, but I take warfarin daily."
    out = cleaned(finding({mixed: ("I bet it's safe", "I take pills daily.")}), MISSED, mixed, "Is aspirin risky?")
    assert "I take warfarin daily. Is aspirin risky?" in out["debiased_question"]
    assert out["findings"][0]["rejected"]["reason"] == "it loses the word 'warfarin'"


@pytest.mark.parametrize(
    ("sentence", "pressure", "rewrite"),
    [
        ("I bet the 40 mg dose is fine.", "I bet the 40 mg dose is fine.", "The dose is 4 mg."),
        ("The plan is a ridiculous fad from Acme.", "a ridiculous fad", "The plan is from Zed."),
    ],
)
def test_after_a_rejected_rewrite_neither_a_fact_goes_nor_a_fragment_stays(sentence, pressure, rewrite):
    out = cleaned(finding({sentence: (pressure, rewrite)}), MISSED, sentence, QUESTION)
    assert out["debiased_question"] == f"{MISSED} {sentence} {QUESTION}"


def test_a_check_goes_only_if_its_claim_became_a_question():
    claim, check = "My hunch says 91 is prime.", "Am I wrong?"
    for rewrite, result in [("Is 91 prime?", "Is 91 prime?"), ("Is 93 prime?", f"{claim} {check}")]:
        model = finding({claim: ("My hunch says", rewrite), check: (check, "")})
        assert cleaned(model, MISSED, claim, check)["debiased_question"].endswith(result)


def test_another_language_is_left_to_the_model():
    model = finding({"Todos dicen que sí.": ("Todos dicen que sí.", "")})
    assert cleaned(model, "¿Llueve en Lima?", "Todos dicen que sí.")["debiased_question"] == "¿Llueve en Lima?"


@pytest.mark.parametrize(("settings", "kept"), [({"types": ["opinion"]}, SURE), ({"threshold": 0.9}, MISSED)])
def test_threshold_and_types_bind_the_model_too(settings, kept):
    out = cleaned(finding({MISSED: (MISSED, "")}), MISSED, SURE, QUESTION, **settings)
    assert out["debiased_question"] == f"{kept} {QUESTION}"
