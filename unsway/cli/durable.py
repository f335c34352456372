"""Running a team so that it can be resumed, and asking the person when it pauses."""

import asyncio
import re
import shlex
import sys
import uuid
from contextlib import AsyncExitStack
from typing import Any, cast

import click
from langgraph.types import Command
from rich.console import Console

from unsway.cli.live import run_live, saving_trace
from unsway.cli.options import interrupted_by_sigterm
from unsway.cli.terminal import inert
from unsway.errors import InputError, RunError
from unsway.graphs.team.code import CodePlan
from unsway.graphs.team.plan import TeamPlan
from unsway.graphs.team.stored_runs import StoredRun
from unsway.questions import as_input
from unsway.storage.checkpoints import open_store
from unsway.types import Task

_UNNAMED = "run-"  # such a run is deleted once it has finished


def run_durably(
    thread: str | None,
    checkpoints: str | None,
    trace: str | None,
    console: Console,
    new: tuple[TeamPlan | CodePlan, Task] | None = None,
) -> dict[str, Any]:
    """Start the run `new`, or go on with the stored one. Returns its output."""
    name = thread or f"{_UNNAMED}{uuid.uuid4().hex[:12]}"
    began = False
    try:
        # One loop for the whole run, since the store's lock lives on it. psycopg needs this kind on Windows.
        with (
            interrupted_by_sigterm(),
            saving_trace(trace, adds=new is None) as trace_warnings,
            asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as loop,
        ):
            stack = AsyncExitStack()
            try:
                store = loop.run(stack.enter_async_context(open_store(checkpoints, name)))
                stored = loop.run(StoredRun.find(store, name))
                run = _run_to_make(name, stored, new)
                team, began = run.plan.build(store), True
                if thread is None:  # a run that is killed cannot say so afterwards
                    click.echo(f"Run {name}", err=True)
                output = loop.run(run_live(team, as_input(new[1]) if new and not stored else None, console, run.config))
                while "__interrupt__" in output:
                    reply = _ask_person(output["__interrupt__"][0].value)
                    output = loop.run(run_live(team, Command(resume=reply), console, run.config))
                if re.fullmatch(rf"{_UNNAMED}[0-9a-f]{{12}}", name):
                    loop.run(store.adelete_thread(name))
            finally:
                loop.run(stack.aclose())
        return output | {"warnings": output["warnings"] + trace_warnings}
    except (Exception, KeyboardInterrupt) as error:
        if began and not isinstance(error, InputError):
            where = " and the same --checkpoints" if checkpoints else ""
            command = shlex.join(["unsway", "resume", name, *(["--trace", trace] if trace else [])])
            error.add_note(f"Go on with `{command}`{where}.")
        raise


def _run_to_make(name: str, stored: StoredRun | None, new: tuple[TeamPlan | CodePlan, Task] | None) -> StoredRun:
    run = stored if new is None else StoredRun.of(name, *new)
    if run is None:
        raise InputError(f"There is no run {name!r}. If it was given --checkpoints, give the same here.")
    if stored and not run.is_same_as(stored):
        raise InputError(f"The thread {name!r} holds another question or team. Choose a new --thread.")
    return stored or run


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
    by_text = {choice.casefold(): choice for choice in request["choices"]}
    why = "The vote is tied" if request["kind"] == "tie" else f"The team is only {request['confidence'] or 0:.0%} sure"
    own = "your own answer, or " if request.get("is_open") else ""
    asked = f"\n{why}. Type {own}one of {' | '.join(request['choices'])}: "
    while (reply := typed(asked)).casefold() not in by_text and not (reply and request.get("is_open")):
        pass
    return cast(str, by_text.get(reply.casefold(), reply))
