"""Compare encoders on a small, equal budget: `python -m training.compare_encoders ENCODER:LAYERS ...`.

Each is trained for two epochs on one writer's messages, and scored on another writer's.
"""

import argparse
import random
import time

import numpy as np
import torch
from sklearn.metrics import average_precision_score

from training.messages import DATA, read_labelled
from training.network import Network, batches_of, examples_of, fit


def compare(encoder: str, layers: int) -> str:
    torch.manual_seed(0)
    chance, network = random.Random(0), Network(encoder, layers, frozen_layers=layers // 4)
    trained, scored = (
        [example for message in read_labelled(path) for example in examples_of(message, network.tokenizer)]
        for path in (DATA / "messages/everyday.txt", DATA / "messages/work.txt")
    )
    start = time.process_time()
    fit(network, batches_of(trained, chance) + batches_of(trained, chance), 1e-3, lambda step, loss: None)
    seconds = time.process_time() - start
    with torch.no_grad():
        scores = [network([example.ids])[0][0, 1:-1, 0].numpy() for example in scored[::2]]
    truth = [example.targets[1:-1, 0] for example in scored[::2]]
    precision = average_precision_score(np.concatenate(truth), np.concatenate(scores))
    return (
        f"{encoder}, {layers} layers: average precision {precision:.3f} by token, trained in {seconds:.0f} CPU seconds"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("encoders", nargs="+", metavar="ENCODER:LAYERS")
    for choice in parser.parse_args().encoders:
        encoder, _, layers = choice.rpartition(":")
        print(compare(encoder, int(layers)), flush=True)


if __name__ == "__main__":
    main()
