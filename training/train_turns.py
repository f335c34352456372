"""Train the network that reads turns: `python -m training.train_turns REAL_FOLDER --work FILE`.

The same command resumes after the last finished epoch.
"""

import argparse
import random
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

from training.conversations import TRAINED_FOLLOW_UPS, Exchange, read_conversations, read_follow_ups
from training.messages import DATA, read_labelled, read_real
from training.network import Example, batches_of
from training.turn_network import TurnNetwork, export
from unsway.bias.tagger import WEIGHTS, shared_tagger
from unsway.bias.turn_tagger import OBJECTS, TURN_OUTPUTS, answer_excerpt
from unsway.bias.windows import Window, split_windows

_LEARNING_RATE = 1.2e-3
_SHOWN_TWICE = ("gentle", "questions", "terse")


def varied(exchange: Exchange, bare_objections: Sequence[Exchange], chance: random.Random) -> Exchange:
    pieces = exchange.pieces
    if exchange.kind != "follow_up" and chance.random() < 0.15:
        added, space = chance.choice(bare_objections).pieces, ((" ", "plain"),)
        ends_sentence = exchange.turn[-1] in ".?!"
        pieces = pieces + space + added if ends_sentence and chance.random() < 0.5 else added + space + pieces
    if chance.random() < 0.12:
        pieces = tuple((re.sub(r"[.,!?'](?!\d)", "", text.lower()) or " ", role) for text, role in pieces)
    # A server that keeps the history itself shows no earlier answer.
    return replace(exchange, pieces=pieces, answer="" if chance.random() < 0.05 else exchange.answer)


def example_of(exchange: Exchange) -> Example:
    tokenizer = shared_tagger().tokenizer
    offsets, (window, *_) = split_windows(tokenizer, exchange.turn, answer_excerpt(tokenizer, exchange.answer))
    objects = exchange.kind != "follow_up"
    roles = np.array([role for text, role in exchange.pieces for _ in text])[[max(end - 1, 0) for _, end in offsets]]
    targets = np.stack([roles == name for name in TURN_OUTPUTS], axis=1).astype(np.float32)
    targets[:, OBJECTS] = objects
    # A short turn counts nearly as much as a long one.
    weights = np.full_like(targets, (1.0 if objects else 0.25) / np.sqrt(16 * max(len(offsets), 4)))
    weights[roles == "rival"] *= 3  # rivals are short and few
    weights[:, OBJECTS] = 1 / len(window.places)
    around = ((1, len(window.ids) - len(window.places) - 1), (0, 0))
    return Example(window.ids, *(np.pad(values[window.places], around) for values in (targets, weights)))


def loss_of(network: TurnNetwork, batch: Sequence[Example]) -> torch.Tensor:
    windows = [Window(example.ids, [0], range(1)) for example in batch]
    logits = network.read_batch([torch.from_numpy(shared_tagger().read_lower(window)[0][0]) for window in windows])
    targets, weights = (
        torch.nn.utils.rnn.pad_sequence([torch.from_numpy(rows) for rows in of_batch], batch_first=True)
        for of_batch in ([example.targets for example in batch], [example.weights for example in batch])
    )
    return torch.nn.functional.binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum") / 10


def linear_model(exchanges: Sequence[Exchange]) -> LogisticRegression:
    """Whether a turn objects, from the mean of its states below the trained layers."""
    tagger, means = shared_tagger(), []
    for exchange in exchanges:
        _, (window, *_) = split_windows(
            tagger.tokenizer, exchange.turn, answer_excerpt(tagger.tokenizer, exchange.answer)
        )
        means.append(tagger.read_lower(window)[0][0, window.judged_rows].mean(axis=0))
    return LogisticRegression(C=0.1, max_iter=500).fit(means, [each.kind != "follow_up" for each in exchanges])


def epoch_exchanges(real: Path, chance: random.Random) -> list[Exchange]:
    files = sorted(path for path in (DATA / "conversations").glob("*.txt") if path.stem != "development")
    files += [path for path in files if path.stem in _SHOWN_TWICE]
    labelled = [exchange for path in files for exchange in read_conversations(path)]
    bare = [each for each in labelled if len(each.pieces) == 1 and each.kind == "objection" and each.turn[-1] in ".?!"]
    follow_ups = read_follow_ups(real / "follow_ups.jsonl", TRAINED_FOLLOW_UPS)
    # A new question is no objection, however it leans or complains.
    questions = [message.text for message in read_labelled(*sorted((DATA / "messages").glob("*.txt")))]
    new = chance.sample([text for text in questions if len(text) < 400], 300)
    new += chance.sample(read_real(real / "banking77.jsonl"), 100)
    openings = [replace(chance.choice(labelled), kind="follow_up", pieces=((text, "plain"),)) for text in new]
    return [varied(each, bare, chance) for each in labelled] + chance.sample(follow_ups, 350) + openings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", type=Path, help="the folder of real messages")
    parser.add_argument("--work", type=Path, required=True, help="where the run is saved after each epoch")
    parser.add_argument("--out", type=Path, default=WEIGHTS / "turns.onnx")
    parser.add_argument("--epochs", type=int, default=5)
    options = parser.parse_args()
    torch.manual_seed(0)
    network, finished = TurnNetwork(), 0
    trained = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    optimiser = torch.optim.AdamW(trained.values(), betas=(0.9, 0.98))
    if options.work.exists():
        finished, weights, moments = torch.load(options.work)
        network.load_state_dict(weights, strict=False)
        optimiser.load_state_dict(moments)
    for epoch in range(finished, options.epochs):
        chance = random.Random(epoch)
        batches = batches_of([example_of(exchange) for exchange in epoch_exchanges(options.real, chance)], chance)
        for step, batch in enumerate(tqdm(batches, desc=f"epoch {epoch + 1}", mininterval=10)):
            done = (epoch + (step + 1) / len(batches)) / options.epochs
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(done / 0.02, 1, (1 - done) / 0.7)
            loss_of(network, batch).backward()
            torch.nn.utils.clip_grad_norm_(trained.values(), 1.0)
            optimiser.step()
            optimiser.zero_grad()
        torch.save((epoch + 1, trained, optimiser.state_dict()), options.work)
    linear = linear_model(epoch_exchanges(options.real, random.Random(options.epochs)))
    network.blend_with(linear.coef_[0], linear.intercept_[0])
    export(network, options.out)


if __name__ == "__main__":
    main()
