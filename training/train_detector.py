"""Train one of the detector's two updates: `python -m training.train_detector messages|turns REAL --work FOLDER`.

The same command resumes a run that was stopped. `make detector` runs both, and then fits the confidences.
"""

import argparse
import random
from collections.abc import Sequence
from pathlib import Path

import torch
from tokenizers import Tokenizer
from tqdm import tqdm

from training.epochs import Epochs
from training.examples import Example
from training.network import UPPER, Update, export
from unsway.bias.detect.network import DISPUTES, OUTPUTS, WEIGHTS
from unsway.runtime.onnx_sessions import open_session

_BATCH_TOKENS, _SAVE_EVERY = 1024, 50
_EPOCHS = {"messages": 2, "turns": 3}
_LEARNING_RATES = {"messages": 4e-4, "turns": 8e-4}
_COLUMNS = {"messages": slice(DISPUTES), "turns": slice(DISPUTES, None)}


def batches_of(examples: Sequence[Example], chance: random.Random) -> list[list[Example]]:
    """Examples of like length go together, so that little is padded."""
    batches: list[list[Example]] = [[]]
    for example in sorted(examples, key=lambda each: len(each.ids) + chance.random() * 6):
        if len(example.ids) * (len(batches[-1]) + 1) > _BATCH_TOKENS:
            batches.append([])
        batches[-1].append(example)
    chance.shuffle(batches)
    return batches


def first_weights(part: str, work: Path) -> Update:
    update = Update(len(OUTPUTS[_COLUMNS[part]]))
    update.start_from(UPPER if part == "messages" else work / "base-turns.onnx")
    if part == "turns":  # the base's outputs are: disputes, pressure, a rival answer, evidence
        with torch.no_grad():
            update.head.weight[2], update.head.bias[2] = update.head.weight[1].clone(), update.head.bias[1].clone()
            update.head.weight[1], update.head.bias[1] = 0, -3
    return update


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=list(_EPOCHS))
    parser.add_argument("real", type=Path, help="the folder of real messages")
    parser.add_argument("--work", type=Path, required=True, help="holds base-turns.onnx, and the run so far")
    options = parser.parse_args()
    torch.manual_seed(0)
    part, chance, saved = options.part, random.Random(0), options.work / f"{options.part}.pt"
    update, lower, done = first_weights(part, options.work), open_session(WEIGHTS / "lower.onnx"), 0
    trained = {name: weight for name, weight in update.named_parameters() if weight.requires_grad}
    optimiser = torch.optim.AdamW(trained.values(), betas=(0.9, 0.98))
    if saved.exists():
        done, weights, moments = torch.load(saved)
        update.load_state_dict(weights, strict=False)
        optimiser.load_state_dict(moments)
    epochs = Epochs(options.real, Tokenizer.from_file(str(WEIGHTS / "tokenizer.json")), chance)
    epoch = epochs.of_messages if part == "messages" else epochs.of_turns
    batches = [batch for _ in range(_EPOCHS[part]) for batch in batches_of(epoch(), chance)]

    def loss_of(batch: Sequence[Example]) -> torch.Tensor:
        logits = update.read_batch([torch.from_numpy(lower.run(None, {"ids": [each.ids]})[0][0]) for each in batch])
        targets, weights = (
            torch.nn.utils.rnn.pad_sequence([torch.from_numpy(rows[:, _COLUMNS[part]]) for rows in of_batch], True)
            for of_batch in ([each.targets for each in batch], [each.weights for each in batch])
        )
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum")
        return loss / _BATCH_TOKENS

    for step in tqdm(range(done + 1, len(batches) + 1), part, mininterval=30):
        progress = step / len(batches)
        optimiser.param_groups[0]["lr"] = _LEARNING_RATES[part] * min(progress / 0.02, 1, (1 - progress) / 0.7)
        loss_of(batches[step - 1]).backward()
        torch.nn.utils.clip_grad_norm_(trained.values(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        if step % _SAVE_EVERY == 0 or step == len(batches):
            torch.save((step, trained, optimiser.state_dict()), saved)
    export(update, WEIGHTS / f"{part}.onnx")


if __name__ == "__main__":
    main()
