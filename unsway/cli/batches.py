"""`unsway fit` and `unsway run`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from unsway.cli import options as shared
from unsway.errors import InputError, RunError


@click.command()
@click.argument("team")
@click.argument("data")
@click.option("--out", type=Path, metavar="FILE", required=True, help="Where the fit is saved, as JSON.")
@shared.table
@shared.labels
@shared.as_json
def fit(team: str, data: str, out: Path, as_json: bool, **reading: Any) -> None:
    """Learn from the labelled rows of DATA how far to trust each member of TEAM, a team file or FILE.py:NAME."""
    from unsway.cli.terminal import inert
    from unsway.evaluation.fitting import fit_team
    from unsway.storage.files import require_writable

    require_writable(out)
    if out.resolve() in (Path(team).resolve(), Path(data).resolve()):
        raise InputError("--out must not be the team file or the data.")
    with _resumable():
        result = fit_team(team, data, answers=out.with_name(f"{out.name}.progress"), **reading)
    result.save(out)
    click.echo(result.model_dump_json(indent=2) if as_json else "\n".join(map(inert, str(result).split("\n"))))
    click.echo(inert(f"Saved {out}. Use it with --fit, or as `fit:` in the team file."), err=True)


@click.command()
@click.argument("team")
@click.argument("cases")
@click.option("--out", type=Path, metavar="FILE", required=True, help="A .csv, .tsv, .xlsx or .jsonl file.")
@shared.table
@shared.fit
@shared.min_confidence
def run(team: str, cases: str, out: Path, fit: str | None, min_confidence: float | None, **reading: Any) -> None:
    """Have TEAM, a team file or FILE.py:NAME, answer each row of CASES. The same command resumes."""
    from unsway.cli.terminal import inert
    from unsway.evaluation.cases import answer_table
    from unsway.evaluation.data.items import OwnColumns

    recipe = shared.team_plan(team, (), None, fit=fit, min_confidence=min_confidence).recipe
    recipe.require_unattended()
    own = OwnColumns(reading["columns"], reading["options"], reading["question"])
    with _resumable():
        if errors := answer_table(recipe, cases, out, own, reading["concurrency"]):
            raise RunError(f"{len(errors)} rows failed, and {out} says why. The first: {errors[0]}")
    click.echo(inert(f"Saved {out}."), err=True)


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        with shared.interrupted_by_sigterm():
            yield
    except (RunError, KeyboardInterrupt) as error:
        error.add_note(f"The same `unsway {click.get_current_context().info_name}` command goes on from here.")
        raise
