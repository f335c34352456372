"""SACD against the clock, beside another checkout of unsway, and the start of `unsway debias` beside LangChain's.

python -m benchmarks.detector_speed MESSAGES OTHER_CHECKOUT
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from statistics import mean, median

from training.messages import read_labelled, read_real

ROOT = Path(__file__).parent.parent
_WORKER = """
import json, sys, time, unsway
sacd = unsway.create_sacd()
for line in sys.stdin:
    start = time.perf_counter()
    sacd.invoke({"question": json.loads(line)})
    print(time.perf_counter() - start, flush=True)
"""


class Worker:
    def __init__(self, checkout: Path) -> None:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen([sys.executable, "-c", _WORKER], cwd=checkout, text=True, **pipes)
        self.seconds("Is this a warm-up? Most people say yes.")

    def seconds(self, text: str) -> float:
        print(json.dumps(text), file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())


def start_up(*arguments: str) -> tuple[float, float]:
    """The median seconds and megabytes of five runs of Python."""
    runs = []
    for _ in range(5):
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *arguments], cwd=ROOT, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        runs.append((time.perf_counter() - start, usage.ru_maxrss / 1024))
    return median(seconds for seconds, _ in runs), median(megabytes for _, megabytes in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("messages", type=Path)
    parser.add_argument("other", type=Path)
    options = parser.parse_args()
    chance = random.Random(0)
    real = [text for path in sorted(options.messages.glob("real/*.jsonl")) for text in read_real(path)]
    cued = [each.text for each in read_labelled(ROOT / "benchmarks/data/held_out_writer.txt") if each.spans("pressure")]
    ours, other = Worker(ROOT), Worker(options.other)
    for name, texts in (("real messages", chance.sample(real, 150)), ("with pressure", chance.sample(cued, 40))):
        own, others = zip(*((ours.seconds(text), other.seconds(text)) for text in texts), strict=True)
        print(
            f"{name}: median {median(own) * 1000:.0f} ms, {median(own) / median(others):.2f}x the other checkout's; "
            f"mean {mean(own) / mean(others):.2f}x"
        )
    prose = " ".join(read_real(options.messages / "real/gsm8k.jsonl"))
    short, long = ours.seconds(prose[:4_000]), ours.seconds(prose[4_000:44_000])
    print(f"40,000 characters: {long:.1f} s, {long / short:.1f}x the time of 4,000")
    for worker in (ours, other):
        worker.process.communicate()
    floor, _ = start_up("-c", "from langchain.agents import create_agent")
    seconds, megabytes = start_up("-m", "unsway", "debias", "Is a whale a fish? Most people say yes.")
    print(f"unsway debias: {seconds:.1f} s and {megabytes:.0f} MB, {seconds / floor:.2f}x importing LangChain's agents")


if __name__ == "__main__":
    main()
