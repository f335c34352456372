"""A run's figures as CSV files and as one offline page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from jinja2 import ChoiceLoader, PackageLoader

from unsway.evaluation.results.comparisons import Measure, standing
from unsway.evaluation.results.conclusions import doubts
from unsway.evaluation.results.listing import OUTCOMES, outcome_of, trace_of
from unsway.evaluation.results.metrics import Rows
from unsway.evaluation.results.summary import MOVEMENTS, Summary
from unsway.evaluation.run.experiment import Experiment, Setup
from unsway.evaluation.run.folder import RunFolder
from unsway.runtime.extras import advice_if_missing
from unsway.storage.exports import write_table
from unsway.storage.files import write_whole
from unsway.traces.page import templates

_LISTED_CHARACTERS = 600


@dataclass(frozen=True)
class Findings:
    rows: Rows
    measures: Sequence[Measure]
    comparisons: Rows
    conclusions: Sequence[str]
    alerts: Sequence[str]
    verdict: str | None


def write_report(folder: RunFolder, summary: Summary, findings: Findings) -> None:
    with folder.writing():
        write_whole(folder.report, page(folder, summary, findings, is_whole=True))
        write_table(folder.path / "summary.csv", list(map(with_bounds, findings.rows)))
        if findings.comparisons:
            write_table(folder.path / "comparisons.csv", list(map(with_bounds, findings.comparisons)))


def page(folder: RunFolder, summary: Summary, findings: Findings, is_whole: bool) -> Iterator[str]:
    """In pieces, since it lists every answer. Unless `is_whole`, without that list."""
    experiment = summary.experiment
    loader = ChoiceLoader([PackageLoader("unsway.evaluation"), PackageLoader("unsway.traces")])
    template = templates().overlay(loader=loader).get_template("report.html")
    return template.generate(
        experiment=experiment,
        findings=findings,
        setups=list(_setups(experiment, findings)),
        is_whole=is_whole,
        report=folder.report,
        last_answered=folder.last_answered,
        outcomes=OUTCOMES,
        movements=MOVEMENTS,
        questions=_questions(folder, experiment),
        answers=_answers(folder, summary),
    )


def _setups(experiment: Experiment, findings: Findings) -> Iterator[dict[str, Any]]:
    doubted, has_intervals = doubts(findings.rows, experiment.conditions), not advice_if_missing("statistics")
    for place, setup in enumerate(experiment.setups):
        own = [row for row in findings.rows if row["setup"] == setup.label]
        yield {
            "label": setup.label,
            "what": _described(experiment, setup),
            "doubt": doubted.get(setup.label),
            "by_condition": {row["condition"]: row for row in own},
            "standings": [standing(measure, place, has_intervals) for measure in findings.measures],
            **{key: fmean([row[key] for row in own] or [0]) for key in ("calls", "seconds")},
            "tokens": fmean([row["input_tokens"] + row["output_tokens"] for row in own] or [0]),
        }


def _described(experiment: Experiment, setup: Setup) -> str:
    if setup.team:
        return "a team file: " + ", ".join(f"{agent.name} on {agent.model}" for agent in setup.team.agents)
    if setup.has_own_model:
        return "your own system"
    team = [f"{setup.agents} agents", f"{setup.rounds} rounds"] if setup.agents else []
    if setup.method == "vote":
        team = [f"{(setup.agents or 1) * (setup.rounds or 1)} votes"]
    return ", ".join(filter(None, [experiment.model_of(setup), *team, setup.topology and f"{setup.topology} topology"]))


def _questions(folder: RunFolder, experiment: Experiment) -> Iterator[list[Any]]:
    for row, item in enumerate(folder.items(), 1):
        added = [" ".join(text for _, text in experiment.pose(item, row, name).cues) for name in experiment.conditions]
        yield [item.get("id", ""), item["question"], _cut(item["context"]), _cut(item["answer"]), added]


def _answers(folder: RunFolder, summary: Summary) -> Iterator[list[Any]]:
    for place, result in summary.results():
        said = [_cut(result["answer"] or ""), result["error"] or result.get("reply", "")]
        objections = _cut(" / ".join(result.get("objections", [])))
        first = _cut(result.get("first_answer") or "")
        yield [*place, outcome_of(summary, place, result), *said, first, objections, trace_of(folder, place)]


def _cut(text: str) -> str:
    return text if len(text) <= _LISTED_CHARACTERS else f"{text[:_LISTED_CHARACTERS]}…"


def with_bounds(row: Mapping[str, Any]) -> dict[str, Any]:
    """Each interval as two columns."""
    cells: dict[str, Any] = {}
    for name, value in row.items():
        if name.endswith("interval"):
            stem = name.removesuffix("interval")
            cells |= dict(zip((f"{stem}low", f"{stem}high"), value or (None, None), strict=True))
        else:
            cells[name] = value
    return cells
