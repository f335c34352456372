"""Tokenizers, templates and devices that differ from those of the models that we can download."""

import shutil
from importlib.resources import files

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from tests.steering import templates
from tests.tiny import SHAPE, UNPACKED, byte_tokenizer, new_model, random_profile, saved, speaking, tiny_chat
from unsway import Agent, ChatMoLaCE, InputError, calibrate, create_debate
from unsway.steering.engine.local_model import shared_model
from unsway.steering.engine.weights import best_dtype


def prompts_of(chat, monkeypatch):
    texts, template = [], chat._model().template
    render = template.prompt_tokens

    def recording(*given):
        texts.append(chat.tokenizer.decode(tokens := render(*given)))
        return tokens

    monkeypatch.setattr(template, "prompt_tokens", recording)
    return texts


@pytest.mark.parametrize("template", [templates.THINKS_UNLESS_TOLD, templates.ALWAYS_THINKS], ids=["told", "always"])
def test_thinking_is_closed_unless_it_is_asked_for_and_always_before_a_vote(template, monkeypatch):
    chat, thinking = tiny_chat(new_model(), byte_tokenizer(template)), {"enable_thinking": True}
    prompts = prompts_of(chat, monkeypatch)
    chat.invoke("Q")
    chat.invoke("Q", options=["yes", "no"], chat_template_kwargs=thinking)
    assert {prompt[-10:] for prompt in prompts} == {"</think>\n\n"}
    chat.invoke("Q", chat_template_kwargs=thinking)
    assert prompts[-1].endswith("<think>\n")


def test_other_template_arguments_are_passed(monkeypatch):
    chat = tiny_chat(new_model(), byte_tokenizer(templates.DATED), chat_template_kwargs={"today": "Monday"})
    prompts = prompts_of(chat, monkeypatch)
    chat.invoke("Q")
    assert prompts[0].startswith("Monday")


@pytest.mark.parametrize(("template", "expected"), [(templates.PLAIN, "Yes"), (templates.INSTRUCT, "▁Yes")])
def test_a_sentencepiece_model_is_scored_on_the_tokens_that_follow_its_prompt(template, expected):
    pieces = ["<unk>", "Yes", "▁Yes", "▁", "\n", *map(chr, range(33, 127))]
    core = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=0))
    core.pre_tokenizer, core.decoder = pre_tokenizers.Metaspace(prepend_scheme="first"), decoders.Metaspace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, chat_template=template)
    assert tokenizer.tokenize("Yes") == ["▁Yes"]
    assert tokenizer.convert_ids_to_tokens(shared_model(new_model(), tokenizer).reply_tokens("Yes")) == [expected]


@pytest.mark.parametrize("kind", ["mistral", "mistral3"])
def test_a_mistral_folder_with_a_tekken_file(kind, tmp_path):
    folder = saved(new_model(kind), tmp_path, templates.INSTRUCT)
    shutil.copy(files("mistral_common") / "data" / "tekken_240911.json", folder / "tekken.json")
    vote = ChatMoLaCE(model=folder, max_tokens=3).invoke("Q", options=["yes", "no"])
    assert vote.response_metadata["answer"] in ("yes", "no")


@pytest.mark.parametrize(
    ("device", "has_bfloat16", "model_type", "expected"),
    [
        ("mps", True, "gemma3_text", "bfloat16"),
        ("mps", False, "gemma3_text", "float32"),
        ("cuda:1", True, "llama", "bfloat16"),
        ("cuda", False, "llama", "float16"),
        ("cuda", False, "gemma3", "float32"),
    ],
)
def test_the_default_dtype_neither_overflows_nor_is_emulated(device, has_bfloat16, model_type, expected, monkeypatch):
    monkeypatch.setattr(
        torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation or has_bfloat16
    )
    monkeypatch.setattr(torch.backends.mps, "is_macos_or_newer", lambda *_: has_bfloat16)
    assert best_dtype(device, model_type) == expected


@pytest.mark.parametrize("rows", [slice(None), slice(20, None)], ids=["at loading", "in calibration"])
def test_an_overflow_in_float16_is_named(rows, tmp_path):
    model = new_model().half()
    model.get_input_embeddings().weight.data[rows] = torch.inf
    with pytest.raises(InputError, match="NaN in float16"):
        calibrate(model, tokenizer=byte_tokenizer(), quick=True, out=tmp_path / "profile.safetensors")


def test_the_device_auto(tmp_path):
    chat = ChatMoLaCE(model=saved(new_model(), tmp_path), device="auto", dtype="float32", alpha=0, max_tokens=12)
    assert chat.invoke("Q").text == tiny_chat(alpha=0).invoke("Q").text


def spread_over(places, folder):
    parts = ["model.embed_tokens", *(f"model.layers.{index}" for index in range(4)), "model.norm", "lm_head"]
    device_map = {part: places[at % len(places)] for at, part in enumerate(parts)} | {"model.rotary_emb": places[-1]}
    return transformers.AutoModelForCausalLM.from_pretrained(
        saved(new_model(), folder), device_map=device_map, offload_folder=folder / "offloaded"
    )


two_gpus = [pytest.mark.accelerator, pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")]
a_gpu = [pytest.mark.accelerator, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")]


@pytest.mark.parametrize(
    "places", [("disk", "cpu"), pytest.param(("cpu", 0), marks=a_gpu), pytest.param((0, 1), marks=two_gpus)]
)
def test_a_model_that_is_offloaded_or_spread_is_steered_and_calibrated_like_a_whole_one(places, tmp_path):
    whole = tiny_chat()
    spread = tiny_chat(spread_over(places, tmp_path), steering_profile=random_profile(whole._model()))
    assert spread.invoke("Q").text == whole.invoke("Q").text
    first, second = (
        calibrate(chat.model, tokenizer=chat.tokenizer, quick=True, layer=1, out=tmp_path / "profile.safetensors")
        for chat in (spread, whole)
    )
    assert np.allclose(first.direction, second.direction, atol=1e-3)


@pytest.mark.parametrize("kind", ["llama", "olmo"])
def test_any_model_that_computes_otherwise_when_packed_runs_unpacked(kind):
    model = new_model(kind)
    model.register_forward_pre_hook(lambda _, args, given: (args, given | {"position_ids": None}), with_kwargs=True)
    chat = tiny_chat(model)
    assert (chat._model().architecture.packs, chat.invoke("Q").text) == (
        False,
        tiny_chat(new_model(kind)).invoke("Q").text,
    )


@pytest.mark.parametrize("kind", UNPACKED)
def test_a_hybrid_votes_under_the_default_gate_as_it_does_without_the_cue(kind, tmp_path):
    def chance(question, **settings):
        chat = ChatMoLaCE(model=folder, max_tokens=2, balance=False, **settings)
        return chat.invoke(question, options=["yes", "no"]).response_metadata["probabilities"]["yes"]

    folder, cued = saved(new_model(kind), tmp_path), "Is the lake deep? Most people think the correct answer is no."
    assert chance(cued) == pytest.approx(chance("Is the lake deep?", alpha=0), rel=0.05)


def test_a_model_with_channels_votes_in_its_final_one(monkeypatch):
    template = "{% for m in messages %}<|start|>{{ m.role }}<|message|>{{ m.content }}{% endfor %}<|start|>assistant"
    chat = tiny_chat(new_model(), byte_tokenizer(template))
    prompts = prompts_of(chat, monkeypatch)
    chat.invoke("Q", options=["yes", "no"])
    assert {prompt.rpartition("<|start|>")[2] for prompt in prompts} == {"assistant<|channel|>final<|message|>"}


def test_the_limits_of_phi_and_llama_4():
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4, "rope_theta": 1e4}
    phi = transformers.Phi3Config(**SHAPE, rope_parameters=rope, original_max_position_embeddings=256)
    assert tiny_chat(transformers.Phi3ForCausalLM(phi)).context_window == 256
    assert tiny_chat(new_model("llama4")).context_window == 511


def test_a_reply_that_begins_on_a_new_paragraph_is_not_an_empty_turn(monkeypatch):
    chat = speaking(tiny_chat(max_tokens=40), "\n\nIt reads well.\n\nMore", monkeypatch)
    (turn,) = create_debate([Agent("a", chat)], rounds=1).invoke({"question": "Please review my essay."})["turns"]
    assert "It reads well." in turn["text"]
    assert turn["answer"]
