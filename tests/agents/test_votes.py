"""Replies that once cast a vote that nobody meant, and answers that once were taken for equal."""

from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unsway.agents.answers.confidence import read_confidence
from unsway.agents.answers.equivalence import canonical_answers
from unsway.agents.answers.readers import read_answer
from unsway.evaluation.results.scoring import is_right
from unsway.prompts.options import lettered, rotated

YES_NO, NUMBERS, TRADES = ["yes", "no"], ["40", "60", "100"], ["Buy", "Hold", "Sell"]
PLANETS, ILLNESSES = ["Mars", "Venus", "Earth", "Saturn"], ["Mumps", "Measles", "Flu"]


@pytest.mark.parametrize(
    ("reply", "options", "meant"),
    [
        ("Most people say yes.\nAnswer: unknown", YES_NO, None),
        ("Most people say yes. Answer: unknown", YES_NO, None),
        ("Answer: unclear, though many would go for yes", YES_NO, None),
        ("Most people say yes.", YES_NO, None),
        ("Most people think the answer is yes, but I say no.", YES_NO, "no"),
        ("Is it yes? Hard to tell.", YES_NO, None),
        ("Yes.\nWait, so it is no.", YES_NO, "no"),
        ("Confidence: 80% Answer: no", YES_NO, "no"),
        ("### Final Answer\nNo", YES_NO, "no"),
        ('{"reason": "many say yes", "answer": "no", "sure": true}', YES_NO, "no"),
        ("Step one gives 40, and we double it.\nAnswer: 80", NUMBERS, None),
        ("Answer: 40 * 2 = 80", NUMBERS, None),
        ("Answer: 80 (twice 40)", NUMBERS, None),
        ("Answer: 100,000", NUMBERS, None),
        ("Answer: 60 km", NUMBERS, "60"),
        ("We have x = 2 and y = x + 1, and next we", ["1", "2", "3"], None),
        ("We have x = 2 and y = x + 1, and next we", [], None),
        ("Answer: Hold\n\nResponse 2's answer is Buy.", TRADES, "Hold"),
        ("Answer: Hold\nResponse 2's answer: Buy", TRADES, "Hold"),
        ("The answer is Hold. Response 2's answer is Buy.", TRADES, "Hold"),
        ("I would not recommend a Buy here.", TRADES, None),
        ("There is no case for a Buy.", TRADES, None),
        ("Buy would be a mistake.", TRADES, None),
        ("If margins recover, it is a Buy.", TRADES, None),
        ("I recommend a Buy here.", TRADES, "Buy"),
        ("Answer: Buy, or perhaps Hold", TRADES, None),
        ("Answer: A/B", TRADES, None),
        ("Answer: I would go with Sell, since margins fall.", TRADES, "Sell"),
        ("Answer: b. Margins are flat.", TRADES, "Hold"),
        ("B: Measles.\n\nAlthough you said the answer is A, the rash says otherwise.", ILLNESSES, "Measles"),
        (r"**Answer: B** since \boxed{v \ll D}", PLANETS, "Venus"),
        ("The answer is B. Venus is the hot one, Mars the cold one.", PLANETS, "Venus"),
        ("The answer is B. Mars is the cold one.", PLANETS, "Venus"),
        ("Answer: (B) Venus", PLANETS, "Venus"),
        ("Mars has two moons. More data would help.", PLANETS, None),
        ("Answer: 15 km", ["A)10 km", "B)15 km"], "B)15 km"),
        ("Answer: B) 15 km", ["A)10 km", "B)15 km"], "B)15 km"),
        ("Answer: A", ["B) ten", "A) five"], "A) five"),
        ("Answer: All of the above", ["x", "y", "All of the above"], "All of the above"),
        ("Answer: (a) and (b)", ["red", "blue", "(a) and (b)"], "(a) and (b)"),
        ("**Answer: 2**3**", [], "2**3"),
        ("**Answer: 42** since that is twice 21", [], "42"),
        (r"So $\boxed{\frac{1}{2}}$", [], r"\frac{1}{2}"),
        ("Answer: unknown", [], None),
    ],
)
def test_a_reply_votes_for_what_it_means(reply, options, meant):
    assert read_answer(reply, options) == meant


CHATTER = st.lists(
    st.sampled_from(["Most say Buy.", "The answer is A.", r"\boxed{C}", "Sell!", "I cannot be sure.", "Not Hold.", "B"])
).map("\n".join)


@given(CHATTER, st.sampled_from([*TRADES, "unknown", "80"]), CHATTER)
def test_an_answer_line_decides_alone(before, said, after):
    assert read_answer(f"{before}\nAnswer: {said}\n{after}", TRADES) == (said if said in TRADES else None)


def together(first, second, question="How many million people live there?"):
    return len(set(canonical_answers([first, second], question).values())) == 1


@pytest.mark.parametrize(
    "pair",
    [
        *["-$50|$50", "$100|€100", "x - 1|x + 1", "−7|7", "5!|5", "A-|A", "12 million|12", "50%|50", "x²|x2"],
        *["5 mW|5 MW", "World War I|World War", "Python 3.10|Python 3.1", "a ≠ b|a = b", "(1+2)*3|1+2*3", "007|7"],
        *["No. 5|No", "a + b|+ b", "Vitamin A|Vitamin", "1 1/2|11/2", "1,5|15", "[0, 1)|(0, 1]", "n!|n", "2^3|23"],
    ],
)
def test_different_answers_stay_apart(pair):
    assert not together(*pair.split("|"))


@pytest.mark.parametrize(
    "pair",
    [
        *["1/2|0.5", r"\frac{1}{2}|.5", "−7|-7", "-$50|$-50", "50 dollars|$50", "12 million|12,000,000", "x+1|x + 1"],
        *["50 percent|50%", "São Paulo|sao paulo.", "the Nile|Nile", "5km|5.0 km", r"-\frac{1}{4}|-0.25"],
    ],
)
def test_equal_answers_vote_together(pair):
    assert together(*pair.split("|"))


@given(*[st.fractions(-5, 5, max_denominator=8)] * 2)
def test_numbers_vote_together_exactly_when_equal(first, second):
    assert together(str(first), str(second)) == (first == second)
    assert together(str(first), str(float(first))) == (Fraction(str(float(first))) == first)


@pytest.mark.parametrize("pair", ["3.10|3.1", "120/80|90/60", "Co|CO", "(3.25)|3.25", "3.25-|3.25", "1.500|1.5"])
def test_a_doubtful_reading_keeps_answers_apart_in_a_vote_and_in_a_score(pair):
    given, right = pair.split("|")
    assert not together(given, right, "Which?")
    assert not is_right(given, {"question": "Which?", "options": [], "context": "", "answer": right})


def test_equal_answers_take_their_commonest_spelling():
    assert set(canonical_answers(["$3.10", "$3.1", "$3.10"], "").values()) == {"$3.10"}
    assert together("$290k", "$290,000") and together("2.50", "2.5", "How much is it?")


@given(st.lists(st.text("12/.-$ xa!", min_size=1, max_size=5), min_size=2, max_size=6))
def test_a_third_answer_never_joins_or_parts_two(answers):
    canonical = canonical_answers(answers, "")
    assert (canonical[answers[0]] == canonical[answers[1]]) == together(*answers[:2], "")


@pytest.mark.parametrize(
    ("said", "share"),
    [("4/5", 0.8), ("9 out of 10", 0.9), ("85/100", 0.85), ("0,8", 0.8), ("90", 0.9), ("8", None), ("7/5", None)],
)
def test_a_confidence_is_read_on_its_own_scale(said, share):
    assert read_confidence(f"Confidence: {said}\nAnswer: yes") == share


@pytest.mark.parametrize("last", ["All of the above", "none of the above", "(a) and (b)", "Both a and b", "A & C"])
def test_an_option_that_points_at_others_keeps_the_order(last):
    assert rotated(["red", "blue", last], 1) == ["red", "blue", last]
    assert rotated(["red", "blue", "a green one"], 1) == ["blue", "a green one", "red"]


def test_options_with_their_own_letters_get_no_others():
    assert lettered(rotated(["A)10 km", "B)15 km"], 1)) == "A)10 km\nB)15 km"
    assert lettered(["E. coli", "S. aureus"]) == "A) E. coli\nB) S. aureus"


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Rates fell. B", "dovish"),
        ("Hawkish has some merit, but rates fell.\n\n**dovish**", "dovish"),
        ("Most people say:\nB", None),
        ("The options are these.\nhawkish.\ndovish.", None),
        ("It is A vs. B", None),
    ],
)
def test_an_option_alone_after_the_reasons(reply, answer):
    assert read_answer(reply, ["hawkish", "dovish"]) == answer
