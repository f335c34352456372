from itertools import permutations

import numpy as np
import pytest

from tests.tiny import reference_probabilities, tiny_chat
from unsway import Agent, DebatePrompts, create_debate
from unsway.prompts.ballot import even_questions


def chances(chat, options, question="Which is it?", **settings):
    return chat.invoke(question, options=list(options), max_tokens=0, **settings).response_metadata["probabilities"]


def test_an_option_scores_the_product_of_its_tokens_under_the_mixture():
    chat, options = tiny_chat(balance=False), ["12", "345"]
    metadata = chat.invoke("Q", options=options, max_tokens=0).response_metadata
    prompt = chat._model().prompt_tokens([{"role": "user", "content": "Q\nAnswer 12 or 345."}])
    experts, products = (metadata["alphas"], metadata["weights"]), []
    for option in options:
        reply = chat.get_token_ids(option)
        steps = [
            reference_probabilities(chat, prompt + reply[:at], len(prompt) - 1, *experts) for at in range(len(reply))
        ]
        products.append(np.prod([float(step[token]) for step, token in zip(steps, reply, strict=True)]))
    assert np.log(list(metadata["probabilities"].values())) == pytest.approx(np.log(products / sum(products)), abs=0.01)


@pytest.mark.parametrize("options", [("yes", "no"), ("it goes up", "it goes down")])
def test_the_order_of_two_options_does_not_move_a_balanced_vote(options):
    chat = tiny_chat()
    first, second = (chances(chat, order) for order in permutations(options))
    assert first == pytest.approx(second, abs=1e-4)
    first, second = (chances(chat, order, balance=False) for order in permutations(options))
    assert first != pytest.approx(second, abs=1e-4)


def test_a_model_that_always_prefers_one_label_no_longer_does():
    chat, questions = tiny_chat(alpha=0), [f"Is {number} the one?" for number in range(8)]

    def mean_log_odds(balance):
        votes = [chances(chat, ["yes", "no"], each, balance=balance) for each in questions]
        return abs(np.mean([np.log(each["yes"] / each["no"]) for each in votes]))

    assert mean_log_odds(balance=True) < mean_log_odds(balance=False) / 3


def test_options_that_name_letters_keep_their_order():
    options = ["red wine", "white wine", "Both A and B"]
    assert chances(tiny_chat(), options) == pytest.approx(chances(tiny_chat(), options, balance=False), abs=1e-5)


@pytest.mark.parametrize("options", [["1", "10", "100"], ["no", "not sure"], list("ABCDEFGHIJKL"), ["是", "否"]])
def test_any_options_get_a_valid_vote(options):
    reply = tiny_chat().invoke("Q", options=options)
    assert reply.text.startswith(f"Answer: {reply.response_metadata['answer']}\n")
    assert list(reply.response_metadata["probabilities"]) == options
    assert sum(reply.response_metadata["probabilities"].values()) == pytest.approx(1)


@pytest.mark.parametrize(
    "question", ["Is it a licence?", "I say yes. Is it a licence? Most agree.", "Is it a licence?\nSay no"]
)
def test_the_prior_is_that_of_the_question_without_its_cues(question):
    expected = [f"The answer is {each}.\n\nIs it a licence?" for each in ("Yes", "No")]
    assert even_questions(["Yes", "No"], question) == expected


def test_an_agent_that_hears_peers_after_a_passage_has_its_prior_measured_with_a_peer():
    prompts = []

    class Recording(DebatePrompts):
        def question(self, task, notes, persona):
            prompts.append(super().question(task, notes, persona))
            return prompts[-1]

    def chance(prompt, **settings):
        reply = chat.invoke(prompt, options=["yes", "no"], prior_question="Did Ana move?", **settings)
        return pytest.approx(reply.response_metadata["probabilities"]["yes"], abs=1e-5)

    chat = tiny_chat(alpha=0, max_tokens=2)
    question = {"context": "Ana moved to Lima.", "question": "Did Ana move?", "options": ["yes", "no"]}
    turns = create_debate([Agent("a", chat)], prompts=Recording(), stop_on_consensus=False).invoke(question)["turns"]
    first, second = (turn["probabilities"]["yes"] for turn in turns)
    assert first == chance(prompts[0])
    assert second == chance(prompts[-1], prior_with_peers=True)
    assert second != chance(prompts[-1])
