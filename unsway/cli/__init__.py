"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import io
import os
import sys
import warnings

import click

from unsway import __version__
from unsway.cli.ask import ask, resume
from unsway.cli.batches import fit, run
from unsway.cli.calibrate import calibrate
from unsway.cli.debias import debias
from unsway.cli.demo import demo
from unsway.cli.download import download
from unsway.cli.evaluate import evaluate
from unsway.cli.graph import graph
from unsway.cli.serve import serve
from unsway.cli.view import view
from unsway.errors import InputError, described


@click.group(
    commands=[ask, resume, fit, run, debias, serve, evaluate, view, demo, graph, calibrate, download],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
def cli() -> None:
    """Decisions that a leading prompt cannot sway."""


def main(arguments: list[str] | None = None) -> int:
    """Returns 1 for a failed run, 2 for bad input and 3 for a failed gate. UNSWAY_DEBUG=1 shows tracebacks."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a finished run must not fail on a character that cannot be shown
        sys.stdout.reconfigure(errors="backslashreplace")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)  # ours are advice, and never end a command
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            return cli.main(arguments, "unsway", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.ClickException as error:
        return _fail(error.format_message(), 2)
    except click.Abort as error:
        return _fail(" ".join(["Interrupted.", *getattr(error.__cause__, "__notes__", [])]), 130)
    except Exception as error:
        if os.environ.get("UNSWAY_DEBUG"):
            raise
        advice = [note for note in getattr(error, "__notes__", []) if "`unsway " in note]
        return _fail(" ".join([described(error), *advice]), 2 if isinstance(error, InputError) else 1)


def _fail(message: str, status: int) -> int:
    _say(message)
    return status


def _say(message: str) -> None:
    from unsway.cli.terminal import inert
    from unsway.runtime.redaction import redact

    click.echo(f"unsway: {inert(redact(message))}", err=True)
