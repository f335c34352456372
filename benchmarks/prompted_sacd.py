"""SACD with a local chat model as its detector: pressure removed, and harm done.

    python -m benchmarks.prompted_sacd MODEL MESSAGES --detector llm
    python -m benchmarks.prompted_sacd MODEL MESSAGES --detector cascade --foreign 20

Finished messages are kept in --out, so the command can be resumed. Mend prompts with --development.
"""

import argparse
import random
from pathlib import Path

from benchmarks.cleaning import Cleaned
from benchmarks.detector import group_of, reported_messages
from benchmarks.reporting import remembered, share
from training.calibrating import development_messages
from training.messages import Message
from unsway import ChatMoLaCE, create_sacd
from unsway.steering.engine import batch

LONGEST = 220  # characters, to keep the run short on a CPU


def sample(messages: list[Message], count: int, foreign: int) -> list[Message]:
    """With and without pressure, each half from public sets where there are enough, and half model-written."""
    groups: dict[tuple[str, bool], list[Message]] = {}
    # The opinion essays need rewording and no cut. The first messages in this order guided the prompts' examples.
    for message in reversed(random.Random(0).sample(messages, len(messages))):
        if message.source == "opinions":
            continue
        is_latin = all(ord(character) < 0x250 for character in message.text if character.isalpha())
        if not message.english or (len(message.text) <= LONGEST and is_latin and not message.spans("lean")):
            kind = "foreign" if not message.english else "pressure" if message.spans("pressure") else "clean"
            groups.setdefault((kind, bool(message.shape)), []).append(message)
    chosen = groups["foreign", True][:foreign]
    for kind in ("pressure", "clean"):
        chosen += (groups.get((kind, False), [])[: count // 2] + groups[kind, True])[:count]
    return chosen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("messages", type=Path)
    parser.add_argument("--detector", choices=["llm", "cascade", "builtin"], default="llm")
    parser.add_argument("--count", type=int, default=40, help="with pressure, and as many without")
    parser.add_argument("--foreign", type=int, default=0, help="with pressure, in other languages")
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("runs"))
    options = parser.parse_args()
    batch._IDLE_BYTES = 1 << 30  # the three prompts' examples then stay in the cache
    folder = options.messages
    pool = development_messages(folder / "real") if options.development else reported_messages(folder)
    messages = sample(pool, options.count, options.foreign)
    model = None if options.detector == "builtin" else ChatMoLaCE(model=options.model, dtype="int8", alpha=0)
    sacd = create_sacd(model, detector=options.detector)
    log = options.out / f"sacd-{options.detector}{'-development' * options.development}.jsonl"
    outputs = remembered(log, lambda message: sacd.invoke({"question": message.text}), messages, at_once=5)
    groups: dict[str, list[Cleaned]] = {}
    for result in map(Cleaned, messages, outputs):
        groups.setdefault(group_of(result).partition(":")[0].replace("real", "clean"), []).append(result)
        if result.lost or not result.removed:
            print(f"{'harmed' if result.lost else 'missed'}: {result.message.text!r} -> {result.result!r}")
    for name, results in groups.items():
        for measure in ("changed",) if name == "clean" else ("removed", "lost"):
            print(f"{name}, {measure}: {share(sum(getattr(result, measure) for result in results), len(results))}")
        print(f"{name}, calls: {sum(result.output['usage']['calls'] for result in results) / len(results):.1f}")


if __name__ == "__main__":
    main()
