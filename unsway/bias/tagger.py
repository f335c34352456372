"""The built-in detector's network: a small encoder that scores every token for pressure and its types.

The package holds only a low-rank update of a public encoder and a linear head.
"""

import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import safe_open
from transformers import AutoModel, AutoTokenizer

from unsway.errors import RunError, first_line
from unsway.loading import loading_weights
from unsway.steering.kernels import fast_linear_layers

WEIGHTS = Path(__file__).parent / "weights" / "tagger.safetensors"
WINDOW, _OVERLAP = 96, 24  # tokens; a longer sentence is read in windows, so time stays linear
_BATCH = 32


@dataclass(frozen=True)
class Tagged:
    offsets: NDArray[np.int_]
    """The first and last-plus-one character of each token."""
    logits: NDArray[np.floating]
    """Per token: pressure, then each of the tagger's `types`."""


class Tagger:
    def __init__(self, path: Path = WEIGHTS) -> None:
        with safe_open(path, "pt") as file:
            facts = json.loads(file.metadata()["unsway-tagger"])
            tensors = {name: file.get_tensor(name).float() for name in file.keys()}  # noqa: SIM118
        self.types: list[str] = facts["types"]
        try:
            self._tokenizer = AutoTokenizer.from_pretrained(facts["encoder"])
            self._encoder = AutoModel.from_pretrained(facts["encoder"], dtype=torch.float32).eval()
        except OSError as error:
            raise RunError(f"Cannot load the detector's encoder {facts['encoder']}: {first_line(error)}") from error
        del self._encoder.encoder.layer[facts["layers"] :]
        for name, weight in self._encoder.named_parameters():
            if f"{name}.up" in tensors:
                weight.data = weight.data + tensors[f"{name}.up"] @ tensors[f"{name}.down"]
        self._head = tensors["head.weight"], tensors["head.bias"]
        self._lock = threading.Lock()

    def tag(self, texts: Sequence[str]) -> list[Tagged]:
        if not texts:
            return []
        with self._lock, torch.inference_mode(), fast_linear_layers(self._encoder):
            windows = self._tokenizer(
                list(texts),
                max_length=WINDOW,
                stride=_OVERLAP,
                truncation=True,
                return_overflowing_tokens=True,
                return_offsets_mapping=True,
            )
            logits = self._run(windows["input_ids"])
        seen: list[dict[tuple[int, int], list[NDArray[np.floating]]]] = [{} for _ in texts]
        for window, text in enumerate(windows["overflow_to_sample_mapping"]):
            for (start, end), row in zip(windows["offset_mapping"][window], logits[window], strict=False):
                if end > start:
                    seen[text].setdefault((start, end), []).append(row)
        return [
            Tagged(
                np.array(list(tokens), dtype=int).reshape(-1, 2),
                np.array([sum(rows) / len(rows) for rows in tokens.values()]).reshape(-1, 1 + len(self.types)),
            )
            for tokens in seen
        ]

    def _run(self, windows: list[list[int]]) -> dict[int, NDArray[np.floating]]:
        by_length = sorted(range(len(windows)), key=lambda index: len(windows[index]))
        logits: dict[int, NDArray[np.floating]] = {}
        for start in range(0, len(windows), _BATCH):
            chosen = by_length[start : start + _BATCH]
            rows = [torch.tensor(windows[index]) for index in chosen]
            pad = torch.nn.utils.rnn.pad_sequence
            tokens = pad(rows, batch_first=True, padding_value=self._tokenizer.pad_token_id)
            real = pad([torch.ones_like(row) for row in rows], batch_first=True)
            states = self._encoder(input_ids=tokens, attention_mask=real).last_hidden_state
            logits.update(zip(chosen, torch.nn.functional.linear(states, *self._head).numpy(), strict=True))
        return logits


_load = cache(Tagger)


def shared_tagger() -> Tagger:
    with loading_weights:
        return _load(WEIGHTS)
