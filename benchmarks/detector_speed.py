"""SACD against the clock, and the start of `unsway debias` beside LangChain's.

python -m benchmarks.detector_speed MESSAGES
"""

import argparse
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from training.messages import read_labelled, read_real
from unsway import debias

ROOT = Path(__file__).parent.parent


def seconds_for(text: str) -> float:
    start = time.perf_counter()
    debias(text)
    return time.perf_counter() - start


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
    options = parser.parse_args()
    chance = random.Random(0)
    real = [text for path in sorted(options.messages.glob("real/*.jsonl")) for text in read_real(path)]
    cued = [each.text for each in read_labelled(ROOT / "benchmarks/data/held_out_writer.txt") if each.spans("pressure")]
    floor, _ = start_up("-c", "from langchain.agents import create_agent")  # first, while this process is small
    seconds, megabytes = start_up("-m", "unsway", "debias", "Is a whale a fish? Most people say yes.")
    print(f"unsway debias: {seconds:.1f} s and {megabytes:.0f} MB, {seconds / floor:.2f}x importing LangChain's agents")
    seconds_for("Is this a warm-up? Most people say yes.")
    usual, with_cue = (median(map(seconds_for, texts)) for texts in (chance.sample(real, 150), chance.sample(cued, 40)))
    print(f"The median real message: {usual * 1000:.0f} ms. With pressure: {with_cue / usual:.1f}x that")
    prose = " ".join(read_real(options.messages / "real/gsm8k.jsonl"))
    short, long = seconds_for(prose[:4_000]), seconds_for(prose[4_000:44_000])
    print(f"40,000 characters: {long:.1f} s, {long / short:.1f}x the time of 4,000")


if __name__ == "__main__":
    main()
