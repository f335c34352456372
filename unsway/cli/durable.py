"""Running a team so that it can be resumed, and asking the person when it pauses."""

import asyncio
import shlex
import signal
import sys
import uuid
from contextlib import nullcontext
from typing import Any

import click
from langgraph.types import Command
from rich.console import Console

from unsway.cli.live import run_live
from unsway.cli.terminal import inert
from unsway.errors import InputError, RunError
from unsway.graphs.stored_runs import StoredRun, open_store
from unsway.graphs.team_plan import TeamPlan
from unsway.questions import Task
from unsway.traces.recording import record_trace

_UNNAMED = "run-"  # such a run is deleted once it has finished


def run_durably(
    thread: str | None,
    checkpoints: str | None,
    trace: str | None,
    console: Console,
    new: tuple[TeamPlan, Task] | None = None,
) -> dict[str, Any]:
    name = thread or f"{_UNNAMED}{uuid.uuid4().hex[:12]}"
    unnamed = name.startswith(_UNNAMED) and len(name) == len(_UNNAMED) + 12
    began = False

    async def leg(reply: Command[Any] | None) -> dict[str, Any]:
        """Run until the end or the next question to the person."""
        nonlocal began
        async with open_store(checkpoints) as store:
            stored = await StoredRun.find(store, name)
            run = stored if new is None else StoredRun.of(name, *new)
            if run is None:
                raise InputError(f"There is no run {name!r}. If it was given --checkpoints, give the same here.")
            if stored not in (None, run):
                raise InputError(f"The thread {name!r} holds another question or team. Choose a new --thread.")
            team, began = run.plan.build(store), True
            output = await run_live(team, new[1] if new and not stored else reply, console, run.config)
            if unnamed and "__interrupt__" not in output:
                await store.adelete_thread(name)
            return output

    try:
        signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
        with record_trace(trace) if trace else nullcontext():
            output = asyncio.run(leg(None))
            while "__interrupt__" in output:
                output = asyncio.run(leg(Command(resume=_ask_person(output["__interrupt__"][0].value))))
            return output
    except (Exception, KeyboardInterrupt) as error:
        if began and not isinstance(error, InputError):
            where = " and the same --checkpoints" * bool(checkpoints)
            error.add_note(f"Go on with `unsway resume {shlex.quote(name)}`{where}.")
        raise


def _ask_person(request: dict[str, Any]) -> str | bool:
    def typed(prompt: str) -> str:
        click.echo(inert(prompt), err=True, nl=False)
        if not (line := sys.stdin.readline()):
            raise RunError("The run is waiting for a person.")
        return line.strip()

    if request["kind"] == "rewrite":
        reply = typed(
            f"\nThe team will be asked:\n  {request['debiased_question']}\n"
            "Press Enter to accept, type no to keep the original, or type your own question: "
        )
        return {"": True, "y": True, "yes": True, "n": False, "no": False}.get(reply.lower(), reply)
    by_text = {each.casefold(): each for each in request["choices"]}
    while (
        reply := typed(f"\nThe vote is tied. Type one of {' | '.join(request['choices'])}: ")
    ).casefold() not in by_text:
        pass
    return by_text[reply.casefold()]
