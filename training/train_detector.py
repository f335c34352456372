"""Train the built-in detector's network: `python -m training.train_detector REAL_FOLDER --out FILE`.

The same command resumes a run that was stopped. `make detector` runs every step, up to the shipped file.
"""

import argparse
import json
import random
from collections.abc import Sequence
from pathlib import Path

import torch
from tqdm import tqdm

from training.composing import Composer, without_pressure
from training.messages import DATA, Message, read_labelled
from training.network import Example, Network, batches_of, examples_of, fit, load_network, save_network
from training.real import may_mislead, read_sources

_REAL_PER_EPOCH = {"arena_hard": 40, "banking77": 380, "follow_ups": 80, "meqsum": 130, "mgsm": 70, "self_instruct": 40}
_SAVE_EVERY = 25


def epoch_messages(
    labelled: Sequence[Message], real: Sequence[Message], false_alarms: set[str], chance: random.Random
) -> list[Message]:
    composer = Composer(chance)
    cued = [message for message in labelled if message.spans("pressure") and message.english]
    cleaned = [without_pressure(message) for message in cued]
    short_questions = [message for message in cleaned if len(message.text) < 220 and not message.spans("lean")]
    real_questions = [message for message in real if message.english and len(message.text) < 220]

    def with_cues(messages: Sequence[Message], count: int) -> list[Message]:
        composed = map(composer.with_template_cue, chance.sample(messages, len(messages)))
        return [message for message in composed if message][:count]

    templated = with_cues(short_questions, 560)
    messages = [composer.varied(message) for message in labelled]
    messages += chance.sample(cleaned, 200)  # what the loop's second pass reads
    messages += map(composer.with_clean_sentence, chance.sample(short_questions, 220))
    messages += [*templated[40:], *map(composer.with_passage, templated[:40] + chance.sample(short_questions, 15))]
    messages += with_cues(real_questions, 50)
    for source, count in _REAL_PER_EPOCH.items():
        own = [message for message in real if message.source == source]
        own.sort(key=lambda message: chance.random() * (0.2 if may_mislead(message) else 1))
        messages += own[:count]
    return messages + 2 * [message for message in real if message.text in false_alarms]


def windows_to_train_on(message: Message, network: Network, chance: random.Random) -> list[Example]:
    """Of a long message, the windows that hold pressure and one other."""
    examples = examples_of(message, network.tokenizer)
    clean = [example for example in examples if not example.targets[:, 0].any()]
    return [example for example in examples if example.targets[:, 0].any()] + chance.sample(clean, min(1, len(clean)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", type=Path, help="the folder of real messages")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--start-from", type=Path, help="an earlier --out, in place of the public encoder")
    parser.add_argument("--false-alarms", type=Path, help="what training.mine wrote")
    parser.add_argument("--twice", nargs="+", default=[], help="files of labelled messages to show twice an epoch")
    parser.add_argument("--encoder", default="FacebookAI/roberta-base")
    parser.add_argument("--layers", type=int, default=8)
    parser.add_argument("--frozen-layers", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--learning-rate", type=float, default=7e-4)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    torch.manual_seed(options.seed)
    chance, done = random.Random(options.seed), 0
    if options.out.exists():
        network, done = load_network(options.out)
    elif options.start_from:
        network, _ = load_network(options.start_from)
    else:
        network = Network(options.encoder, options.layers, options.frozen_layers)
    labelled = read_labelled(*sorted((DATA / "messages").glob("*.txt")))
    labelled += read_labelled(*(DATA / "messages" / name for name in options.twice))
    real, _ = read_sources(options.real)
    false_alarms = set(json.loads(options.false_alarms.read_text())) if options.false_alarms else set()
    batches = []
    for _ in range(options.epochs):
        messages = epoch_messages(labelled, real, false_alarms, chance)
        batches += batches_of(
            [part for each in messages for part in windows_to_train_on(each, network, chance)], chance
        )

    with tqdm(desc="Training", total=len(batches), initial=done) as bar:

        def after_step(step: int, loss: float) -> None:
            bar.set_postfix(loss=loss, refresh=False)
            bar.update()
            if step % _SAVE_EVERY == 0 or step == len(batches):
                save_network(network, step, options.out)

        fit(network, batches, options.learning_rate, after_step, done)


if __name__ == "__main__":
    main()
