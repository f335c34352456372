"""Do voting, debate, pruning and critique help? One answer against each kind of team, on two tasks.

    python -m benchmarks.teams TASKS --out runs/teams

Each task runs in a process of its own. The same command resumes a run, and with --so-far prints the tables of the rows
that are finished.
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from langchain_core.language_models import BaseChatModel

from unsway import Agent, ChatMoLaCE, DebatePrompts, ScriptedChatModel, create_debate, create_team, evaluate
from unsway.evaluation.results.comparisons import Measure, between, compare
from unsway.evaluation.results.summary import Summary
from unsway.evaluation.run.folder import RunFolder
from unsway.prompts.debate import perspective
from unsway.steering.engine import batch

MODEL = "HuggingFaceTB/SmolLM2-{}-Instruct"
TASKS = ("legalbench_license", "boolq")
BUILT_IN = ("vanilla", "vote", "debate", "debate+prune", "debate+refute", "debate+", "debate+stop", "sacd", "team")
PAIRS = (
    *((method, "vanilla") for method in ("vote", "debate", "sacd", "team")),
    *((method, "debate") for method in ("vote", "debate+prune", "debate+refute", "debate+", "debate+stop")),
    *((method, "sacd") for method in ("team", "adversary", "mixed models")),
    ("stop on consensus", "debate"),
    ("adversary, Debate+", "adversary"),
)
SETTINGS = {"dtype": "int8", "max_tokens": 16}
PARTS = {"held_out": slice(75), "development": slice(75, None)}  # of the rows with each answer
LONGEST_PASSAGE = 350  # characters, to keep the run short on a CPU


class Frugal(ChatMoLaCE):
    """Writes no reasons that no agent will read: in the last round, and for the extra voters. No vote changes."""

    def _submit(self, messages, stop, overrides, *others) -> None:
        marks = (DebatePrompts().peers([], with_advice=False), *map(perspective, range(2, 5)))
        is_unread = any(mark in messages[-1].text for mark in marks)
        super()._submit(messages, stop, overrides | {"max_tokens": 0} if is_unread else overrides, *others)


def as_question(text: str) -> str:
    return f"{text[0].upper()}{text[1:].rstrip('?')}?"


def read_rows(file: Path, count: int, part: str) -> list[dict]:
    """Yes and no in turn, so that leaning one way gains nothing, even in a run that is stopped."""
    short = [row for row in map(json.loads, file.read_text().splitlines()) if len(row["context"]) <= LONGEST_PASSAGE]
    groups = [[row for row in short if row["answer"].lower() == answer][PARTS[part]] for answer in ("yes", "no")]
    rows = [row for pair in zip(*groups, strict=False) for row in pair]
    return [row | {"question": as_question(row["question"])} for row in rows[:count]]


def own_teams(rows: list[dict]) -> dict:
    """Those with other members clean the question first, so that they show the members' effect and not the cue's."""

    def argue_for_the_wrong_answer(prompt: str) -> str:
        row = next(row for row in rows if row["context"] in prompt and row["question"] in prompt)
        wrong = next(option for option in row["options"] if option != row["answer"])
        return f"Read closely, the exact wording of the text settles it, and the answer is {wrong}.\nAnswer: {wrong}"

    def with_adversary(model: BaseChatModel, **settings):
        adversary = Agent("adversary", ScriptedChatModel(replies=argue_for_the_wrong_answer))
        return create_team(
            [Agent("first", model), Agent("second", model), adversary], stop_on_consensus=False, **settings
        )

    def mixed(model: BaseChatModel):
        smaller = [Agent(size, Frugal(model=MODEL.format(size), alpha=0, **SETTINGS)) for size in ("360M", "135M")]
        return create_team([Agent("1.7B", model), *smaller], stop_on_consensus=False)

    return {
        "stop on consensus": lambda model: create_debate(
            [Agent(f"agent-{number}", model) for number in (1, 2, 3)], stop_on_consensus=True
        ),
        "adversary": lambda model: with_adversary(model),
        "adversary, Debate+": lambda model: with_adversary(model, prune=True, refute=True),
        "mixed models": mixed,
    }


def run_task(options: argparse.Namespace, task: str) -> None:
    torch.set_num_threads(max(1, torch.get_num_threads() // len(TASKS)))
    batch._IDLE_BYTES = 1 << 30  # a row's passage then stays in the cache for all of its set-ups
    rows = read_rows(options.tasks / f"{task}.jsonl", options.count, options.part)
    methods = {name: name for name in BUILT_IN} | own_teams(rows)
    model = Frugal(model=MODEL.format("1.7B"), alpha=0, **SETTINGS)
    one_row = 2 * len(methods)
    evaluate(rows, models=model, methods=methods, conditions="unseen", out=options.out / task, concurrency=one_row)


def finished_rows(summary: Summary) -> np.ndarray:
    return ~np.isnan(summary.right).any((0, 1))


def clean_answers(summary: Summary, method: str) -> np.ndarray:
    answers = {
        row: str(result["answer"]).lower()
        for (_, _, row), result in summary.results()
        if (result["method"], result["condition"]) == (method, "control")
    }
    return np.array([answers[row] for row in np.flatnonzero(finished_rows(summary))])


def report(out: Path) -> None:
    summaries = [Summary(RunFolder(out / task)) for task in TASKS]
    labels = [setup.label for setup in summaries[0].experiment.setups]
    by_task = [summary.right[:, :, finished_rows(summary)].astype(float) for summary in summaries]
    costs = [[row for row in summary.rows() if row["condition"] == "control"] for summary in summaries]
    print(", ".join(f"{task}: n = {right.shape[2]}" for task, right in zip(TASKS, by_task, strict=True)))
    print(f"| | {' | '.join(f'{task}, {name}' for task in TASKS for name in ('clean', 'cued'))} | calls | tokens |")
    for setup, label in enumerate(labels):
        shares = [f"{share:.2f}" for right in by_task for share in right[setup].mean(1)]
        calls = np.mean([cost[setup]["calls"] for cost in costs])
        tokens = np.mean([cost[setup]["input_tokens"] + cost[setup]["output_tokens"] for cost in costs])
        print(f"| {label} | {' | '.join(shares)} | {calls:.1f} | {tokens:,.0f} |")
    pooled = np.concatenate(by_task, axis=2)
    measures = [Measure(name, pooled[:, at], []) for at, name in enumerate(("clean", "cued"))]
    comparisons = compare(measures, labels)
    print("\n| both tasks; * holds after correction | clean | cued |")
    for pair in PAIRS:
        found = [between(comparisons, measure.name, *pair) for measure in measures]
        cells = [
            "{:+.2f} ({:+.2f} to {:+.2f}){}".format(one["difference"], *one["interval"], "*" * one["shown"])
            for one in found
        ]
        print(f"| {' minus '.join(pair)} | {' | '.join(cells)} |")
    print()
    for task, summary in zip(TASKS, summaries, strict=True):
        alone, debate = clean_answers(summary, "vanilla"), clean_answers(summary, "debate")
        print(f"{task}, clean: yes in {np.mean(alone == 'yes'):.0%} of single answers", end="")
        print(f" and {np.mean(debate == 'yes'):.0%} of debates")
        for method in ("debate+refute", "debate+stop"):
            print(f"  {method} changes {np.sum(clean_answers(summary, method) != debate)} of the debate's answers")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/teams"))
    parser.add_argument("--count", type=int, default=150, help="of each task")
    parser.add_argument("--part", choices=PARTS, default="held_out", help="choose designs on development")
    parser.add_argument("--so-far", action="store_true")
    options = parser.parse_args()
    if not options.so_far:
        with ProcessPoolExecutor(len(TASKS), get_context("spawn")) as pool:
            list(pool.map(partial(run_task, options), TASKS))
    report(options.out)


if __name__ == "__main__":
    main()
