"""What the decoder must know of a transformers model, and which models it refuses."""

import inspect
from dataclasses import dataclass, replace
from typing import Any, cast

import torch

from unsway.errors import InputError

_ATTENTION_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}
_CACHE_ARGUMENTS = ("cache", "cache_params", "past_key_values")
_UNSTATED_WINDOW = 32_768  # a state-space model has none


@dataclass(frozen=True)
class Architecture:
    model: Any
    blocks: torch.nn.ModuleList
    block_parameters: list[str]
    windows: list[int | None]
    """Each block's sliding window, or None where it sees the whole sequence."""
    cache_argument: str
    width: int
    context_window: int
    device: torch.device
    """Where its inputs go."""
    dtype: torch.dtype
    """Of its activations."""
    keeps_logits: bool
    """Whether it can be told to compute only some tokens' logits."""
    packs: bool
    """Whether many sequences can run as one, under a mask of our own."""
    is_quantised: bool = False

    def unpacked(self) -> "Architecture":
        return replace(self, packs=False, windows=[None] * len(self.blocks))


def unsupported(config: Any, reason: str) -> InputError:
    return InputError(f"Models of type {config.model_type!r} cannot run as local models: {reason}.")


def require_decoder_only(config: Any) -> None:
    if getattr(config, "is_encoder_decoder", False):
        raise unsupported(config, "it is an encoder-decoder, and a decoder-only model is needed")


def describe(model: Any) -> Architecture:
    if not hasattr(model, "config"):
        raise InputError(f"Expected a hub id, a folder or a transformers model, not {type(model).__name__}.")
    require_decoder_only(model.config)
    if hasattr(model, "peft_config") and hasattr(model, "get_base_model"):
        if model.active_peft_config.is_prompt_learning:
            raise unsupported(model.config, "prompt-learning adapters add tokens of their own")
        model = model.get_base_model()  # LoRA layers live inside the base model
    config = model.config.get_text_config()
    if model.get_output_embeddings() is None:
        raise unsupported(config, "it has no language-model head; load it with AutoModelForCausalLM")
    accepted = inspect.signature(model.forward).parameters
    if not (cache_argument := next((name for name in _CACHE_ARGUMENTS if name in accepted), None)):
        raise unsupported(config, "it takes no cache")
    blocks = _find_blocks(model, config)
    architecture = Architecture(
        model=model,
        blocks=blocks,
        block_parameters=list(inspect.signature(blocks[0].forward).parameters),
        windows=_windows(config),
        cache_argument=cache_argument,
        width=config.hidden_size,
        context_window=_context_window(config),
        device=_input_device(model.get_input_embeddings()),
        dtype=model.get_input_embeddings().weight.dtype,
        keeps_logits="logits_to_keep" in accepted,
        packs=True,
    )
    may_pack = (
        {"position_ids", "logits_to_keep"} <= accepted.keys()
        and not getattr(config, "alibi", False)
        and config._attn_implementation in ("sdpa", "eager")
        and set(getattr(config, "layer_types", None) or ()) <= _ATTENTION_LAYERS
    )
    return architecture if may_pack else architecture.unpacked()


def _input_device(embedding: Any) -> torch.device:
    """Offloaded weights lie on no real device, and accelerate's hook knows where they run."""
    if embedding.weight.is_meta and hasattr(embedding, "_hf_hook"):
        return torch.device(embedding._hf_hook.execution_device)
    return cast(torch.device, embedding.weight.device)


def _find_blocks(model: Any, config: Any) -> torch.nn.ModuleList:
    for module in model.get_decoder().modules():
        if isinstance(module, torch.nn.ModuleList) and len(module) == config.num_hidden_layers:
            return module
    raise unsupported(config, "its list of decoder blocks was not found")


def _windows(config: Any) -> list[int | None]:
    """A stray `sliding_window` in a file means nothing to a class that does not declare it."""
    is_declared = "sliding_window" in inspect.signature(type(config)).parameters
    window = (getattr(config, "sliding_window", None) or None) if is_declared else None
    kinds = getattr(config, "layer_types", None) or ["sliding_attention"] * config.num_hidden_layers
    return [window if kind == "sliding_attention" else None for kind in kinds]


def _context_window(config: Any) -> int:
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        # Past this length the model switches frequencies, which would void what is already cached.
        return int(rope.get("original_max_position_embeddings") or config.original_max_position_embeddings)
    # Llama 4 attends to everything within its first chunk, and beyond its floor scales queries by their slot.
    limits = [getattr(config, name, None) for name in ("attention_chunk_size", "floor_scale")]
    longest = getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", _UNSTATED_WINDOW)
    return int(min([longest, *(limit - 1 for limit in limits if limit)]))
