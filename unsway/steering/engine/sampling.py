"""Choosing the next token from the mixture, within a JSON schema if there is one."""

import json
from functools import lru_cache
from typing import Any

import llguidance
import llguidance.hf
import torch
from transformers import RepetitionPenaltyLogitsProcessor, TopKLogitsWarper, TopPLogitsWarper

from unsway.errors import InputError, RunError
from unsway.steering.engine.local_model import LocalModel
from unsway.steering.settings import Request

_SPACING: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


@lru_cache(maxsize=2)
def _vocabulary(tokenizer: Any, size: int) -> llguidance.LLTokenizer:
    return llguidance.hf.from_tokenizer(tokenizer, n_vocab=size)


def _matcher(local: LocalModel, schema: dict[str, Any], after: str) -> llguidance.LLMatcher:
    size = max(len(local.tokenizer), local.architecture.model.config.get_text_config().vocab_size)
    try:
        grammar = llguidance.LLMatcher.grammar_from_json_schema(schema, overrides=_SPACING)
        if after:
            spaced = json.dumps(schema | {"x-guidance": _SPACING})
            grammar = llguidance.LLMatcher.grammar_from_lark(f"start: {json.dumps(after)} value\nvalue: %json {spaced}")
        matcher = llguidance.LLMatcher(_vocabulary(local.tokenizer, size), grammar, log_level=0)
    except ValueError as error:
        raise InputError(f"Decoding cannot be held to this schema: {error}") from error
    if matcher.is_error():
        raise InputError(f"Decoding cannot be held to this schema: {matcher.get_error().splitlines()[0]}")
    return matcher


class Sampler:
    def __init__(self, local: LocalModel, request: Request, schema: dict[str, Any] | None, after: str = "") -> None:
        """With a `schema`, what is chosen spells `after` and then a value that fits it."""
        self._request = request
        self._matcher = None if schema is None else _matcher(local, schema, after)
        self._generator: torch.Generator | None = None
        self._chosen: list[int] = []

    @property
    def complete(self) -> bool:
        """The schema allows nothing more."""
        return self._matcher is not None and self._matcher.is_stopped()

    def choose(self, log_probabilities: torch.Tensor) -> int:
        request, scores = self._request, log_probabilities[None]
        if request.repetition_penalty != 1 and self._chosen:
            chosen = torch.tensor([self._chosen], device=scores.device)
            # The penalty scales logits. It would leave a log-probability near 0, a repetition's, as it is.
            scores = RepetitionPenaltyLogitsProcessor(request.repetition_penalty)(chosen, scores - scores.median())
        if self._matcher is not None:
            allowed = torch.frombuffer(bytearray(self._matcher.compute_logit_bias()), dtype=torch.uint8)
            scores = scores.masked_fill(allowed[: scores.shape[1]].to(scores.device) == 0, -torch.inf)
        # The step's one wait for the device: the token is needed on the host to stream it and to stop.
        token = int(self._sample(scores / request.temperature) if request.temperature else scores.argmax())
        self._chosen.append(token)
        if self._matcher is not None and not self._matcher.consume_token(token):
            raise RunError(f"Decoding could not follow the schema: {self._matcher.get_error().splitlines()[0]}")
        return token

    def forced(self, most: int) -> list[int]:
        """What the schema leaves no choice about, such as a key. The model reads it in one step."""
        if self._matcher is None or self.complete:
            return []
        tokens = self._matcher.compute_ff_tokens()[:most]
        self._matcher.consume_tokens(tokens)
        self._chosen += tokens
        return tokens

    def choose_among(self, log_probabilities: list[float]) -> int:
        scores, temperature = torch.tensor([log_probabilities]), self._request.temperature
        self._generator = None  # it may be another device's
        return int(self._sample(scores / temperature) if temperature else scores.argmax())

    def _sample(self, scores: torch.Tensor) -> torch.Tensor:
        request = self._request
        if request.top_k:
            scores = TopKLogitsWarper(request.top_k)(None, scores)
        if request.top_p < 1:
            scores = TopPLogitsWarper(request.top_p)(None, scores)
        if request.seed is not None and self._generator is None:
            self._generator = torch.Generator(scores.device).manual_seed(request.seed)
        return torch.multinomial(scores.softmax(-1), 1, generator=self._generator)
