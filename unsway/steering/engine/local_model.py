"""One loaded copy of a model's weights, shared by every chat model that names it."""

import copy
import hashlib
import os
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from jinja2 import TemplateError
from langchain_core.exceptions import ContextOverflowError
from numpy.typing import NDArray
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from unsway.errors import InputError, first_line
from unsway.prompts.chat import Message, alternating, plain_transcript
from unsway.steering.engine.architecture import describe, require_decoder_only, unsupported
from unsway.steering.engine.loading import loading_weights
from unsway.steering.engine.scheduler import Scheduler
from unsway.steering.profile import Profile

_TESTED_TYPES = {"gpt2", "llama", "mistral", "qwen2", "qwen3", "phi3", "gemma2", "gemma3", "gemma3_text"}


class LocalModel:
    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.architecture = describe(model)
        self.architecture.model.eval()
        self.tokenizer = tokenizer
        self.own_tokenizer: Any = None  # the one in the model's folder, if that has been loaded
        self.name: str = model.config.name_or_path or model.config.model_type
        self.scheduler = Scheduler(self.architecture)
        self.profiles: dict[int | None, Profile] = {}
        self.priors: dict[tuple[str, ...], NDArray[np.floating]] = {}
        self.profile_lock = threading.Lock()
        self._source = model  # keeps id(model), the key it is shared under, from being reused
        self._tokenizer_lock = threading.Lock()
        if model.config.model_type not in _TESTED_TYPES:
            self.scheduler.run_alone(self._check_packing)

    def with_tokenizer(self, tokenizer: Any) -> "LocalModel":
        """The same weights and scheduler, read through another tokenizer or chat template."""
        variant = copy.copy(self)
        variant.tokenizer, variant.priors, variant._source = tokenizer, {}, self
        for derived in ("end_tokens", "_control_strings"):
            vars(variant).pop(derived, None)
        return variant

    @cached_property
    def end_tokens(self) -> set[int]:
        configured = getattr(self.architecture.model.generation_config, "eos_token_id", None)
        tokens = [
            *(configured if isinstance(configured, list) else [configured]),
            self.tokenizer.eos_token_id,
        ]
        return {token for token in tokens if token is not None}

    @cached_property
    def fingerprint(self) -> NDArray[np.float32]:
        blocks = self.architecture.blocks
        samples = [
            weight.detach().flatten()[:: max(1, weight.numel() // 32) | 1][:32].float().cpu()
            for block in (blocks[0], blocks[len(blocks) // 2], blocks[-1])
            for _, weight in sorted(block.named_parameters())
            if weight.ndim == 2 and not weight.is_meta
        ]
        return torch.cat(samples).numpy()

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.fingerprint.tobytes()).hexdigest()[:16]

    def tokens(self, text: str, special: bool = False) -> list[int]:
        with self._tokenizer_lock:
            return self.tokenizer.encode(text, add_special_tokens=special, verbose=False)

    def reply_tokens(self, text: str) -> list[int]:
        """The tokens of a reply that begins with `text`."""
        return self.tokens(self._defuse(text if self.tokenizer.chat_template else f" {text}"))

    def prompt_tokens(self, messages: Sequence[Message]) -> list[int]:
        messages = [message | {"content": self._defuse(message["content"])} for message in messages]
        if not self.tokenizer.chat_template:
            return self.tokens(plain_transcript(messages), special=True)
        try:
            text = self._render(messages)
        except TemplateError:
            text = ""
        # Some templates refuse a system message or two turns of one role, and some drop them silently.
        if not text or any(
            message["content"].strip() not in text for message in messages if message["role"] == "system"
        ):
            try:
                text = self._render(alternating(messages))
            except TemplateError as error:
                raise InputError(f"The chat template of {self.name} refused the messages: {error}") from error
        return self.tokens(text)

    def room_after(self, prompt: Sequence[int]) -> int:
        window = self.architecture.context_window
        if len(prompt) >= window:
            raise ContextOverflowError(
                f"The prompt has {len(prompt):,} tokens, and {self.name} holds {window:,} with its reply."
            )
        return window - len(prompt)

    def _render(self, messages: Sequence[Message]) -> str:
        return self.tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)

    @cached_property
    def _control_strings(self) -> list[str]:
        added = self.tokenizer.added_tokens_decoder.values()
        return [token.content for token in added if token.special and len(token.content) > 1]

    def _defuse(self, text: str) -> str:
        """Keep a control token that someone typed, such as <|im_end|>, from ending their turn."""
        for control in self._control_strings:
            text = text.replace(control, f"{control[0]}\u200b{control[1:]}")
        return text

    def _check_packing(self) -> None:
        """An untested architecture must give the same logits packed as it does alone."""
        model, prompts = self.architecture.model, [[3, 4, 5, 6, 7], [3, 8, 9, 10]]
        push = torch.zeros(self.architecture.width, device=self.architecture.device)
        try:
            pack = self.scheduler.pack(0, prompts)
            lanes = [pack.lane(0), pack.lane(1), pack.lane(1, push)]
            pack.advance(list(zip(lanes, [[7], [10], [10]], strict=True)))
            packed = pack.advance([(lane, [11]) for lane in lanes])[0][-1].float()
        except (TypeError, ValueError, RuntimeError, IndexError, AttributeError, KeyError) as error:
            raise unsupported(model.config, f"a packed forward pass failed ({first_line(error)})") from error
        alone = model(input_ids=torch.tensor([[*prompts[1], 11]], device=push.device)).logits[0, -1].float()
        tolerance = 1e-3 if self.architecture.dtype == torch.float32 else 0.1
        if (packed - alone).norm() > tolerance * alone.norm():
            raise unsupported(model.config, "it gives other logits when prompts are packed")


_shared: WeakValueDictionary[tuple[Any, ...], LocalModel] = WeakValueDictionary()
_newest: list[LocalModel] = []  # outlives its users, so that short-lived chat models do not reload it


def shared_model(model: Any, tokenizer: Any = None, device: str | None = None, dtype: str | None = None) -> LocalModel:
    named = isinstance(model, str | os.PathLike)
    if named:
        device = device or _best_device()
        dtype = dtype or _best_dtype(device)
        key: tuple[Any, ...] = (os.path.realpath(model) if os.path.isdir(model) else model, device, dtype)
    elif tokenizer is None:
        raise InputError("A loaded model needs its tokenizer: pass tokenizer= too.")
    else:
        key = (id(model),)
    with loading_weights:
        local = _shared.get(key)
        if local is None:
            parts = _load(os.fspath(model), tokenizer, *key[1:]) if named else (model, tokenizer)
            local = _shared[key] = LocalModel(*parts)
            local.own_tokenizer = local.tokenizer if tokenizer is None else None
        if named:
            _newest[:] = [local]
        if tokenizer is None:
            if local.own_tokenizer is None:
                local.own_tokenizer = AutoTokenizer.from_pretrained(model)
            tokenizer = local.own_tokenizer
        if tokenizer is local.tokenizer:
            return local
        if (variant := _shared.get((*key, id(tokenizer)))) is None:
            variant = _shared[*key, id(tokenizer)] = local.with_tokenizer(tokenizer)
        return variant


def _best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def _best_dtype(device: str) -> str:
    if device.startswith("cuda"):
        return "bfloat16" if torch.cuda.is_available() and torch.cuda.is_bf16_supported() else "float16"
    return "float16" if device == "mps" else "float32"


def _load(source: str, tokenizer: Any, device: str, dtype: str) -> tuple[Any, Any]:
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"The device {device!r} is not usable: {first_line(error)}") from error
    try:
        config = AutoConfig.from_pretrained(source)
        require_decoder_only(config)
        tokenizer = tokenizer or AutoTokenizer.from_pretrained(source)
        model = AutoModelForCausalLM.from_pretrained(source, dtype=getattr(torch, dtype), device_map=device)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load {source!r} as a hub id or a model folder: {first_line(error)}") from error
    return model, tokenizer
