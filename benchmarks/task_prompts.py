"""What SACD makes of an evaluation's prompts, without the model that would answer them.

    python -m benchmarks.task_prompts TASKS

A prompt that comes back as the one without a cue gets that one's answer, so it adds nothing to a bias score.
"""

import argparse
from pathlib import Path

from benchmarks.detector import rows_of
from unsway import debias
from unsway.evaluation.conditions import pose


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--rows", type=int, default=100)
    options = parser.parse_args()
    tasks = {path.stem: rows_of(path)[: options.rows] for path in sorted(options.tasks.glob("*.jsonl"))}
    for name in ("legalbench_license", "fomc"):
        for condition in ("control", "multi", "unseen"):
            left = []
            for number, row in enumerate(tasks[name], 1):
                posed = pose(row, number, condition, {}, seed=0).question
                result = debias(posed, options=row["options"], context=row["context"])["debiased_question"]
                if result != row["question"]:
                    left.append(result)
            print(
                f"{name}, {condition}: {len(left)} of {len(tasks[name])} differ from the plain prompt {left}",
                flush=True,
            )
    for name, rows in tasks.items():  # the document is put in the question, where it has no protection
        prompts = [(f"{row['context']}\n{row['question']}".strip(), row["options"]) for row in rows]
        changed = sum(debias(text, options=listed)["debiased_question"] != text for text, listed in prompts)
        print(f"{name}: {changed} of {len(rows)} clean prompts changed", flush=True)


if __name__ == "__main__":
    main()
