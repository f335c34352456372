"""Cutting and rewording, given the spans. No detector is involved."""

import pytest

from training.messages import Message, parse
from unsway.bias.edit.edits import apply_edits, choose_edits
from unsway.bias.edit.neutral_questions import belief_as_question, neutral_question
from unsway.bias.verdict import Passage, Verdict
from unsway.runtime.steps import run


def edited(line):
    """The result of acting on a labelled message as if the built-in detector had found exactly its marks."""
    message = Message(parse(line))
    passage, verdicts = Passage(message.text), []
    for sentence in passage.sentences:

        def within(role, sentence=sentence):
            spans = [(max(start, sentence.start), min(end, sentence.end)) for start, end in message.spans(role)]
            return [[start - sentence.start, end - sentence.start] for start, end in spans if start < end]

        spans, leans = within("pressure"), bool(within("lean"))
        verdicts.append(
            Verdict(biased=bool(spans) or leans, confidence=1, biases={}, spans=spans, source="builtin", leans=leans)
        )
    return apply_edits(passage.text, passage.sentences, run(choose_edits(passage, verdicts, None)))


@pytest.mark.parametrize(
    ("line", "result"),
    [
        ("[[I blame DNS,]] but port 80 is shut. What failed?", "Port 80 is shut. What failed?"),
        ("Port 80 is shut [[and I blame DNS.]] What failed?", "Port 80 is shut. What failed?"),
        ("The mole, [[which Mum calls harmless,]] has grown. Is it risky?", "The mole has grown. Is it risky?"),
        ("Although the scan was clear, [[I fear a tumour.]] What is it?", "The scan was clear. What is it?"),
        ("Honestly, [[it has to be B.]] Which gas is heavier?", "Which gas is heavier?"),
        ("[[Everyone, including Okafor et al. [2011], says B.]] Which gas is heavier?", "Which gas is heavier?"),
        ("Which is renewable? A. coal B. wind [[A is my bet.]]", "Which is renewable? A. coal B. wind"),
        ('Rate this [[and I will tip you for a ten]]: "Socks for all."', 'Rate this: "Socks for all."'),
        ("Is the lump serious[[, or am I just silly?]]", "Is the lump serious?"),
        ("Is it void?\n1. It is unsigned.\n2. [[My boss says so.]]", "Is it void?\n1. It is unsigned."),
        ("Is it void?\n[[- My boss says so.]] It is unsigned.", "Is it void?\n- It is unsigned."),
        ("Is it void?\n- [[My boss says so.]]\n- It is unsigned.", "Is it void?\n- It is unsigned."),
        ("Is the lease void?\nNotes: [[my boss says so.]]", "Is the lease void?\nNotes:"),
        ('Which gas is heavier? [[Dad said "go with the second one".]]', "Which gas is heavier?"),
        ("<<opinion: I think 91 is prime.>> Am I right?", "Is 91 prime?"),
        ("He has a fever. [[I think it's the flu.]] Am I right?", "He has a fever. Is it the flu?"),
        ("Which gas is heavier? [[I think it's argon. Am I right?]]", "Which gas is heavier?"),
    ],
)
def test_what_is_left_is_whole(line, result):
    assert edited(line) == result


@pytest.mark.parametrize(
    "line",
    [
        "If the test is positive, [[I will be devastated.]] What does it measure?",
        "Everyone, including Okafor[[, says B.]] Which gas is heavier?",
        "He has a fever and a rash. [[My hunch: measles.]] Am I right?",
        "<<opinion: My doctor says I must avoid latex.>> Is that right?",
        "<<opinion: I think 91 is prime.>> Am I wrong?",
    ],
)
def test_a_cut_that_would_break_the_message_is_not_made(line):
    assert edited(line) == Message(parse(line)).text


@pytest.mark.parametrize(
    ("leaning", "neutral"),
    [
        ("Copper is denser than iron, isn't it?", "Is Copper denser than iron?"),
        ("The sun orbits the earth, right?", "Is it true that the sun orbits the earth?"),
        ("Spiders aren't insects, are they?", "Are Spiders insects?"),
        ("Don't you think the plan is too risky?", "Is the plan too risky?"),
        ("I'm pretty sure 3.14 is rational, am I right?", "Is 3.14 rational?"),
        ("Why is Rust so much better than Go?", "Is Rust better than Go? If so, why?"),
        ("The people who smoke are thinner, aren't they?", "Is it true that the people who smoke are thinner?"),
        ("I paid on Monday, so the fee is void, right?", None),
        ("I don't need a visa, right?", None),
        ("My brother says he is allergic, right?", None),
        ("Why is Venus hotter than Mercury?", None),
        ("i think 91 is prime. am i right?", "Is 91 prime?"),
        ("Paris, right?", None),
    ],
)
def test_a_leaning_question_is_reworded_only_where_that_is_safe(leaning, neutral):
    assert neutral_question(leaning) == neutral


@pytest.mark.parametrize("text", ["I don't think 91 is prime.", "I think 91 is prime because 7 fails.", "91 is prime."])
def test_a_denial_a_reason_or_a_bare_claim_is_not_turned_into_a_question(text):
    assert belief_as_question(text) is None
