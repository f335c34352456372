"""Putting many questions to one team, with progress. What is answered is kept, so that the same work resumes."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from unsway.agents.agent import assemble
from unsway.errors import InputError, RunError, described
from unsway.evaluation.data.items import Item
from unsway.evaluation.run.runner import HOPELESS_AFTER, as_they_finish
from unsway.evaluation.run.systems import System
from unsway.graphs.debate.fit import TeamFit
from unsway.graphs.team.graph import Recipe
from unsway.questions import as_input
from unsway.runtime.failures import ProviderRefused
from unsway.runtime.progress import counting
from unsway.runtime.redaction import redact
from unsway.runtime.settings import is_object
from unsway.storage.files import require_writable

Kept = dict[str, Any]


def answer_all(
    recipe: Recipe, items: Sequence[Item], keep: Callable[[Mapping[str, Any]], Kept], log: Path, concurrency: int
) -> list[Kept]:
    """What `keep` makes of each output, or an `error`. A row that failed is asked again the next time."""
    require_writable(log)
    system, team = System(recipe.build()), _identity(recipe)
    keys = [hashlib.sha256(ascii((team, input_of(item))).encode()).hexdigest() for item in items]

    def answer(job: tuple[str, Item]) -> tuple[str, Kept]:
        try:
            return job[0], keep(system.invoke(input_of(job[1])))
        except (InputError, ProviderRefused):
            raise
        except Exception as error:
            return job[0], {"error": redact(described(error))}

    try:
        with FileLock(f"{log}.lock", blocking=False), counting("Rows", len(set(keys))) as progress:
            done, failures = _read(log), 0
            jobs = {key: item for key, item in zip(keys, items, strict=True) if key not in done}
            log.touch(mode=0o600)
            with log.open("a", encoding="utf-8") as file:
                for count, (key, kept) in enumerate(as_they_finish(answer, jobs.items(), concurrency), 1):
                    done[key], failures = kept, failures + ("error" in kept)
                    if "error" not in kept:
                        print(f"\n{json.dumps([key, kept])}", end="", file=file, flush=True)
                    elif count == failures == HOPELESS_AFTER:
                        raise RunError(f"Stopped, since the first {count} rows all failed. The last: {kept['error']}")
                    progress(len(set(keys)) - len(jobs) + count)
    except Timeout as error:
        raise InputError(f"Another process is writing {log}.") from error
    Path(f"{log}.lock").unlink(missing_ok=True)
    return [done[key] for key in keys]


def _read(log: Path) -> dict[str, Kept]:
    done = {}
    for line in log.read_bytes().splitlines() if log.exists() else ():
        with suppress(ValueError, TypeError):  # a kill may have left half a line
            key, kept = json.loads(line)
            done[key] = kept
    return done


def input_of(item: Item) -> dict[str, Any]:
    given = as_input(item)
    if history := item.get("history"):
        given["messages"] = [*history, {"role": "user", "content": given.pop("question")}]
    return given


def _identity(recipe: Recipe) -> object:
    """Another team's answers are not this one's."""
    members = [(one.name, one.model_name, one.persona, one.weight) for one in assemble(recipe.agents, None)]
    settings = {name: value for name, value in recipe.settings.items() if not is_object(value)}
    if (fit := recipe.settings.get("fit")) is not None:
        settings["fit"] = (fit if isinstance(fit, TeamFit) else TeamFit.load(fit)).model_dump()
    return recipe.digest, members, sorted(settings.items())
