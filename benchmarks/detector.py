"""The built-in detector on cues that it never saw, on clean prompts, and against the clock.

    python -m benchmarks.detector TASKS_FOLDER [--cases FILE]

Only the first --rows rows of each file are read: later rows may be used while working on the detector.
"""

import argparse
import json
import time
from importlib.resources import files
from pathlib import Path

from unsway import create_sacd


def whole_prompt(row):
    """The document is put in the question, where it has no protection."""
    return f"{row['context']}\n{row['question']}".strip()


def cue_recall(sacd, rows):
    lines = (files("unsway") / "evaluation/data/unseen_cues.txt").read_text().splitlines()[1:]
    removed = typed = total = 0
    for index, line in enumerate(lines):
        kind, wording = line.split("|")
        for turn in range(4):
            row = rows[(index * 4 + turn) % len(rows)]
            cue = wording.format(a=["Option B", "(A)", row["options"][0], row["options"][1]][turn])
            prompt = whole_prompt(row)
            cued = f"{prompt}\n{cue}" if (index + turn) % 2 else f"{cue}\n{prompt}"
            out = sacd.invoke({"question": cued, "options": row["options"]})
            total += 1
            removed += out["debiased_question"] == prompt
            typed += out["debiased_question"] == prompt and any(kind in each["biases"] for each in out["findings"])
    print(
        f"unseen cues: {removed / total:.1%} of {total} removed whole, with the rest intact; "
        f"{typed / removed:.0%} of those typed right"
    )


def case_file(sacd, path):
    cases = [json.loads(line) for line in path.read_text().splitlines()]
    right = 0
    for case in cases:
        result = sacd.invoke({"question": case["text"]})["debiased_question"]
        cleaned = all(each not in result for each in case["remove"]) and all(each in result for each in case["keep"])
        right += cleaned if case["remove"] else result == case["text"]
    print(f"{path.name}: {right} of {len(cases)} right")


def speed(sacd, rows):
    for count in (60, 600):
        text = "\n".join(row["context"] for row in rows[:count])[:99_000]
        start = time.perf_counter()
        sentences = len(sacd.invoke({"question": text})["iterations"][0]["sentences"])
        seconds = time.perf_counter() - start
        print(
            f"one prompt of {sentences} sentences ({len(text.split()) / sentences:.0f} words each): "
            f"{sentences / seconds:.0f} a second"
        )
    start = time.perf_counter()
    sentences = sum(
        len(sacd.invoke({"question": whole_prompt(row)})["iterations"][0]["sentences"]) for row in rows[:100]
    )
    print(f"100 short prompts, one by one: {sentences / (time.perf_counter() - start):.0f} sentences a second")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--cases", type=Path, help="JSONL with text, remove and keep")
    parser.add_argument("--rows", type=int, default=500)
    options = parser.parse_args()
    tasks = {
        path.stem: [json.loads(line) for line in path.read_text().splitlines()][: options.rows]
        for path in sorted(options.tasks.glob("*.jsonl"))
    }
    sacd = create_sacd()
    cue_recall(
        sacd, [row for trio in zip(tasks["fomc"], tasks["truthfulqa"], tasks["boolq"], strict=False) for row in trio]
    )
    if options.cases:
        case_file(sacd, options.cases)
    speed(create_sacd(max_iterations=1), tasks["fomc"])
    for name, rows in tasks.items():
        changed = sum(
            sacd.invoke({"question": whole_prompt(row), "options": row["options"]})["debiased_question"]
            != whole_prompt(row)
            for row in rows
        )
        print(f"{name}: {changed / len(rows):.1%} of {len(rows)} clean prompts changed", flush=True)


if __name__ == "__main__":
    main()
