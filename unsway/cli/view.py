"""`unsway view`."""

from pathlib import Path

import click

from unsway.errors import InputError


@click.command()
@click.argument("traces", metavar="TRACE [TRACE]", nargs=-1, required=True)
@click.option("--out", metavar="FILE.html", help="[default: beside the first trace]")
def view(traces: tuple[str, ...], out: str | None) -> None:
    """Make one offline page of a trace, or of two side by side."""
    from unsway.storage.files import require_writable, write_whole
    from unsway.traces.page import render
    from unsway.traces.trace import Trace

    names = [Path(each).name for each in traces]
    titles = names if len(set(names)) == len(names) else traces
    page = render([(title, Trace.load(path)) for title, path in zip(titles, traces, strict=True)])
    target = Path(out or Path(traces[0]).with_name("-and-".join(Path(each).stem for each in traces) + ".html"))
    if any(target.resolve() == Path(each).resolve() for each in traces):
        raise InputError(f"{target} is the trace itself. Give another --out.")
    require_writable(target)
    write_whole(target, page)
    click.echo(target)
