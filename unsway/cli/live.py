"""Running a team while showing what it does."""

import asyncio
from collections.abc import Mapping
from typing import Any

from rich.console import Console

from unsway.cli import terminal
from unsway.graphs.wiring import Graph


class Narrator:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._section = ""

    def tell(self, update: Mapping[str, Any]) -> None:
        for iteration in update.get("iterations") or []:
            terminal.show_iteration(self._console, iteration, update["findings"])
        for turn in update.get("turns") or []:
            self._open(f"Round {turn['round']}")
            terminal.show_turn(self._console, turn)
        for record in [*(update.get("pruned") or []), *(update.get("corrections") or [])]:
            self._open("Between rounds")
            terminal.show_intervention(self._console, record)

    def _open(self, section: str) -> None:
        if section != self._section:
            self._section = section
            terminal.heading(self._console, section)


def run_live(team: Graph, question: Mapping[str, Any], console: Console) -> dict[str, Any]:
    """Async, so that Ctrl-C cancels the calls in flight."""

    async def run() -> dict[str, Any]:
        narrator, state = Narrator(console), {}
        events: Any = team.astream(question, stream_mode=["tasks", "values"])
        with console.status("Starting") as status:
            async for mode, event in events:
                if mode == "values":
                    state = event
                elif "result" in event:
                    narrator.tell(event["result"] or {})
                else:
                    status.update(_DOING.get(event["name"].partition("_")[0], "Working"))
        return {key: state[key] for key in team.output_channels if key in state}

    return asyncio.run(run())


_DOING = {
    "determine": "Looking for pressure",
    "agent": "The agents are answering",
    "prune": "Pruning",
    "refute": "The critic is reading",
}
