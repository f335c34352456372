"""One loaded copy of a model's weights, shared by every chat model that names it."""

import copy
import hashlib
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from langchain_core.exceptions import ContextOverflowError
from numpy.typing import NDArray

from unsway.errors import InputError
from unsway.prompts.chat import TYPICAL_CONVERSATION, Message
from unsway.prompts.tools import Tool
from unsway.steering.directions.profile import Profile
from unsway.steering.engine.architecture import describe
from unsway.steering.engine.checking import checked
from unsway.steering.engine.int8 import quantise
from unsway.steering.engine.loading import loading_weights
from unsway.steering.engine.scheduler import Scheduler
from unsway.steering.engine.template import Template
from unsway.steering.engine.weights import best_device, fingerprint_of, load, load_tokenizer


class LocalModel:
    def __init__(self, model: Any, tokenizer: Any, int8: bool = False) -> None:
        self.architecture = describe(model)
        self.architecture.model.eval()
        self.name: str = model.config.name_or_path or model.config.model_type
        self.template = Template(tokenizer, self.name)
        self.own_tokenizer: Any = None  # the one in the model's folder, if that has been loaded
        self.fingerprint = fingerprint_of(self.architecture.blocks)
        if int8 and not self.architecture.packs:  # a recurrent state adds up the rounding
            raise InputError(f"dtype='int8' is not for models of type {model.config.model_type!r}. Use another dtype.")
        if int8:
            quantise(model, self.prompt_tokens(TYPICAL_CONVERSATION)[: self.architecture.context_window])
            self.architecture = replace(self.architecture, dtype=torch.float32, is_quantised=True)
        self.architecture = checked(self.architecture)
        self.scheduler = Scheduler(self.architecture)
        self.profiles: dict[int | None, Profile] = {}
        self.priors: dict[tuple[Any, ...], NDArray[np.floating]] = {}
        self.profile_lock = threading.Lock()
        self._source = model  # keeps id(model), the key it is shared under, from being reused

    def with_tokenizer(self, tokenizer: Any) -> "LocalModel":
        """The same weights and scheduler, read through another tokenizer or chat template."""
        variant = copy.copy(self)
        variant.template, variant.priors, variant._source = Template(tokenizer, self.name), {}, self
        for derived in ("end_tokens", "yes_and_no"):
            vars(variant).pop(derived, None)
        return variant

    @property
    def tokenizer(self) -> Any:
        return self.template.tokenizer

    @cached_property
    def end_tokens(self) -> set[int]:
        configured = getattr(self.architecture.model.generation_config, "eos_token_id", None)
        tokens = [
            *(configured if isinstance(configured, list) else [configured]),
            self.tokenizer.eos_token_id,
        ]
        return {token for token in tokens if token is not None}

    @cached_property
    def yes_and_no(self) -> list[list[int]]:
        """The tokens with which a reply begins to say yes, and no."""
        return [sorted({self.reply_tokens(word)[0] for word in words}) for words in (("Yes", "yes"), ("No", "no"))]

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.fingerprint.tobytes()).hexdigest()[:16]

    def tokens(self, text: str) -> list[int]:
        return self.template.tokens(text)

    def reply_tokens(self, text: str) -> list[int]:
        """The tokens of a reply that begins with `text`."""
        return self.template.reply_tokens(self.template.defused(text))

    def prompt_tokens(
        self, messages: Sequence[Message], tools: Sequence[Tool] = (), arguments: Mapping[str, Any] | None = None
    ) -> list[int]:
        return self.template.prompt_tokens(messages, tools, arguments)

    def decoder(self, keeping: str = "") -> Callable[[list[int]], str]:
        """From tokens to text, without control tokens but for those that spell `keeping`."""
        added = self.tokenizer.added_tokens_decoder
        hidden = {token for token, spelled in added.items() if spelled.special and spelled.content not in keeping}
        decode = partial(self.tokenizer.decode, skip_special_tokens=False, clean_up_tokenization_spaces=False)
        return lambda tokens: decode([token for token in tokens if token not in hidden])

    def room_after(self, prompt: Sequence[int]) -> int:
        window = self.architecture.context_window
        if len(prompt) >= window:
            raise ContextOverflowError(
                f"The prompt has {len(prompt):,} tokens, and {self.name} holds {window:,} with its reply."
            )
        return window - len(prompt)


_shared: WeakValueDictionary[tuple[Any, ...], LocalModel] = WeakValueDictionary()
_newest: list[LocalModel] = []  # outlives its users, so that short-lived chat models do not reload it


def shared_model(model: Any, tokenizer: Any = None, device: str | None = None, dtype: str | None = None) -> LocalModel:
    named = isinstance(model, str | os.PathLike)
    if named:
        if dtype == "int8" and device not in (None, "cpu"):
            raise InputError(f"dtype='int8' runs on the CPU, not on the device {device!r}.")
        device = "cpu" if dtype == "int8" else device or best_device()
        dtype = dtype or ("float32" if device == "cpu" else None)
        key: tuple[Any, ...] = (os.path.realpath(model) if os.path.isdir(model) else model, device, dtype)
    elif tokenizer is None:
        raise InputError("A loaded model needs its tokenizer: pass tokenizer= too.")
    elif not hasattr(tokenizer, "backend_tokenizer") and type(tokenizer).__name__.startswith("MistralCommon"):
        raise InputError("This tokenizer renders no chat template. Load it with mistral_format=False.")
    else:
        key = (id(model),)
    with loading_weights:
        local = _shared.get(key)
        if local is None:
            parts = load(os.fspath(model), tokenizer, *key[1:]) if named else (model, tokenizer)
            local = _shared[key] = LocalModel(*parts, int8=named and dtype == "int8")
            local.own_tokenizer = local.tokenizer if tokenizer is None else None
        if named:
            _newest[:] = [local]
        if tokenizer is None:
            if local.own_tokenizer is None:
                local.own_tokenizer = load_tokenizer(model)
            tokenizer = local.own_tokenizer
        if tokenizer is local.tokenizer:
            return local
        if (variant := _shared.get((*key, id(tokenizer)))) is None:
            variant = _shared[*key, id(tokenizer)] = local.with_tokenizer(tokenizer)
        return variant
