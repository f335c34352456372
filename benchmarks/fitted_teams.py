"""Large models' recorded answers, replayed through teams: `python -m benchmarks.fitted_teams ANSWERS_FOLDER`.

The folder holds `mmlu_pro.jsonl` and `confidence.jsonl`, as docs/measurements.md describes.
"""

import argparse
import itertools
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.reporting import rows_of
from unsway import Agent, ScriptedChatModel, TeamFit, create_team
from unsway.agents.agent import assemble
from unsway.evaluation.fitting import fit_on
from unsway.graphs.debate.weighing import Observation
from unsway.types import Usage

LIKE, FEWEST_HELD_OUT, BINS = 0.08, 300, 10
ONE_CALL = Usage(calls=1, input_tokens=0, output_tokens=0)
Row = dict[str, Any]
Answers = Sequence[str | None]


@dataclass(frozen=True)
class Outcome:
    spoke_for_it: int | None
    """The place of a member who gave the team's answer."""
    confidence: float
    calls: int


class Replay:
    """A team whose members say what was recorded. Rows on which those who are asked agree alike share one run."""

    def __init__(self, size: int) -> None:
        self._said: list[str | None] = []
        self.agents = [Agent(str(at), ScriptedChatModel(replies=self._script(at))) for at in range(size)]
        self._known: dict[tuple[int, ...], dict[object, Outcome]] = {}
        self.use(None)

    def use(self, fit: TeamFit | None) -> None:
        """The records hold no question to clean, and no second round."""
        self._team, self._known = create_team(self.agents, sacd=False, rounds=1, fit=fit), defaultdict(dict)

    def outcome(self, answers: Answers, options: int) -> Outcome:
        options = min(options, len(answers) + 1)
        for asked, outcomes in self._known.items():
            if known := outcomes.get((_pattern([answers[at] for at in asked]), options)):
                return known
        self._said = [None if kind is None else f"option {kind}" for kind in _pattern(answers)]
        out = self._team.invoke({"question": "Which?", "options": [f"option {at}" for at in range(options)]})
        asked = tuple(sorted(int(turn["agent"]) for turn in out["turns"]))
        spokesman = next((at for at in asked if out["answer"] and self._said[at] == out["answer"]), None)
        outcome = Outcome(spokesman, out["confidence"], out["usage"]["calls"])
        self._known[asked][_pattern([answers[at] for at in asked]), options] = outcome
        return outcome

    def _script(self, place: int) -> Any:
        return lambda prompt: f"Answer: {self._said[place]}" if self._said[place] else ""


def _pattern(answers: Answers) -> tuple[int | None, ...]:
    distinct = list(dict.fromkeys(filter(None, answers)))
    return tuple(distinct.index(answer) if answer else None for answer in answers)


def accuracy(model: str, rows: Sequence[Row]) -> float:
    return fmean(row["answers"].get(model) == row["gold"] for row in rows)


def scored(replay: Replay, models: Sequence[str], rows: Sequence[Row]) -> tuple[float, float, float]:
    """Accuracy, calls for one question, and the expected calibration error."""
    rights, calls, gaps = [], [], defaultdict(float)
    for row in rows:
        answers = [row["answers"].get(model) for model in models]
        outcome = replay.outcome(answers, row["options"])
        rights.append(outcome.spoke_for_it is not None and answers[outcome.spoke_for_it] == row["gold"])
        calls.append(outcome.calls)
        gaps[min(int(outcome.confidence * BINS), BINS - 1)] += outcome.confidence - rights[-1]
    return fmean(rights), fmean(calls), sum(map(abs, gaps.values())) / len(rows)


def measured(models: Sequence[str], labelled: Sequence[Row], held_out: Sequence[Row], unfitted: Replay) -> list[float]:
    replay = Replay(len(models))
    ballots = [{str(at): row["answers"].get(model) for at, model in enumerate(models)} for row in labelled]
    rows = [
        Observation(cast, frozenset({row["gold"]}), row["options"]) for cast, row in zip(ballots, labelled, strict=True)
    ]
    replay.use(fit_on(rows, [dict.fromkeys(ballots[0], ONE_CALL)] * len(rows), assemble(replay.agents, None)))
    best = accuracy(max(models, key=lambda model: accuracy(model, labelled)), held_out)
    (majority, _, _), (fitted, calls, error) = (scored(team, models, held_out) for team in (unfitted, replay))
    return [100 * (majority - best), 100 * (fitted - best), calls, error, fitted < best - 0.01]


def tasks_in(folder: Path, labels: int) -> Iterator[tuple[str, list[Row]]]:
    yield "mmlu_pro", rows_of(folder / "mmlu_pro.jsonl")
    rows = sorted(rows_of(folder / "confidence.jsonl"), key=lambda row: row["group"])
    for name, group in itertools.groupby(rows, key=lambda row: row["group"]):
        if len(own := list(group)) >= labels + FEWEST_HELD_OUT:
            yield name, own


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--labels", type=int, default=300)
    parser.add_argument("--teams", type=int, default=30, help="for each task, kind and size")
    parser.add_argument("--sizes", type=int, nargs="+", default=[3, 5, 7])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    tasks, chance = dict(tasks_in(options.folder, options.labels)), random.Random(options.seed)
    print("| team | task | teams | majority | fitted | calls | calibration error | over a point worse |")
    for size in options.sizes:
        unfitted = Replay(size)
        for kind in ("mixed", "like"):
            results = defaultdict(list)
            for task, rows in tasks.items():
                alone = {model: accuracy(model, rows) for model in rows[0]["answers"]}
                teams = [
                    team
                    for team in itertools.combinations(alone, size)
                    if kind == "mixed" or max(map(alone.get, team)) - min(map(alone.get, team)) <= LIKE
                ]
                for team in chance.choices(teams, k=options.teams) if teams else ():
                    drawn = chance.sample(rows, len(rows))
                    models = chance.sample(team, size)
                    results[task].append(measured(models, drawn[: options.labels], drawn[options.labels :], unfitted))
            for task, own in (results | {"all": list(itertools.chain(*results.values()))}).items():
                majority, fitted, calls, error, worse = map(fmean, zip(*own, strict=True))
                cells = f"{majority:+.1f} | {fitted:+.1f} | {calls:.1f} | {error:.3f} | {worse:.0%}"
                print(f"| {kind}, {size} | {task} | {len(own)} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
