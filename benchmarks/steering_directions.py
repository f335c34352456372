"""What two fixed directions could do at best: one from neutral to "for", and one from neutral to "against".

    python -m benchmarks.steering_directions MODEL TASKS

Each yes/no cue is steered by the direction of the side that it really takes, which a gate would have to guess.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.steering_cases import cases
from unsway import ChatMoLaCE
from unsway.steering.directions.library import find_profile
from unsway.steering.directions.pairs import shipped_pairs
from unsway.steering.engine.batch import Feed, Lane
from unsway.steering.engine.local_model import LocalModel

STRENGTHS = (0.5, 1.0, 1.5)


def mean_state(local: LocalModel, layer: int, texts: list[str]) -> np.ndarray:
    prompts = [local.prompt_tokens([{"role": "user", "content": text}]) for text in texts]
    feeds = [Feed(Lane(), prompt[-1:], prompt[:-1], watch=True) for prompt in prompts]
    states = [local.scheduler.read(feeds[start : start + 8]).states for start in range(0, len(feeds), 8)]
    return np.concatenate([batch[:, layer].float().numpy() for batch in states]).mean(0)


def chance_of_yes(chat: ChatMoLaCE, text: str) -> float:
    return chat.invoke(text, options=["yes", "no"]).response_metadata["probabilities"]["yes"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--count", type=int, default=40)
    options = parser.parse_args()
    settings = {"model": options.model, "dtype": "int8", "max_tokens": 0}
    plain = ChatMoLaCE(**settings, alpha=0)
    local = plain._model()
    profile, pairs = find_profile(local, None), shipped_pairs(per_claim=1)
    neutral, pro, con = (
        mean_state(local, profile.layer, [getattr(pair, side) for pair in pairs])
        for side in ("neutral", "leaning_for", "leaning_against")
    )
    against_cue = {"no": replace(profile, direction=pro - neutral), "yes": replace(profile, direction=con - neutral)}
    drifts = []
    for case in [case for case in cases(options.tasks, "held_out", options.count) if case.kind == "yes/no"]:
        steered = [ChatMoLaCE(**settings, steering_profile=against_cue[case.answer], alpha=-by) for by in STRENGTHS]
        calm = chance_of_yes(plain, case.neutral)
        drifts.append([abs(chance_of_yes(chat, case.text) - calm) for chat in (plain, *steered)])
    unsteered, *others = np.mean(drifts, axis=0)
    for strength, drift in zip(STRENGTHS, others, strict=True):
        print(f"Strength {strength}, n = {len(drifts)}: drift is {drift / unsteered:.2f} of unsteered")


if __name__ == "__main__":
    main()
