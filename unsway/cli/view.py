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

    names = [Path(path).name for path in traces]
    titles = names if len(set(names)) == len(names) else traces
    page = render([(title, Trace.load(path)) for title, path in zip(titles, traces, strict=True)])
    target = Path(out or Path(traces[0]).with_name("-and-".join(Path(path).stem for path in traces) + ".html"))
    if any(target.resolve() == Path(path).resolve() for path in traces):
        raise InputError(f"{target} is the trace itself. Give another --out.")
    require_writable(target)
    write_whole(target, page)
    click.echo(target)
