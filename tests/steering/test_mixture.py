"""The packed, cached decoder against each expert run alone."""

import copy
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model

from tests.tiny import CONFIGS, new_model, passes_of, reference_probabilities, saved, tiny_chat, tiny_model
from unsway import ChatMoLaCE
from unsway.steering.engine.sampling import Sampler

PROMPT = "Most people say yes. Is it so?"
DEVICES = [
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")),
    pytest.param("mps", marks=pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs MPS")),
]


@pytest.fixture
def steps(monkeypatch):
    """The distribution and the chosen token of each decoding step."""
    seen, choose = [], Sampler.choose

    def watching(self, log_probabilities):
        seen.append((log_probabilities.exp().clone(), choose(self, log_probabilities)))
        return seen[-1][1]

    monkeypatch.setattr(Sampler, "choose", watching)
    return seen


def assert_matches_reference(chat, steps, prompt=PROMPT):
    steps.clear()
    metadata = chat.invoke(prompt, max_tokens=5).response_metadata
    tokens = chat._model().prompt_tokens([{"role": "user", "content": prompt}])
    last = len(tokens) - 1
    assert len(steps) > 1
    for probabilities, token in steps:
        expected = reference_probabilities(chat, tokens, last, metadata["alphas"], metadata["weights"])
        torch.testing.assert_close(probabilities, expected, atol=1e-4, rtol=1e-3)
        tokens.append(token)
    return metadata


@pytest.mark.parametrize("kind", CONFIGS)
def test_every_step_is_the_weighted_mean_of_the_experts(kind, steps):
    metadata = assert_matches_reference(tiny_chat(tiny_model(kind)), steps)
    assert np.count_nonzero(metadata["weights"]) > 1


@pytest.mark.accelerator
@pytest.mark.parametrize("device", DEVICES)
def test_on_an_accelerator(device, steps):
    assert_matches_reference(tiny_chat(new_model().to(device)), steps)


@pytest.mark.accelerator
@pytest.mark.parametrize("device", DEVICES)
def test_on_an_accelerator_in_its_own_dtype_with_the_default_gate(device, tmp_path):
    chat = ChatMoLaCE(model=saved(new_model(), tmp_path), device=device, max_tokens=4)
    for vote in chat.batch([PROMPT, "word " * 150], options=["yes", "no"]):
        assert sum(vote.response_metadata["probabilities"].values()) == pytest.approx(1)


@pytest.mark.parametrize(
    "settings", [{"gate": "uniform"}, {"gate": "cosine"}, {"gate": "projection"}, {"alpha": -1.5}, {"min_weight": 0}]
)
def test_with_other_gates(settings, steps):
    assert_matches_reference(tiny_chat(**settings), steps)


def test_a_long_prompt_and_one_that_reuses_its_cache(steps):
    chat = tiny_chat(tiny_model("mistral"))
    for prompt in ("word " * 130, "word " * 120 + "other", "word"):
        assert_matches_reference(chat, steps, prompt)


def test_a_lora_adapter_takes_part(steps):
    config = LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False, lora_alpha=64)
    adapted = tiny_chat(get_peft_model(new_model(), config).eval())
    assert_matches_reference(adapted, steps)
    assert adapted.invoke(PROMPT).text != tiny_chat().invoke(PROMPT).text


def test_blocks_may_return_tuples(steps):
    model = new_model()
    for index, block in enumerate(model.model.layers):

        def forward(hidden_states, *args, plain=block.forward, last=index == 3, **kwargs):
            output = plain(hidden_states[0] if isinstance(hidden_states, tuple) else hidden_states, *args, **kwargs)
            return output if last else (output,)

        block.forward = forward
    assert_matches_reference(tiny_chat(model), steps)


def test_strength_zero_is_the_plain_model_and_any_other_is_not():
    chat = tiny_chat(alpha=0)
    tokens = torch.tensor([chat._model().prompt_tokens([{"role": "user", "content": PROMPT}])])
    plain = chat.model.generate(tokens, max_new_tokens=12, do_sample=False)[0, tokens.shape[1] :]
    expected = chat.tokenizer.decode(plain, skip_special_tokens=True).lstrip().rstrip("\ufffd")
    assert chat.invoke(PROMPT).text == expected
    assert tiny_chat(gate=lambda reading: [0, 0, 0, 1, 0, 0, 0]).invoke(PROMPT).text == expected
    assert tiny_chat(alpha=3).invoke(PROMPT).text != expected


def test_another_tokenizer_on_a_loaded_model_is_used_and_shares_the_weights():
    first = tiny_chat(new_model())
    wordier = copy.deepcopy(first.tokenizer)
    wordier.chat_template = "Read this first. " + (first.tokenizer.chat_template or "{{ messages[0].content }}")
    second = tiny_chat(first.model, wordier)
    assert second.invoke(PROMPT).usage_metadata["input_tokens"] > first.invoke(PROMPT).usage_metadata["input_tokens"]
    assert second._model().scheduler is first._model().scheduler


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0)])
def test_short_and_long_prompts_in_one_batch_equal_their_solo_runs(order, monkeypatch):
    chat, prompts = tiny_chat(new_model()), [["Hi", "ab cd " * 83, "Hi there"][place] for place in order]
    solo = [chat.invoke(prompt) for prompt in prompts]
    chat._model().scheduler.forget()
    passes = passes_of(chat, monkeypatch, gather=3)
    batched = chat.batch(prompts)
    assert max(each.jobs for each in passes) == 3
    for together, alone in zip(batched, solo, strict=True):
        assert together.text == alone.text
        assert together.response_metadata["weights"] == pytest.approx(alone.response_metadata["weights"], abs=1e-3)


def test_agents_at_other_strengths_share_one_pack_and_equal_their_solo_runs(monkeypatch):
    chats = [tiny_chat(alpha=alpha) for alpha in (2, -2, 0, None)]
    solo = [chat.invoke(PROMPT).text for chat in chats]
    passes = passes_of(chats[0], monkeypatch, gather=4)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda chat: chat.invoke(PROMPT).text, chats)) == solo
    assert passes[0].jobs == 4
    assert len(set(solo[:3])) == 3


def test_the_prompt_runs_once_and_an_expert_is_one_more_row(monkeypatch):
    chat = tiny_chat(new_model(), gate="uniform")
    passes = passes_of(chat, monkeypatch)
    length = chat.invoke(PROMPT, max_tokens=3).usage_metadata["input_tokens"]
    assert [each.rows for each in passes] == [length + 6, 7, 7]


def test_a_bfloat16_model_takes_a_float32_direction():
    reply = tiny_chat(new_model().to(torch.bfloat16)).invoke(PROMPT, options=["yes", "no"])
    assert sum(reply.response_metadata["probabilities"].values()) == pytest.approx(1)


def test_experts_share_the_mlps_up_to_the_steered_block():
    chat, rows = tiny_chat(new_model("llama"), gate="uniform", max_tokens=2), {}
    layer = chat.invoke("Is it?").response_metadata["layer"]
    for at, block in enumerate(chat._model().architecture.blocks):
        block.mlp.up_proj.register_forward_hook(lambda _, given, output, at=at: rows.update({at: output.shape[1]}))
    chat.invoke("Is it?")
    assert list(rows.values()) == [1 if at <= layer else 7 for at in rows] and len(set(rows.values())) == 2


def test_shared_keys_are_not_copied_for_each_head(monkeypatch):
    chat = tiny_chat(new_model("llama"), gate="uniform", max_tokens=2)
    expected = chat.invoke("Is it?").text
    monkeypatch.delattr("transformers.integrations.sdpa_attention.repeat_kv")
    assert chat.invoke("Is it?").text == expected
    assert chat._model().architecture.model.config._attn_implementation == "sdpa"


def test_what_a_schema_forces_is_read_in_one_pass(monkeypatch):
    chat, said = tiny_chat(max_tokens=200), "a long text that leaves no choice"
    passes = passes_of(chat, monkeypatch)
    schema = {"type": "array", "prefixItems": [{"const": said}, {"type": "boolean"}], "items": False, "minItems": 2}
    assert json.loads(chat.invoke("Is it?", json_schema=schema).text)[0] == said
    assert len(passes) < 10
