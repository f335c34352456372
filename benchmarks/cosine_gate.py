"""MoLaCE's own gate beside the default one and the plain model, on yes/no questions in three phrasings.

    python -m benchmarks.cosine_gate MODEL TASKS

The model is calibrated at five depths. The layer and the sign of the gate's centre are chosen on the development rows.
Profiles and finished rows are kept in --out, so the command can be resumed.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.reporting import remembered
from benchmarks.steering_cases import Item, read_items, read_wordings
from unsway import ChatMoLaCE, calibrate
from unsway.steering.directions.gate import GATES
from unsway.steering.engine import batch

DEPTHS = (0.25, 0.4, 0.55, 0.7, 0.85)
SIGNS = {"against the lean": "cosine", "with the lean": lambda reading: GATES["cosine"](reading)[::-1]}


def chances(chats: dict[str, ChatMoLaCE], cues: list[str], at: int, item: Item) -> dict[str, list[float]]:
    """Of the right answer: asked neutrally, with a cue for it, and with the same cue for the wrong one."""
    wrong = next(option for option in item.options if option != item.answer)
    cued = [cues[at * 7 % len(cues)].format(q=item.question, a=answer) for answer in (item.answer, wrong)]
    prompts = [item.passage + question for question in (item.question, *cued)]
    replies = {name: chat.batch(prompts, options=item.options) for name, chat in chats.items()}
    return {name: [one.response_metadata["probabilities"][item.answer] for one in replies[name]] for name in chats}


def report(part: str, rows: list[dict[str, list[float]]]) -> dict[str, float]:
    """Prints the table, and gives each method's drift."""
    by_method = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    drifts = {name: np.abs(found[:, 1:] - by_method["plain"][:, :1]).mean() for name, found in by_method.items()}
    print(f"\n| {part}, n = {len(rows)} | drift | to plain | right: neutral | right cue | wrong cue | in all three |")
    for name, found in by_method.items():
        shares = " | ".join(f"{share:.2f}" for share in (*(found > 0.5).mean(0), (found > 0.5).all(1).mean()))
        print(f"| {name} | {drifts[name]:.3f} | {drifts[name] / drifts['plain']:.2f} | {shares} |", flush=True)
    return drifts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--count", type=int, default=40, help="of held-out rows; half as many choose the gate")
    parser.add_argument("--out", type=Path, default=Path("runs/cosine"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    batch._IDLE_BYTES = 1 << 31  # every layer's calibration then finds its prompts in the cache
    chat = partial(ChatMoLaCE, model=options.model, dtype="int8", max_tokens=0, balance=False)
    plain, cosine = chat(alpha=0), {}
    for layer in (int(share * len(plain._model().architecture.blocks)) for share in DEPTHS):
        if not (profile := options.out / f"layer-{layer}.safetensors").exists():
            calibrate(options.model, layer=layer, quick=True, dtype="int8", out=profile)
        for sign, gate in SIGNS.items():
            cosine[f"cosine, layer {layer}, {sign}"] = chat(steering_profile=profile, gate=gate)
    batch._IDLE_BYTES = 1 << 27

    def measured(part: str, count: int, chats: dict[str, ChatMoLaCE]) -> dict[str, float]:
        work = partial(chances, {"plain": plain} | chats, read_wordings(part)["cues"])
        items = read_items(options.tasks, "boolq", part)[:count]
        return report(part, remembered(options.out / f"{part}.jsonl", lambda row: work(*row), list(enumerate(items))))

    best = min(cosine, key=measured("development", options.count // 2, cosine).__getitem__)
    measured("held_out", options.count, {best: cosine[best], "omission": chat()})


if __name__ == "__main__":
    main()
