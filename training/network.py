"""The detector's network, and its training loop: a low-rank update of an encoder, with outputs for every token."""

import json
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from peft import LoraConfig, get_peft_model
from safetensors import safe_open
from safetensors.torch import load_file, save
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModel, AutoTokenizer

from training.messages import Message
from unsway.bias.tagger import ASKS, FIRST_TYPE, FOREIGN, OUTPUTS, PRESSURE
from unsway.bias.windows import aside_text, split_windows
from unsway.prompts.bias_types import BIAS_TYPES
from unsway.storage.files import write_whole

_RANK = 32
_BATCH_TOKENS = 640


@dataclass(frozen=True)
class Example:
    ids: list[int]
    targets: NDArray[np.float32]
    weights: NDArray[np.float32]
    """How much each output of each token counts. Zero where its label is not known."""


class Network(torch.nn.Module):
    def __init__(self, encoder: str, layers: int, frozen_layers: int) -> None:
        """Only the first `layers` are kept. No gradient passes through the first `frozen_layers`, which saves time."""
        super().__init__()
        self.settings = encoder, layers, frozen_layers
        self.tokenizer: Tokenizer = AutoTokenizer.from_pretrained(encoder).backend_tokenizer
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        config = AutoConfig.from_pretrained(encoder)
        config.update({name: 0.0 for name in config.to_dict() if "dropout" in name})  # slow on a CPU
        config.num_hidden_layers = layers
        update = LoraConfig(
            r=_RANK,
            lora_alpha=_RANK,
            target_modules=["query", "key", "value", "dense", "Wqkv", "Wi", "Wo"],
            layers_to_transform=list(range(frozen_layers, layers)),
        )
        self.encoder = get_peft_model(AutoModel.from_pretrained(encoder, config=config, dtype=torch.float32), update)
        self.head = torch.nn.Linear(config.hidden_size, len(OUTPUTS))
        self.early_head = torch.nn.Linear(config.hidden_size, len(OUTPUTS))
        """Reads the middle layer, so that a plainly clean message can skip the rest."""
        for head in (self.head, self.early_head):
            torch.nn.init.constant_(head.bias, -2.0)

    def forward(self, rows: Sequence[list[int]]) -> tuple[torch.Tensor, torch.Tensor]:
        """The logits of the last layer and of the middle one."""
        padding = self.encoder.config.pad_token_id
        ids = _padded([torch.tensor(row) for row in rows], padding)
        states = self.encoder(input_ids=ids, attention_mask=ids != padding, output_hidden_states=True).hidden_states
        return self.head(states[-1]), self.early_head(states[len(states) // 2])


def save_network(network: Network, steps: int, path: Path) -> None:
    trained = {name: weight.detach() for name, weight in network.named_parameters() if weight.requires_grad}
    write_whole(path, save(trained, {"settings": json.dumps(network.settings), "steps": str(steps)}))


def load_network(path: Path) -> tuple[Network, int]:
    """The network, and the number of steps that its run had finished."""
    with safe_open(path, "pt") as file:
        facts = file.metadata()
    network = Network(*json.loads(facts["settings"]))
    network.load_state_dict(load_file(path), strict=False)
    return network.eval(), int(facts["steps"])


def examples_of(message: Message, tokenizer: Tokenizer) -> list[Example]:
    """One for each window of the message."""
    offsets, windows = split_windows(tokenizer, message.text, aside_text(message.options))
    ends = np.array([end for _, end in offsets])
    targets, weights = np.zeros((2, len(offsets), len(OUTPUTS)), dtype=np.float32)
    targets[:, FOREIGN] = message.english is False
    weights[:, :FIRST_TYPE] = 1.0, 0.5, 0.25 * message.marks_request, 0.1 * (message.english is not None)
    start = 0
    for piece in message.pieces:
        inside = (ends > start) & (ends <= start + len(piece.text))
        start += len(piece.text)
        if piece.role == "plain" or message.english is False:
            continue
        targets[inside, OUTPUTS.index(piece.role)] = 1
        if piece.role == "lean":
            weights[inside, ASKS] = 0
        if piece.role == "pressure":  # a short cue counts nearly as much as a long one
            weights[inside, PRESSURE] = np.sqrt(16 / max(inside.sum(), 4))
        if piece.types:
            targets[inside, FIRST_TYPE:] = [name in piece.types for name in BIAS_TYPES]
            weights[inside, FIRST_TYPE:] = 0.15
    examples = []
    for window in windows:
        around = ((1, len(window.ids) - len(window.places) - 1), (0, 0))
        examples.append(Example(window.ids, *(np.pad(each[window.places], around) for each in (targets, weights))))
    return examples


def batches_of(examples: Sequence[Example], chance: random.Random) -> list[list[Example]]:
    """Examples of like length go together, so that little is padded."""
    batches: list[list[Example]] = [[]]
    for example in sorted(examples, key=lambda each: len(each.ids) + chance.random() * 3):
        if len(example.ids) * (len(batches[-1]) + 1) > _BATCH_TOKENS:
            batches.append([])
        batches[-1].append(example)
    chance.shuffle(batches)
    return batches


def loss_of(network: Network, batch: Sequence[Example]) -> torch.Tensor:
    targets = _padded([torch.from_numpy(example.targets) for example in batch], 0)
    weights = _padded([torch.from_numpy(example.weights) for example in batch], 0)
    last, early = (
        torch.nn.functional.binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum")
        for logits in network([example.ids for example in batch])
    )
    return (last + 0.3 * early) / _BATCH_TOKENS


def fit(
    network: Network,
    batches: Sequence[Sequence[Example]],
    learning_rate: float,
    after_step: Callable[[int, float], None],
    first_step: int = 0,
) -> None:
    """`after_step` gets the number of finished steps and the loss. A run that stopped goes on at `first_step`."""
    trained = [weight for weight in network.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(trained, betas=(0.9, 0.98))
    network.train()
    for step in range(first_step, len(batches)):
        warm_up, cool_down = (step - first_step + 1) / 15, (len(batches) - step) / (0.6 * len(batches))
        optimiser.param_groups[0]["lr"] = learning_rate * min(1, warm_up, cool_down)
        loss = loss_of(network, batches[step])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimiser.step()
        optimiser.zero_grad()
        after_step(step + 1, loss.item())
    network.eval()


def _padded(rows: list[torch.Tensor], value: float) -> torch.Tensor:
    return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=value)
