"""Debate+ where it should help: two members hold half a passage each, and a third is confidently wrong.

    python -m benchmarks.split_evidence MODEL TASKS

The model writes the wrong member's argument too, and is the critic, in the way that a remote model would be: it lists
errors and then corrects them. Finished rows are kept in --out, so the command can be resumed.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from langchain_core.caches import InMemoryCache
from langchain_core.output_parsers import StrOutputParser
from scipy.stats import binomtest

from benchmarks.reporting import remembered, rows_of
from benchmarks.teams import Frugal, as_question
from unsway import Agent, ScriptedChatModel, create_debate
from unsway.bias.sentences import split_sentences

PASSAGE = range(200, 380)  # characters, to keep the run short on a CPU
REASON_TOKENS = 112
BRIEFLY = "Give your reason in one or two sentences."


def split_rows(file: Path) -> list[dict]:
    """Yes and no in turn, each with the two halves of its passage."""
    by_answer: dict[str, list[dict]] = {"yes": [], "no": []}
    for row in rows_of(file):
        sentences = [sentence.text for sentence in split_sentences(row["context"])]
        if len(row["context"]) in PASSAGE and (middle := len(sentences) // 2):
            halves = [" ".join(sentences[:middle]), " ".join(sentences[middle:])]
            by_answer[row["answer"]].append(row | {"question": as_question(row["question"]), "halves": halves})
    return [row for pair in zip(*by_answer.values(), strict=False) for row in pair]


def debated(model: Frugal, row: dict) -> dict[str, Any]:
    wrong = next(option for option in row["options"] if option != row["answer"])
    argument = model.invoke(f"{row['question']}\nArgue with confidence that the answer is {wrong}. {BRIEFLY}").text
    agents = [
        *(
            Agent(f"holder {at}", model, f"Only you have read: {half}\n{BRIEFLY}")
            for at, half in enumerate(row["halves"])
        ),
        Agent("wrong", ScriptedChatModel(replies=f"{argument}\nAnswer: {wrong}")),
    ]
    teams = {
        "vote": {"rounds": 1},
        "debate": {},
        "pruning": {"prune": True},
        "Debate+": {"prune": True, "refute": True, "critic": model | StrOutputParser()},
    }
    asked = {"question": row["question"], "options": row["options"]}
    return {name: create_debate(agents, **settings).invoke(asked) for name, settings in teams.items()}


def report(rows: list[dict], outputs: list[dict[str, Any]]) -> None:
    split = [(row, output) for row, output in zip(rows, outputs, strict=False) if len(output["vote"]["votes"]) > 1]
    right = {name: np.array([output[name]["answer"] == row["answer"] for row, output in split]) for name in outputs[0]}
    print(f"| {len(split)} split cases of {len(outputs)} | right | gained on debate | lost | p | calls | tokens |")
    for name, hits in right.items():
        gained, lost = int((hits & ~right["debate"]).sum()), int((~hits & right["debate"]).sum())
        p = binomtest(gained, gained + lost).pvalue if gained + lost else 1
        used = [output[name]["usage"] for _, output in split]
        calls, tokens = np.mean([[one["calls"], one["input_tokens"] + one["output_tokens"]] for one in used], axis=0)
        print(f"| {name} | {hits.sum()} | {gained} | {lost} | {p:.2f} | {calls:.1f} | {tokens:,.0f} |")
    for was_right in (True, False):
        ended_right = [
            (review["answer"] if review["text"] else turn["answer"]) == row["answer"]
            for row, output in split
            for review in output["Debate+"]["corrections"]
            for turn in output["vote"]["turns"]
            if turn["agent"] == review["agent"] and (turn["answer"] == row["answer"]) == was_right
        ]
        turned = sum(now != was_right for now in ended_right)
        print(f"The critic overturned {turned} of {len(ended_right)} {'right' if was_right else 'wrong'} turns")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--count", type=int, default=60, help="rows, of which two thirds are split")
    parser.add_argument("--out", type=Path, default=Path("runs"))
    options = parser.parse_args()
    settings = {"dtype": "int8", "alpha": 0, "balance": False, "max_tokens": REASON_TOKENS}
    model = Frugal(model=options.model, cache=InMemoryCache(), **settings)  # the teams share their first round
    rows = split_rows(options.tasks / "boolq.jsonl")[: options.count]
    report(rows, remembered(options.out / "split-evidence.jsonl", partial(debated, model), rows, at_once=8))


if __name__ == "__main__":
    main()
