"""Traces as one self-contained HTML page."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, TemplateError

from unsway.errors import InputError
from unsway.traces.records import TraceRecord
from unsway.traces.run_view import RunView


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("unsway.traces"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"pretty": _pretty, "percent": "{:.0%}".format, "number": "{:,}".format}
    return environment


def render(traces: Sequence[tuple[str, TraceRecord]]) -> str:
    """Each trace comes with its title. Several are shown side by side."""
    answers: dict[str, int] = {}  # shared, so that an answer has one colour on the whole page
    try:
        columns = [
            (title, trace, [RunView(run, f"t{number}r{place}", answers) for place, run in enumerate(trace.runs)])
            for number, (title, trace) in enumerate(traces)
        ]
        return templates().get_template("page.html").render(columns=columns)
    except (TemplateError, LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"The trace is damaged: {type(error).__name__}: {error}") from error


def _pretty(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=1, ensure_ascii=False)
