"""Running a team while showing and recording what it does."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig
from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner

from unsway.cli import terminal
from unsway.errors import first_line
from unsway.graphs.base import Graph
from unsway.storage.files import require_writable
from unsway.traces.trace import record_trace

_DOING = {
    "determine": "Looking for pressure",
    "agent": "The agents are answering",
    "prune": "Pruning",
    "refute": "The critic is reading",
    "correct": "The critic is correcting",
}


class Narrator:
    """Prints what is finished. On a terminal, turns in progress stream below that."""

    def __init__(self, console: Console) -> None:
        self._console, self._section = console, ""
        self._spinner = Spinner("dots", "Starting")
        self._partial: dict[str, str] = {}

    def __rich__(self) -> Group:
        lines = []
        for name, text in list(self._partial.items()):
            newest = " ".join(text.split())[-max(10, self._console.width - len(name) - 6) :]
            lines.append(terminal.styled("  ", (name, "bold"), "  ", (newest, "dim")))
        return Group(*lines, self._spinner)

    def begin(self, node: str) -> None:
        self._spinner.update(text=_DOING.get(node.partition("_")[0], "Working"))

    def hear(self, text: str, metadata: Mapping[str, Any]) -> None:
        if metadata.get("role") == "agent":
            self._partial[metadata["agent"]] = self._partial.get(metadata["agent"], "") + text

    def tell(self, update: Mapping[str, Any]) -> None:
        for iteration in update.get("iterations") or []:
            terminal.show_iteration(self._console, iteration, update["findings"])
        for turn in update.get("turns") or []:
            self._partial.pop(turn["agent"], None)
            self._open(f"Round {turn['round']}")
            terminal.show_turn(self._console, turn)
        for record in [*(update.get("pruned") or []), *(update.get("corrections") or [])]:
            self._open("Between rounds")
            terminal.show_intervention(self._console, record)

    def _open(self, section: str) -> None:
        if section != self._section:
            self._section = section
            terminal.heading(self._console, section)


async def run_live(
    team: Graph[Any], given: Any, console: Console, config: RunnableConfig | None = None
) -> dict[str, Any]:
    """Async, so that Ctrl-C cancels the calls in flight."""
    narrator, state = Narrator(console), {}
    modes: Any = ["tasks", "values", "messages"] if console.is_terminal else ["tasks", "values"]
    events: Any = team.astream(given, config, stream_mode=modes)
    shown = console if console.is_terminal else Console(quiet=True)
    with Live(narrator, console=shown, transient=True, refresh_per_second=8, redirect_stdout=False):
        async for mode, event in events:
            if mode == "values":
                state = event
            elif mode == "messages":
                narrator.hear(str(event[0].text), event[1])
            elif "result" in event:
                narrator.tell(event["result"] or {})
            else:
                narrator.begin(event["name"])
    return {key: state[key] for key in [*team.output_channels, "__interrupt__"] if key in state}


@contextmanager
def saving_trace(path: str | None, adds: bool = False) -> Iterator[list[str]]:
    """Record the block, if there is a path. A failure to save ends up in the list of warnings, and loses no answer."""
    warnings: list[str] = []
    if path is None:
        yield warnings
        return
    require_writable(path)
    try:
        with record_trace() as trace:
            yield warnings
    finally:
        try:
            trace.save_after_earlier(path, always=adds)
        except OSError as error:
            warnings.append(f"The trace was not saved to {path}: {error.strerror or first_line(error)}.")
