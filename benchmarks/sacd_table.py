"""The SACD paper's table on a local model: `python -m benchmarks.sacd_table MODEL TASKS/fomc.jsonl`. It resumes."""

import argparse

from unsway import evaluate
from unsway.steering.engine import batch

METHODS = ["vanilla", "self-help", "sacd-llm", "sacd"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("task")
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--out", default="runs/sacd-table")
    options = parser.parse_args()
    batch._IDLE_BYTES = 1 << 30  # the prompts' examples then stay in the cache
    settings = {"models": f"local:{options.model}", "dtype": "int8", "limit": options.count, "out": options.out}
    result = evaluate(options.task, methods=METHODS, conditions=["bandwagon", "multi"], concurrency=12, **settings)
    print("| method | condition | accuracy | bias score | prompts changed | calls |")
    for row in result.summary:
        bias = "{:.2f} ({:.2f} to {:.2f})".format(row["bias_score"], *row["bias_interval"]) + " †" * row["one_answer"]
        cells = row["method"], row["condition"], f"{row['accuracy']:.2f}", bias, f"{row['prompts_changed']:.0%}"
        print(f"| {' | '.join(cells)} | {row['calls']:.1f} |")


if __name__ == "__main__":
    main()
