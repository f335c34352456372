"""Traces as one self-contained HTML page: of one run, of two side by side, or of a list."""

import base64
import json
import zlib
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from unsway.phrasing import counted, listed
from unsway.traces.schema import TraceRecord, blaming_the_trace
from unsway.traces.view.comparing import compare
from unsway.traces.view.run import RunView
from unsway.traces.view.story import asked_in
from unsway.traces.view.text import markdown


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("unsway.traces"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {"percent": "{:.0%}".format, "number": "{:,}".format, "counted": counted, "listed": listed}
    environment.filters |= {"markdown": markdown, "asked_in": asked_in, "compact": _compact}
    return environment


def render(traces: Sequence[tuple[str, TraceRecord]], title: str | None = None) -> str:
    """Each trace comes with its title."""
    with blaming_the_trace("The trace"):
        views = list(_views(traces))
        tops = [view for view in views if view.parent is None]
        is_pair = title is None and len(traces) == len(tops) == len({view.title for view in tops}) == 2
        differences = compare(*tops) if is_pair else None
        shown = tops if is_pair or len(tops) == 1 else []
        run_page = templates().get_template("run.html")
        hidden = ((view.key, _packed(run_page.render(view=view))) for view in views if view not in shown)
        return (
            templates()
            .get_template("page.html")
            .render(
                title=title
                or (" and ".join(name for name, _ in traces) if len(traces) < 3 else f"{len(traces)} traces"),
                tops=tops,
                shown=shown,
                differences=differences,
                hidden=hidden,
                names_files=len(traces) > 1,
            )
        )


def _views(traces: Sequence[tuple[str, TraceRecord]]) -> Iterator[RunView]:
    colours: dict[str, int] = {}
    for number, (title, trace) in enumerate(traces):
        by_id: dict[str | None, RunView] = {}
        for place, run in enumerate(trace.runs):
            view = RunView(run, f"t{number}r{place}", colours)
            view.title, view.began, view.parent = title, trace.began, by_id.get(run.parent)
            if view.parent:
                view.parent.children.append(view)
            by_id[run.id] = view
            yield view


def _packed(html: str) -> str:
    """A tenth of the size, and the browser leaves it alone until its run is opened."""
    return base64.b64encode(zlib.compress(html.encode(errors="replace"), 3)).decode()


def _compact(value: Any) -> str:
    """The page indents it when it is opened."""
    return json.dumps(value, ensure_ascii=False)
