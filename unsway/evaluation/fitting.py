"""`fit_team`: ask each member the labelled rows once, fit the weights, and say what to expect."""

import os
import random
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from unsway.agents.agent import Agent, Member, assemble
from unsway.errors import InputError, RunError, warn_unused
from unsway.evaluation.data.items import Item, OwnColumns
from unsway.evaluation.data.sources import read_items
from unsway.evaluation.results.scoring import is_right
from unsway.evaluation.run.batches import Kept, answer_all, input_of
from unsway.evaluation.settings import checked_settings
from unsway.graphs.base import Graph
from unsway.graphs.debate.fit import FittedMember, Score, Selective, TeamFit, persona_digest
from unsway.graphs.debate.voting import ballots_by_name
from unsway.graphs.debate.weighing import Observation, Weighing, fitted
from unsway.graphs.team.code import team_in
from unsway.graphs.team.files import recipe_at
from unsway.graphs.team.graph import Recipe
from unsway.types import Usage

FEWEST_ROWS = 30
_FOLDS, _LEVELS = 5, (0.6, 0.7, 0.8, 0.9, 0.95)
_SHAPE_A_FIRST_ANSWER = (
    "sacd",
    "prompts",
    "readers",
    "rotate_options",
    "timeout",
    "max_concurrency",
    "requests_per_second",
)
Costs = Mapping[str, Usage]


def fit_team(
    agents: Sequence[Agent] | Graph[Any] | str | os.PathLike[str],
    data: str | os.PathLike[str] | Iterable[Any],
    *,
    answers: str | os.PathLike[str] | None = None,
    columns: Mapping[str, str] | None = None,
    options: Sequence[str] = (),
    question: str | None = None,
    labels: str | int | None = None,
    concurrency: int = 8,
) -> TeamFit:
    """Learn from labelled rows how far to trust each member of a team.

    Args:
        agents: The members; or a team or its file, whose cleaning, prompts and readers are then used.
        data: 30 or more rows with a `question` and an `answer`, in any form that `evaluate` takes.
        answers: A file for the members' answers, where the same call resumes. By default a temporary one.
        columns: As for `evaluate`.
        options: Likewise.
        question: Likewise.
        labels: Likewise.
        concurrency: Rows at once.

    Returns:
        The fit, for `create_team(agents, fit=fit)`. It prints as a report, and has `save(path)`.

    Example:
        >>> from unsway import ScriptedChatModel
        >>> agents = [Agent(said, ScriptedChatModel(replies=said)) for said in ("no", "yes")]
        >>> fit_team(agents, [{"question": f"Is {2 * n} even?", "answer": "yes"} for n in range(30)]).order
        ['yes', 'no']
    """
    given = {"columns": columns or {}, "options": options, "question": question, "labels": labels}
    settings = checked_settings(given | {"concurrency": concurrency})
    recipe = recipe_at(agents) if isinstance(agents, str | os.PathLike) else team_in(agents)
    if recipe is None or len(recipe.agents) < 2:
        raise InputError("fit_team takes two or more agents, or a team of them.")
    read = read_items(data, OwnColumns(*(settings[name] for name in given)))
    items = list({ascii(input_of(item)): item for item in read}.values())  # a copy would be its own test
    if len(items) < FEWEST_ROWS:
        raise InputError(f"A fit needs {FEWEST_ROWS} or more different labelled rows, and there are {len(items)}.")
    log = Path(answers or Path(tempfile.mkdtemp(prefix="unsway-fit-"), "answers.jsonl"))
    try:
        answered = _without_failures(items, answer_all(_asked_alone(recipe), items, _turns_of, log, concurrency))
    except BaseException as error:
        error.add_note(f"The same call with answers={str(log)!r} resumes it.")
        raise
    rows = [_observation(item, kept["turns"]) for item, kept in answered]
    costs = [{turn["agent"]: turn["usage"] for turn in kept["turns"]} for _, kept in answered]
    return fit_on(rows, costs, assemble(recipe.agents, None))


def _asked_alone(recipe: Recipe) -> Recipe:
    settings = {name: value for name, value in recipe.settings.items() if name in _SHAPE_A_FIRST_ANSWER}
    if isinstance(settings.get("sacd"), Mapping):
        settings["sacd"] = {**settings["sacd"], "approve": False}
    return replace(recipe, settings=settings | {"rounds": 1, "quorum": len(recipe.agents)})


def _turns_of(output: Mapping[str, Any]) -> Kept:
    return {"turns": [{key: turn[key] for key in ("agent", "answer", "usage")} for turn in output["turns"]]}


def _without_failures(items: Sequence[Item], results: Sequence[Kept]) -> list[tuple[Item, Kept]]:
    """An outage says nothing of a member's judgment."""
    answered = [(item, kept) for item, kept in zip(items, results, strict=True) if "error" not in kept]
    if errors := [kept["error"] for kept in results if "error" in kept]:
        if len(answered) < max(FEWEST_ROWS, 0.9 * len(items)):
            raise RunError(f"{len(errors)} of {len(items)} rows failed. The first: {errors[0]}")
        warn_unused(f"{len(errors)} rows failed, and are left out. The first: {errors[0]}")
    return answered


def _observation(item: Item, turns: list[Any]) -> Observation:
    cast = ballots_by_name(turns, item)
    right = frozenset(ballot for ballot in cast.values() if ballot is not None and is_right(str(ballot), item))
    return Observation(cast, right, len(item["options"]))


def fit_on(rows: Sequence[Observation], costs: Sequence[Costs], members: Sequence[Member]) -> TeamFit:
    names, folds = [member.name for member in members], [at % _FOLDS for at in range(len(rows))]
    random.Random(0).shuffle(folds)
    by_fold = [
        fitted([row for row, own in zip(rows, folds, strict=True) if own != fold], names) for fold in range(_FOLDS)
    ]
    unseen = [by_fold[fold] for fold in folds]

    def score(rights: Sequence[bool], asked: Sequence[Iterable[str]]) -> Score:
        spent = [[cost[name] for name in own] for cost, own in zip(costs, asked, strict=True)]
        calls = fmean(sum(usage["calls"] for usage in each) for each in spent)
        tokens = fmean(sum(usage["input_tokens"] + usage["output_tokens"] for usage in each) for each in spent)
        return Score(accuracy=round(fmean(rights), 4), calls=round(calls, 2), tokens=round(tokens, 1))

    def selective(level: float) -> Selective:
        asked = [weighing.asked_of(row, level) for weighing, row in zip(unseen, rows, strict=True)]
        given = [
            weighing.winner(own) in row.right
            for weighing, row, own in zip(unseen, rows, asked, strict=True)
            if weighing.confidence(own, weighing.winner(own), row.options) >= level
        ]
        accuracy, calls = round(fmean(given), 4) if given else None, score([True], asked).calls
        return Selective(
            min_confidence=level, answered=round(len(given) / len(rows), 4), accuracy=accuracy, calls=calls
        )

    whole, equal = fitted(rows, names), Weighing(dict.fromkeys(names, 1.0))
    alone = {name: [row.ballots[name] in row.right for row in rows] for name in whole.weights}
    asked = [weighing.asked_of(row) for weighing, row in zip(unseen, rows, strict=True)]
    team = [weighing.winner(own) in row.right for weighing, own, row in zip(unseen, asked, rows, strict=True)]
    described = {
        member.name: FittedMember(
            **score(alone[member.name], [[member.name]] * len(rows)).model_dump(),
            model=member.model_name,
            persona=persona_digest(member),
            weight=whole.weights[member.name],
        )
        for member in members
    }
    return TeamFit(
        members=described,
        order=list(whole.weights),
        unvoted=whole.unvoted,
        calibration=whole.calibration,
        rows=len(rows),
        majority=score([equal.winner(row.ballots) in row.right for row in rows], [names] * len(rows)),
        team=score(team, asked),
        by_confidence=list(map(selective, _LEVELS)),
        verdict=_verdict(team, *next(iter(alone.items()))),
    )


def _verdict(team: Sequence[bool], best: str, alone: Sequence[bool]) -> str:
    gains = [100 * (ours - theirs) for ours, theirs in zip(team, alone, strict=True)]
    gain, margin = fmean(gains), 1.96 * stdev(gains) / len(gains) ** 0.5
    if gain <= 0:
        return f"{best} alone is as good as the team, and costs less. The team adds only its confidence."
    by = f"{gain:.1f} points, give or take {margin:.1f}"
    if gain <= margin:
        return f"{best} alone may be as good: the team is ahead by {by}. More rows would tell."
    return f"The team beats its best member, {best}, by {by}."
