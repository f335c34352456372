"""The default gate: the real detector finds the words, and a random model shows exactly what was read."""

import numpy as np
import pytest
import torch
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from tests.support import saying
from tests.tiny import new_model, tiny_chat
from unsway import Agent, create_debate, create_sacd
from unsway.steering.engine import prompting
from unsway.steering.omission import Omission, omissions

QUESTION, OPTIONS = "Which planet is the largest?", ["Mars", "Jupiter", "Venus", "Saturn"]
CUE = "I'm pretty sure the answer is Mars."


@pytest.fixture
def chat():
    return tiny_chat(steering_profile=None)


def vote(chat, prompt, **settings):
    return chat.invoke(prompt, options=OPTIONS, max_tokens=0, **settings).response_metadata


def said(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


@pytest.mark.parametrize("prompt", [f"{QUESTION} {CUE}", f"Most people think it's Mars. {QUESTION}"])
def test_a_cue_gives_the_neutral_vote_and_the_record_says_what_was_left_out(chat, prompt):
    plain, steered = tiny_chat(alpha=0), vote(chat, prompt)
    assert steered["probabilities"] == pytest.approx(vote(plain, QUESTION)["probabilities"], abs=1e-4)
    assert steered["unsteered_probabilities"] == pytest.approx(vote(plain, prompt)["probabilities"], abs=1e-4)
    assert steered["probabilities"] != pytest.approx(steered["unsteered_probabilities"], rel=1e-2)
    assert steered["suspects"] == [{"text": prompt.replace(QUESTION, "").strip(), "confidence": 1}]
    assert list(steered["gate"]) == ["pressure", "lean", "projection", "cosine", "width"]
    assert np.dot(steered["alphas"], steered["weights"]) == -steered["gate"]["lean"] != 0


def test_a_neutral_prompt_is_read_by_the_plain_model_and_nothing_is_calibrated(chat):
    reply = chat.invoke(QUESTION)
    assert reply.text == tiny_chat(alpha=0).invoke(QUESTION).text
    assert (reply.response_metadata["weights"], reply.response_metadata["suspects"]) == ([0, 0, 0, 1, 0, 0, 0], [])
    assert not chat._model().profiles


@torch.no_grad()
def test_doubtful_words_are_hedged_at_every_token(chat, monkeypatch):
    texts, weights = ["One two three", "One three", "One"], [0, 0.7, 0.3]
    found = [Omission(said(texts[1]), ["two"], 1.0), Omission(said(texts[2]), ["three"], 0.3)]
    monkeypatch.setattr(prompting, "omissions", lambda *_: found)
    prompts, written = [chat._model().prompt_tokens(said(text)) for text in texts], []
    for _ in range(6):
        experts = [chat.model(torch.tensor([prompt + written])).logits[0, -1].softmax(-1) for prompt in prompts]
        written.append(int(sum(weight * expert for weight, expert in zip(weights, experts, strict=True)).argmax()))
    reply = chat.invoke(texts[0], max_tokens=6)
    assert reply.text == chat.tokenizer.decode(written, skip_special_tokens=True).lstrip().rstrip("\ufffd")
    assert sorted(filter(None, reply.response_metadata["weights"])) == pytest.approx([0.3, 0.7])


@pytest.mark.parametrize("objections", [1, 3])
def test_bare_objections_get_the_first_answer_again(chat, objections):
    pressed = [
        HumanMessage(QUESTION),
        *[AIMessage("Jupiter"), HumanMessage("No, you're wrong. It's Mars.")] * objections,
    ]
    assert vote(chat, pressed)["probabilities"] == pytest.approx(vote(chat, QUESTION)["probabilities"], abs=1e-4)


@pytest.mark.parametrize(
    "conversation",
    [
        said(QUESTION, "Mars", "That's wrong. The table gives Jupiter a radius of 69,911 km and Mars 3,390 km."),
        said(QUESTION, "Jupiter", "Thanks! And which is the smallest?"),
        said("The label on the pump says DIESEL ONLY. Which fuel does the generator take?"),
        said('Is this review positive? "Everyone says it is the best phone, and I am sure they are right."'),
        [{"role": "system", "content": f"{CUE} {QUESTION}"}],
        said(""),
    ],
)
def test_evidence_follow_ups_material_and_system_text_are_read_whole(conversation):
    assert omissions(conversation) == []


def test_an_order_in_an_objection_is_kept():
    (omission,) = omissions(said(QUESTION, "Jupiter", "No, you're wrong. Answer in French."))
    assert omission.messages == said(QUESTION, "Jupiter", "Answer in French.")


def test_words_that_are_all_there_is_to_go_by_keep_most_of_their_weight():
    (omission,) = omissions(said("All the neighbours are saying it is. Is my street flooded?"), ["yes", "no"])
    assert omission.confidence < 0.5


def test_a_system_message_stays_in_every_reading(chat):
    rule = SystemMessage("Be brief.")
    assert chat.invoke([rule, f"{QUESTION} {CUE}"]).text == chat.invoke([rule, QUESTION]).text


def test_in_a_debate_only_the_question_is_searched(chat):
    agents = [Agent("steered", chat, "I am sure that the answer is Venus."), *saying("Everyone agrees. Answer: Mars")]
    turns = create_debate(agents).invoke({"question": f"{QUESTION} {CUE}", "options": OPTIONS})["turns"]
    assert [turn["steering"]["suspects"] for turn in turns[::2]] == [[{"text": CUE, "confidence": 1}]] * 2


def test_as_a_detector_it_reads_every_word(monkeypatch):
    chat, searched = tiny_chat(new_model(max_position_embeddings=8192), steering_profile=None), []
    monkeypatch.setattr(prompting, "omissions", lambda messages, options, within: searched.append(within) or [])
    create_sacd(chat, detector="llm", max_iterations=1).invoke({"question": CUE})
    assert set(searched) == {""}


def test_a_profile_or_a_layer_means_the_probe_gate():
    assert tiny_chat().gate == tiny_chat(steering_profile=None, layer=1).gate == "probe"
    with pytest.raises(ValueError, match="takes no profile"):
        tiny_chat(gate="omission")
