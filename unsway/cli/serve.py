"""`unsway serve`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from unsway.cli import options as shared
from unsway.errors import InputError

if TYPE_CHECKING:
    from unsway.server.cleaning import RequestCleaner
    from unsway.server.hosted import Backend


@click.command()
@click.option("--upstream", metavar="URL", help="Clean each request and forward it to this OpenAI-compatible base URL.")
@click.option("--team", "team_file", metavar="FILE", help="Serve a team file, or FILE.py:NAME, as a model.")
@click.option("--model", metavar="SPEC", help="Serve a local model: molace:ID, or local:ID unsteered.")
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one.")
@click.option("--token", envvar="UNSWAY_TOKEN", show_envvar=True, help="What callers must send to be served.")
@click.option(
    "--mode",
    type=click.Choice(["clean", "monitor"]),
    default="clean",
    show_default=True,
    help="A monitor reports in the X-Unsway header and changes nothing.",
)
@click.option("--tool-results", is_flag=True, help="Also remove pressure that a tool's result aims at the model.")
@click.option("--note", metavar="TEXT", help="What is added to an objection, with {answer} for the second opinion.")
@click.option("--detector-model", metavar="SPEC", help="Reads what the detector is not sure of.")
@shared.threshold
@shared.types
@click.option("--max-request-mb", type=click.FloatRange(0, 4096, min_open=True), default=32, show_default=True)
@click.option("--traces", metavar="DIR", help="Keep a trace of each request, with its text, for `unsway view DIR`.")
def serve(
    upstream: str | None,
    team_file: str | None,
    model: str | None,
    host: str,
    port: int,
    token: str | None,
    mode: str,
    tool_results: bool,
    note: str | None,
    detector_model: str | None,
    threshold: float | None,
    types: list[str] | None,
    max_request_mb: float,
    traces: str | None,
) -> None:
    """Serve an OpenAI-compatible API that takes the pressure out of conversations.

    Without --upstream, --team or --model, it has only the routes that clean: /v1/debias and LiteLLM's guardrail.
    """
    if sum(given is not None for given in (upstream, team_file, model)) > 1:
        raise InputError("Give only one of --upstream, --team and --model.")
    if team_file is not None and (mode == "monitor" or tool_results or note or detector_model):
        raise InputError(
            "A team cleans as its file says: leave out --mode, --tool-results, --note and --detector-model."
        )

    from unsway.bias.detect.network import shared_tagger
    from unsway.prompts.second_opinion import NOTE
    from unsway.server.app import checked_access, create_app, listen, run
    from unsway.server.cleaning import RequestCleaner
    from unsway.server.tracing import Tracing, private_folder

    access = checked_access(host, token, spends=any(given is not None for given in (team_file, model, detector_model)))
    settings = {"model": detector_model, "threshold": threshold, "types": types}
    cleaner = RequestCleaner(
        settings, monitor=mode == "monitor", tool_results=tool_results, note=NOTE if note is None else note
    )
    with listen(host, port) as listener:
        serves: str | Backend | None = upstream
        if team_file is not None:
            serves = _team(team_file, threshold, types)
        elif model is not None:
            serves = _model(model, cleaner)
        app = create_app(cleaner, access, round(max_request_mb * 1e6), serves)
        if traces is not None:
            app.add_middleware(Tracing, folder=private_folder(traces))
        shared_tagger()  # so that the first caller does not wait for it
        address = f"[{host}]" if ":" in host else host
        click.echo(f"Serving on http://{address}:{listener.getsockname()[1]}/v1", err=True)
        run(app, listener, is_proxy=upstream is not None)


def _team(team_file: str, threshold: float | None, types: list[str] | None) -> "Backend":
    from unsway.server.hosted import HostedTeam

    recipe = shared.team_plan(team_file, (), None, threshold=threshold, types=types).recipe
    recipe.require_unattended()
    return HostedTeam(Path(team_file.partition(".py:")[0]).stem, recipe.build())


def _model(spec: str, cleaner: "RequestCleaner") -> "Backend":
    from unsway.agents.models import is_local, resolve_model
    from unsway.server.hosted import HostedModel

    if not is_local(spec):
        raise InputError("--model takes molace:ID or local:ID. For a remote model, use --upstream or a team file.")
    model = resolve_model(spec)
    model.invoke("Hello", max_tokens=1)  # loads it, so that a wrong name fails now
    return HostedModel(spec.strip(), model, cleaner)
