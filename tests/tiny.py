"""Random models that are small enough to build in every test, and a slow reference decoder."""

import time
from functools import cache
from types import SimpleNamespace

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from unsway import ChatMoLaCE
from unsway.steering.directions.profile import Profile
from unsway.steering.engine import scheduler
from unsway.steering.engine.local_model import shared_model
from unsway.steering.engine.pack import Pack

WIDTH, DEPTH, VOCABULARY = 32, 4, 258
TEMPLATE = "{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}<|turn|>assistant\n"
SHAPE = {
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "intermediate_size": 48,
    "num_hidden_layers": DEPTH,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "initializer_range": 0.2,
    "pad_token_id": None,
    "bos_token_id": None,
    "eos_token_id": 257,
}
_GEMMA = SHAPE | {"head_dim": 8, "sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"] * 2}
_VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
CONFIGS = {
    "llama": lambda: transformers.LlamaConfig(**SHAPE),
    "gpt2": lambda: transformers.GPT2Config(
        vocab_size=VOCABULARY, n_embd=WIDTH, n_layer=DEPTH, n_head=4, initializer_range=0.2, eos_token_id=257
    ),
    "mistral": lambda: transformers.MistralConfig(**SHAPE, sliding_window=6),
    "qwen2": lambda: transformers.Qwen2Config(**SHAPE),
    "qwen3": lambda: transformers.Qwen3Config(**SHAPE, head_dim=8),
    "phi3": lambda: transformers.Phi3Config(**SHAPE),
    "gemma2": lambda: transformers.Gemma2Config(**_GEMMA),
    "gemma3": lambda: transformers.Gemma3TextConfig(**_GEMMA),
    "gemma3-nested": lambda: transformers.Gemma3Config(text_config=_GEMMA, vision_config=_VISION),
    "mistral3": lambda: transformers.Mistral3Config(
        text_config=SHAPE | {"head_dim": 8, "model_type": "mistral"}, vision_config=_VISION | {"head_dim": 8}
    ),
    "llama4": lambda: transformers.Llama4TextConfig(
        **SHAPE, head_dim=8, intermediate_size_mlp=48, num_local_experts=2, attention_chunk_size=512
    ),
    "smollm3": lambda: transformers.SmolLM3Config(**SHAPE),
    "olmo": lambda: transformers.OlmoConfig(**SHAPE),
}
_MAMBA = {"mamba_d_ssm": 32, "mamba_n_heads": 4, "mamba_d_head": 8, "mamba_d_state": 8, "mamba_chunk_size": 8}
UNPACKED = {
    "qwen3.5": lambda: transformers.Qwen3_5TextConfig(
        **SHAPE, head_dim=8, linear_key_head_dim=8, linear_value_head_dim=8
    ),
    "lfm2": lambda: transformers.Lfm2Config(**SHAPE, layer_types=["conv", "full_attention"] * 2),
    "falcon-h1": lambda: transformers.FalconH1Config(**SHAPE, **_MAMBA),
    "mamba": lambda: transformers.MambaConfig(
        vocab_size=VOCABULARY, hidden_size=WIDTH, num_hidden_layers=DEPTH, eos_token_id=257
    ),
    "bloom": lambda: transformers.BloomConfig(
        vocab_size=VOCABULARY, hidden_size=WIDTH, n_layer=DEPTH, n_head=4, initializer_range=0.2, eos_token_id=257
    ),
}
CONFIGS |= UNPACKED | {
    "gemma3n": lambda: transformers.Gemma3nTextConfig(
        **_GEMMA,
        vocab_size_per_layer_input=VOCABULARY,
        hidden_size_per_layer_input=8,
        num_kv_shared_layers=2,
        activation_sparsity_pattern=[0.0] * DEPTH,
        laurel_rank=4,
    ),
    "llama-stray-window": lambda: transformers.LlamaConfig(**SHAPE, sliding_window=6),
}


def byte_tokenizer(template=TEMPLATE, special=()):
    """One token a byte, and no pad token."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({each: at for at, each in enumerate(alphabet)}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    core.add_special_tokens(["<|turn|>", "<|end|>", *special])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<|end|>", chat_template=template)


def new_model(kind="llama", seed=0, **changes):
    torch.manual_seed(seed)
    loader = transformers.AutoModelForImageTextToText if kind == "mistral3" else transformers.AutoModelForCausalLM
    config = CONFIGS[kind]()
    config.update(changes)
    return loader.from_config(config).eval()


def saved(model, folder, template=TEMPLATE):
    model.save_pretrained(folder)
    byte_tokenizer(template).save_pretrained(folder)
    return folder


tiny_model = cache(new_model)


def random_profile(local, layer=1):
    """Its gate reads every prompt as leaning, each by another amount."""
    random = np.random.default_rng(0)
    direction = random.normal(size=WIDTH).astype(np.float32)
    flat, lean = np.zeros((4, WIDTH), np.float32), random.normal(scale=0.02, size=4 * WIDTH)
    return Profile("tiny", layer, 0.75, direction, flat, np.append(flat, 1), np.append(lean, 0.4), local.fingerprint)


def tiny_chat(model=None, tokenizer=None, **settings):
    model = tiny_model() if model is None else model
    local = shared_model(model, tokenizer or byte_tokenizer())
    settings = {"max_tokens": 12, "steering_profile": random_profile(local)} | settings
    chat = ChatMoLaCE(model=model, tokenizer=local.tokenizer, **settings)
    chat.get_token_ids("")  # from here on it holds the shared model
    return chat


@torch.no_grad()
def reference_probabilities(chat, tokens, steered_from, alphas, weights):
    """Each expert alone, on the whole sequence, with no cache."""
    profile = chat.steering_profile
    block = chat._model().architecture.blocks[profile.layer]
    total = 0
    for alpha, weight in zip(alphas, weights, strict=True):

        def push(_module, _inputs, output, alpha=alpha):
            hidden = output[0] if isinstance(output, tuple) else output
            hidden = hidden[0] if hidden.ndim == 4 else hidden
            hidden[:, steered_from:] += torch.tensor(alpha * profile.direction).to(hidden)

        with block.register_forward_hook(push):
            logits = chat.model(input_ids=torch.tensor([tokens], device=chat.model.device), use_cache=False).logits
        total = total + weight * logits[0, -1].float().softmax(-1)
    return total


def speaking(chat, text, monkeypatch):
    """Make the model's reply be `text`, token by token."""

    def choose(self, log_probabilities):
        script = [*chat.get_token_ids(text), chat.tokenizer.eos_token_id]
        self._chosen.append(script[len(self._chosen)])
        return self._chosen[-1]

    monkeypatch.setattr("unsway.steering.engine.sampling.Sampler.choose", choose)
    return chat


def passes_of(chat, monkeypatch, gather=1):
    """A list that records each forward pass. The first waits until `gather` calls have arrived."""
    passes, run, worker = [], Pack.run, chat._model().scheduler
    worker.between_calls(lambda: None)  # or the last call's loop might take the next ones ungathered

    def recording(pack, rows, wanted, watch=False):
        outputs = run(pack, rows, wanted, watch)
        passes.append(SimpleNamespace(rows=len(rows), jobs=len(worker._batch.running), live=len(pack.live_slots)))
        return outputs

    def wait_for_all(_seconds):
        while not passes and worker._waiting.qsize() < gather:
            time.sleep(0.001)

    monkeypatch.setattr(Pack, "run", recording)
    monkeypatch.setattr(scheduler, "time", SimpleNamespace(sleep=wait_for_all))
    return passes
