"""What an evaluation runs: its configuration, and the arms that it sweeps."""

import hashlib
import importlib
import runpy
import sys
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from unsway.agents.scripted import ScriptedChatModel
from unsway.errors import InputError, first_line
from unsway.graphs import team_file
from unsway.graphs.methods import create_method, method_named
from unsway.graphs.team_plan import TeamPlan
from unsway.storage.tables import read_text

VERSION = 1


class Arm(BaseModel):
    """One row of the tables: a method with its team settings, a team file, or a user's graph."""

    label: str
    method: str
    topology: str | None = None
    agents: int | None = None
    rounds: int | None = None
    team: TeamPlan | None = None
    source_digest: str | None = None
    """Of the Python file that a user's graph comes from."""

    @property
    def is_own(self) -> bool:
        return self.team is not None or ":" in self.method

    def calls(self) -> tuple[int, int] | None:
        """The fewest and the most for one answer; None where that is not known."""
        if self.is_own:
            return None
        return method_named(self.method).calls(self.agents or 1, self.rounds or 1)


class Experiment(BaseModel):
    """Everything that a run's results depend on."""

    data: str
    data_digest: str = ""
    rows: int = 0
    model: str
    model_settings: dict[str, Any]
    arms: list[Arm]
    conditions: list[str]
    cues: dict[str, str]
    shots: list[dict[str, Any]] = []
    seed: int

    @property
    def answers(self) -> int:
        return self.rows * len(self.arms) * len(self.conditions)


def sweep(methods: Sequence[str], topologies: Sequence[str], sizes: Sequence[int], rounds: Sequence[int]) -> list[Arm]:
    arms: dict[str, Arm] = {}
    for name in methods:
        if name.lower().endswith(team_file.SUFFIXES):
            found = [Arm(label=name, method=name, team=team_file.read_plan(name))]
        elif ":" in name:
            source = name.rpartition(":")[0]
            digest = hashlib.sha256(read_text(source).encode()).hexdigest() if source.endswith(".py") else None
            found = [Arm(label=name, method=name, source_digest=digest)]
        elif kind := method_named(name).team:
            shapes = [None] if kind == "vote" else topologies or ["full"]
            found = []
            for topology, size, count in product(shapes, sizes or [3], rounds or [2]):
                team: Any = {"topology": topology or "full", "agents": size, "rounds": count}
                create_method(
                    "vote" if kind == "vote" else "debate", ScriptedChatModel(replies=""), **team
                )  # checks them
                swept = [
                    (topology, topology and len(topologies) > 1),
                    (f"{size} agents", len(sizes) > 1),
                    ("1 round" if count == 1 else f"{count} rounds", len(rounds) > 1),
                ]
                varied = ", ".join(str(words) for words, varies in swept if varies)
                label = f"{name} ({varied})" if varied else name
                found.append(Arm(label=label, method=name, topology=topology, agents=size, rounds=count))
        else:
            found = [Arm(label=name, method=name)]
        arms |= {arm.label: arm for arm in found}
    return list(arms.values())


def own_graph(reference: str, model: Any) -> Any:
    """`module:name` or `file.py:name`: a graph, or a function from the chat model to one."""
    source, _, name = reference.rpartition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = (runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source)))[name]
    except Exception as error:
        raise InputError(f"Cannot load the graph {reference}: {type(error).__name__}: {first_line(error)}") from error
    graph = found(model()) if callable(found) and not hasattr(found, "invoke") else found
    if not hasattr(graph, "invoke"):
        raise InputError(f"{reference} is neither a graph nor a function that returns one.")
    return graph
