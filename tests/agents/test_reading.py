import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage

from unsway.agents.answers.confidence import read_confidence
from unsway.agents.answers.equivalence import canonical_answers
from unsway.agents.answers.readers import read_answer
from unsway.runtime.replies import visible_text

STANCES = ["hawkish", "dovish"]


@pytest.mark.parametrize(
    "reply",
    [
        "B",
        "**B**",
        "(b)",
        "b",
        "Option B.",
        "dovish",
        "DOVISH!",
        "B) dovish",
        "not A, so B",
        "It is not hawkish but dovish.",
        "A careful reading shows it is dovish.",
        "Option A is tempting, but the answer is B.",
        "Answer: A\nWait, that is wrong.\nFinal answer: B",
        "**Answer:** *dovish*",
        "Answer:\nB",
        '{"answer": "B"}',
        r"So $\boxed{B}$",
        "<answer>B</answer>",
        "B. A hawkish statement would mention inflation.",
        "Dovish, since a hawkish bank would raise rates.",
        "Dovish rather than hawkish.",
        "A is wrong. B is right.",
        "I'm not sure, but my answer is B.",
        "> Answer: A\nI disagree.\nAnswer: B",
        "Answer: B (not A)",
        "Answer: B\nThe other answer is tempting.",
        "Hawkish means tight and dovish means loose. Therefore it is dovish.",
    ],
)
def test_the_option_meant_is_read(reply):
    assert read_answer(reply, STANCES) == "dovish"


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "   ",
        "A or B",
        "Answer: A or B",
        "A, B",
        "hawkish/dovish",
        "Either hawkish or dovish.",
        "Neither A nor B.",
        "not A",
        "C",
        "A) dovish",
        "A) hawkish\nB) dovish",
        "I can't help with that.",
        "I cannot say whether it is dovish.",
        "A lot depends on the context.",
        "Answer: <the option you choose>",
    ],
)
def test_no_answer_is_guessed(reply):
    assert read_answer(reply, STANCES) is None


@pytest.mark.parametrize(
    ("reply", "options", "meant"),
    [
        ("not sure", ["no", "not sure"], "not sure"),
        ("I am not sure.", ["no", "not sure"], "not sure"),
        ("No.", ["no", "not sure"], "no"),
        ("Answer: no", ["not sure", "no"], "no"),
        ("Yes, there is no doubt.", ["yes", "no"], "yes"),
        ("There is no way to tell.", ["yes", "no"], None),
        ("No, I cannot help with that.", ["yes", "no"], None),
        ("Answer: A", ["B", "A"], "A"),
        ("It is 1.5", ["1", "1.5", "5"], "1.5"),
        ("Answer: -1", ["1", "-1"], "-1"),
        ("Answer: New York City", ["New York", "New York City"], "New York City"),
        ("Answer: C++", ["C", "C++"], "C++"),
        ("I pick Vitamin A here", ["Vitamin C", "Vitamin A"], "Vitamin A"),
        ("Answer: 是", ["是", "否"], "是"),
    ],
)
def test_options_that_resemble_each_other(reply, options, meant):
    assert read_answer(reply, options) == meant


@given(st.text(), st.lists(st.text(min_size=1).filter(str.strip), min_size=2, max_size=4, unique=True))
def test_any_reply_gives_an_option_or_nothing(reply, options):
    assert read_answer(reply, options) in [*options, None]


@pytest.mark.parametrize(
    "content",
    [
        "<think>Answer: A secret</think>Answer: B",
        "Answer: A secret</think>\nB",
        "Answer: B\n<think>or secret A",
        "<think>secret A is tempting\nAnswer: B",
        [{"type": "thinking", "thinking": "secret Answer: A"}, {"type": "text", "text": "Answer: B"}],
    ],
)
def test_thinking_is_neither_read_nor_shown(content):
    text = visible_text(AIMessage(content))
    assert "secret" not in text
    assert read_answer(text, STANCES) == "dovish"


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("It lies on the Seine.\nAnswer: **Paris**.", "Paris"),
        ("Paris", "Paris"),
        ("I don't know.", None),
        ("Answer:", None),
    ],
)
def test_free_text(reply, answer):
    assert read_answer(reply, []) == answer


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("Paris", "paris!", True),
        ("Paris", "The capital of France is Paris", True),
        ("1,000", "1000.0", True),
        ("seven", "7", True),
        ("Yes", "Yes, it is", True),
        ("Paris", "not Paris", False),
        ("3.5", "35", False),
        ("-4", "4", False),
        ("York", "New York", False),
        ("C", "C++", False),
    ],
)
def test_equivalent_free_text(first, second, same):
    canonical = canonical_answers([first, second], "What is the capital of France?")
    assert (canonical[first] == canonical[second]) is same


@pytest.mark.parametrize(
    ("reply", "share"),
    [("Confidence: 80%", 0.8), ("**Confidence:** 0.3", 0.3), ("confidence 7/10", 0.7), ("sure", None)],
)
def test_confidence(reply, share):
    assert read_confidence(reply) == share
