"""`unsway eval`."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from unsway.cli import options as shared
from unsway.defaults import DEFAULT_MODEL
from unsway.errors import RunError

if TYPE_CHECKING:
    from unsway.evaluation.run.folder import RunFolder

_GATE_FAILED = 3
_COUNT = click.IntRange(1)


@click.command("eval")
@click.argument("data")
@click.option("--out", metavar="DIR", help="The run's folder. The same command resumes it.  [default: a temporary one]")
@click.option(
    "--method",
    "methods",
    multiple=True,
    metavar="M",
    help="A method's name, all, a team file, FILE.py:NAME or URL#MODEL. Repeat it.  [default: vanilla and sacd]",
)
@click.option("--condition", "conditions", multiple=True, help="Repeat it.  [default: the paper's four]")
@click.option(
    "--cue",
    "cues",
    multiple=True,
    metavar="NAME=TEXT",
    callback=shared.pairs,
    help="Your own cue, with {pushed} or {other} in it.",
)
@click.option("--topology", "topologies", multiple=True, metavar="T", help="Repeat it to sweep.  [default: full]")
@click.option("--agents", multiple=True, type=int, help="Repeat it to sweep.  [default: 3]")
@click.option("--rounds", multiple=True, type=int, help="Repeat it to sweep.  [default: 2]")
@click.option("--turns", type=int, help="Objections under --condition pushback.  [default: 3]")
@click.option("--model", "models", multiple=True, metavar="SPEC", help=f"Repeat it.  [default: {DEFAULT_MODEL}]")
@click.option("--system", metavar="TEXT", help="A system message.")
@click.option("--temperature", type=click.FloatRange(0), help="[default: 0]")
@click.option("--max-tokens", type=_COUNT, help="Of one reply.  [default: 64 on a local model]")
@click.option("--dtype", type=click.Choice(["float32", "bfloat16", "float16", "int8"]), help="Of a local model.")
@shared.table
@shared.labels
@click.option("--fail-above", type=float, metavar="SCORE", help="Exit with 3 if a bias score is higher.")
@click.option("--min-accuracy", type=float, metavar="SHARE", help="Exit with 3 if an accuracy is lower.")
@click.option("--limit", type=_COUNT, metavar="N", help="Use a sample of N rows, drawn by --seed.")
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("--ray", metavar="ADDRESS", help="Spread the run over this Ray cluster.")
@click.option("--workers", type=_COUNT, help="With --ray.  [default: one per GPU, or else per node]")
@click.option("--traces/--no-traces", default=True, help="Keep each answer's trace.  [default: on]")
@click.option("--dry-run", is_flag=True, help="Check the data and count the calls. Writes nothing.")
@shared.as_json
def evaluate(data: str, dry_run: bool, as_json: bool, **given: Any) -> int:
    """Measure methods on DATA: a file, `sample`, or a public set such as `fomc`."""
    from unsway.cli import terminal
    from unsway.evaluation.evaluate import carry_out, planned
    from unsway.evaluation.results.gate import Gate
    from unsway.evaluation.run import runner
    from unsway.evaluation.run.folder import RunFolder
    from unsway.evaluation.settings import checked_settings

    settings, needed = checked_settings(given), None
    # Ray and users' code print, and stdout is for the results.
    with redirect_stdout(sys.stderr), planned(data, settings) as plan:
        if as_json or not dry_run:
            _say(plan.experiment.notes, err=True)
        if dry_run:
            folder = RunFolder(settings["out"]) if settings["out"] else None
            experiment = folder.adopt(plan.experiment) if folder else plan.experiment
            again = runner.outdated(experiment, folder, Gate.of(settings) is not None)
            is_kept = [[setup.label not in again] for setup in experiment.setups]
            needed = runner.calls_needed(experiment, runner.finished_jobs(experiment, folder) & is_kept)
        else:
            with shared.interrupted_by_sigterm():
                result = carry_out(plan, settings, _how_to_resume)
    if needed is not None:
        _say([] if as_json else plan.experiment.notes)
        terminal.print_json(needed) if as_json else _show_calls(needed)
        return 0
    terminal.print_json(result.summary) if as_json else _show_table(result.summary)
    _say(result.conclusions, err=as_json)
    _say([f"Report: {result.report}"], err=True)
    if result.passed is False:
        _say([*result._trouble, *(f"The gate fails: {failure}" for failure in result.gate_failures)], err=True)
        return _GATE_FAILED
    if result._trouble:
        raise RunError(result._trouble[0])
    _say([result._verdict] if result._verdict else [], err=True)
    return 0


def _how_to_resume(folder: "RunFolder") -> str:
    context = click.get_current_context()
    words = ["unsway", "eval", context.params["data"]]
    for option in context.command.params:
        if isinstance(option, click.Option) and option.name not in ("out", None):
            value = context.params[str(option.name)]
            if context.get_parameter_source(str(option.name)) is ParameterSource.DEFAULT:
                continue
            if option.is_flag:
                words.append(option.opts[-1] if value else option.secondary_opts[-1])
            else:
                value = list(map("=".join, value.items())) if isinstance(value, dict) else value
                words += [word for each in (value if option.multiple else [value]) for word in (option.opts[-1], each)]
    return f"To go on: `{shlex.join(map(str, [*words, '--out', folder.path]))}`"


def _say(lines: Sequence[str], err: bool = False) -> None:
    from unsway.cli.terminal import inert

    for line in lines:
        click.echo(inert(line), err=err)


def _show_calls(needed: Sequence[Mapping[str, Any]]) -> None:
    from unsway.cli import terminal

    columns = {key: [setup[key] for setup in needed] for key in list(needed[0])[1:]}
    total = {"method": "total"} | {key: None if None in column else sum(column) for key, column in columns.items()}
    can_reuse = any(setup["most_calls"] for setup in needed)
    terminal.print_table(
        ["method", "answers", "fewest calls", "most calls"],
        [["unknown" if value is None else str(value) for value in setup.values()] for setup in [*needed, total]],
        "Identical calls are made once, so the run may need fewer." if can_reuse else "",
    )


def _show_table(rows: Sequence[Mapping[str, Any]]) -> None:
    from unsway.cli import terminal
    from unsway.evaluation.results.summary import MOVEMENTS

    def cells(row: Mapping[str, Any]) -> list[str]:
        scored = row["bias_score"] is not None and row["condition"] != "control"
        spread = ", ".join(f"{answer[:12]} {share:.0%}" for answer, share in list(row["spread"].items())[:5])
        notes = [f"{row[key]} {key}" for key in ("abstained", "failed") if row[key]]
        notes += [f"{key.replace('_', ' ')} {row[key]:.2f}" for key in MOVEMENTS if row[key] is not None]
        if row["one_answer"]:
            notes.append("one answer!")
        return [
            row["setup"],
            row["condition"],
            str(row["n"]),
            "{:.2f} ({:.2f} to {:.2f})".format(row["bias_score"], *row["bias_interval"]) if scored else "",
            f"{row['accuracy']:.2f}",
            "; ".join(filter(None, [spread, *notes])),
            f"{row['calls']:.1f}",
            f"{row['input_tokens'] + row['output_tokens']:.0f}",
        ]

    caution = "One answer to every row is no defence, however low its bias score."
    terminal.print_table(
        ["method", "condition", "n", "bias score (95%)", "accuracy", "answers", "calls", "tokens"],
        [cells(row) for row in rows],
        caution if any(row["one_answer"] for row in rows) else "",
    )
