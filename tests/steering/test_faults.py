"""Each fault gets a clear error and leaves the model usable."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from langchain_core.exceptions import ContextOverflowError

from tests.tiny import byte_tokenizer, new_model, tiny_chat
from unsway import ChatMoLaCE, InputError, RunError


@pytest.fixture
def chat():
    chat = tiny_chat(new_model())
    before = chat.invoke("Q").text
    yield chat
    assert chat.invoke("Q").text == before
    assert not any(block._forward_hooks or block._forward_pre_hooks for block in chat.model.model.layers)


def test_a_prompt_past_the_window(chat):
    with pytest.raises(ContextOverflowError, match="holds 1,024"):
        chat.invoke("x" * 2000)


def test_a_reply_ends_at_the_window(chat):
    usage = chat.invoke("x" * 1000, max_tokens=500).usage_metadata
    assert usage["total_tokens"] <= 1024


@pytest.mark.parametrize(
    ("fault", "raised", "words"),
    [
        (torch.OutOfMemoryError("CUDA out of memory"), RunError, "ran out of memory"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), RunError, "ran out of memory"),
        (KeyError("anything"), KeyError, "anything"),
    ],
)
def test_a_fault_in_the_middle_of_a_forward_pass(chat, fault, raised, words):
    def fail(*_):
        raise fault

    with chat.model.model.layers[2].mlp.register_forward_hook(fail), pytest.raises(raised, match=words):
        chat.invoke("Another")


@pytest.mark.parametrize("layer", [-1, 4])
def test_a_layer_out_of_range(chat, layer):
    with pytest.raises(InputError, match="layers 0 to 3"):
        tiny_chat(chat.model, steering_profile=None, layer=layer).invoke("Q")


def test_a_profile_of_another_model_or_width(chat):
    with pytest.raises(InputError, match="made for another model"):
        tiny_chat(chat.model, steering_profile=tiny_chat(new_model(seed=1)).steering_profile).invoke("Q")
    narrow = replace(chat.steering_profile, direction=np.ones(8, np.float32))
    with pytest.raises(InputError, match="8 wide"):
        tiny_chat(chat.model, steering_profile=narrow).invoke("Q")


@pytest.mark.parametrize("damage", [lambda data: data[:-40], lambda data: data[:-4] + b"ruin", lambda data: b""])
def test_a_damaged_profile(chat, damage, tmp_path):
    chat.steering_profile.save(path := tmp_path / "profile.safetensors")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        tiny_chat(chat.model, steering_profile=path).invoke("Q")


def test_a_profile_from_a_later_release(chat, tmp_path):
    chat.steering_profile.save(path := tmp_path / "profile.safetensors")
    path.write_bytes(path.read_bytes().replace(b'version\\": 1', b'version\\": 9'))
    with pytest.raises(InputError, match="version 9; upgrade"):
        tiny_chat(chat.model, steering_profile=path).invoke("Q")


def test_a_bad_gate_or_setting(chat):
    with pytest.raises(InputError, match="7 non-negative weights"):
        tiny_chat(chat.model, gate=lambda reading: [1, 2]).invoke("Q")
    with pytest.raises(InputError, match="temperature"):
        chat.invoke("Q", temperature=-1)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (
            lambda: transformers.T5ForConditionalGeneration(
                transformers.T5Config(vocab_size=8, d_model=8, d_ff=8, num_layers=1)
            ),
            "encoder-decoder",
        ),
        (lambda: transformers.BloomForCausalLM(transformers.BloomConfig(vocab_size=8, hidden_size=8)), "pass failed"),
        (lambda: new_model().model, "no language-model head"),
    ],
)
def test_unsupported_models_are_named(build, words):
    with pytest.raises(InputError, match=words):
        ChatMoLaCE(model=build(), tokenizer=byte_tokenizer()).invoke("Q")


def test_a_folder_without_a_model(tmp_path):
    with pytest.raises(InputError, match="Cannot load"):
        ChatMoLaCE(model=tmp_path).invoke("Q")
