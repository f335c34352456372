"""`unsway serve`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from unsway.cli import options as shared
from unsway.errors import InputError
from unsway.server.settings import ServerSettings

if TYPE_CHECKING:
    from fastapi import FastAPI

    from unsway.graphs.conversation.second_opinion import Memory
    from unsway.server.cleaning import RequestCleaner
    from unsway.server.hosted import Backend
    from unsway.server.http import Access


@click.command()
@click.option("--upstream", metavar="URL", help="Clean each request and forward it to this base URL.")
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
@click.option(
    "--workers", type=click.IntRange(1, 256), default=1, show_default=True, help="Processes, up to one a core."
)
def serve(port: int, **given: Any) -> None:
    """Serve an API that takes the pressure out of conversations.

    Without --upstream, --team or --model, it has only the routes that clean: /v1/debias and LiteLLM's guardrail.
    """
    settings = ServerSettings(**given)

    from unsway.server.running import listen, run, run_workers

    access, host, is_proxy = _access(settings), settings.host, settings.upstream is not None
    with listen(host, port) as listener:
        app = _app(settings, access, None)  # with workers too, so that a mistake is told once
        click.echo(f"Serving on http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/v1", err=True)
        if settings.workers == 1:
            run(app, listener, is_proxy)
        else:
            run_workers(partial(_app, settings, access), listener, is_proxy, settings.workers)


def _access(settings: ServerSettings) -> "Access":
    from unsway.server.app import checked_access
    from unsway.server.proxy import holds_key

    has_models = any(given is not None for given in (settings.team_file, settings.model, settings.detector_model))
    spends = has_models or (settings.upstream is not None and holds_key(settings.upstream))
    return checked_access(settings.host, settings.token, spends)


def _app(settings: ServerSettings, access: "Access", memory: "Memory | None") -> "FastAPI":
    from unsway.graphs.conversation.second_opinion import SecondOpinions
    from unsway.prompts.second_opinion import NOTE
    from unsway.server.app import create_app
    from unsway.server.cleaning import RequestCleaner
    from unsway.server.tracing import Tracing, private_folder

    cleaner = RequestCleaner(
        {"model": settings.detector_model, "threshold": settings.threshold, "types": settings.types},
        monitor=settings.mode == "monitor",
        tool_results=settings.tool_results,
        opinions=SecondOpinions(NOTE if settings.note is None else settings.note, memory),
    )
    serves: str | Backend | None = settings.upstream
    if settings.team_file is not None:
        serves = _team(settings.team_file, settings.threshold, settings.types)
    elif settings.model is not None:
        serves = _model(settings.model, cleaner)
    app = create_app(cleaner, access, round(settings.max_request_mb * 1e6), serves)
    if settings.traces is not None:
        app.add_middleware(Tracing, folder=private_folder(settings.traces))
    return app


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
