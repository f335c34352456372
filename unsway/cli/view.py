"""`unsway view`."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from unsway.errors import InputError, warn_unused

if TYPE_CHECKING:
    from unsway.traces.trace import Trace

_MOST_FILES = 5000


@click.command()
@click.argument("traces", metavar="TRACE|FOLDER...", nargs=-1, required=True)
@click.option("--out", metavar="FILE.html", help="[default: beside the first trace]")
def view(traces: tuple[str, ...], out: str | None) -> None:
    """Make one offline page: of a run, of two side by side, or a list of many."""
    from unsway.storage.files import require_writable, write_whole
    from unsway.traces.page import render
    from unsway.traces.trace import Trace

    paths = list(map(Path, traces))
    first = paths[0].resolve() if paths[0].name in ("", "..") else paths[0]
    names = [path.name.removesuffix(".json") for path in (first, *paths[1:])]
    stems = names if len(paths) < 4 else [names[0], "others"]
    target = Path(out) if out else first.with_name("-and-".join(stems) + ".html")
    require_writable(target)
    if target.is_file() and _is_trace(target):
        raise InputError(f"{target} is a trace, and would be lost. Give another --out.")
    if any(target.resolve() == path.resolve() for path in paths):
        raise InputError(f"{target} is an input, and would be lost. Give a trace's JSON file, or another --out.")
    titles = [path.name for path in paths] if len({path.name for path in paths}) == len(paths) else traces
    loaded: list[tuple[str, Trace]] = []
    for title, path in zip(titles, paths, strict=True):
        loaded += _in_folder(path) if path.is_dir() else [(title, Trace.load(path))]
    if not loaded:
        raise InputError(f"{traces[0]} holds no trace.")
    write_whole(target, render(loaded, ", ".join(traces) if any(path.is_dir() for path in paths) else None))
    click.echo(target)


def _is_trace(path: Path) -> bool:
    from unsway.traces.schema import FORMAT

    with path.open("rb") as file:
        start = file.read(200).lstrip(b"\xef\xbb\xbf \r\n")
    return start.startswith(b"{") and FORMAT.encode() in start


def _in_folder(folder: Path) -> Iterator[tuple[str, "Trace"]]:
    """Other JSON files are passed over, and one damaged trace does not hide the rest."""
    from unsway.storage.documents import OtherFormat
    from unsway.traces.trace import Trace

    if len(files := sorted(folder.rglob("*.json"))) > _MOST_FILES:
        raise InputError(f"{folder} holds {len(files):,} files; a page takes {_MOST_FILES:,}. Name some of them.")
    for file in files:
        try:
            with suppress(OtherFormat):
                yield str(file.relative_to(folder)), Trace.load(file)
        except InputError as error:
            warn_unused(f"Left out: {error}")
