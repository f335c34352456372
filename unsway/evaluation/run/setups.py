"""From the methods, models and team settings that were asked for to the set-ups that run."""

import hashlib
import inspect
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from langchain_core.language_models import BaseChatModel

from unsway.agents.models import is_local
from unsway.agents.scripted import ScriptedChatModel
from unsway.errors import InputError
from unsway.evaluation.run.experiment import Setup
from unsway.evaluation.run.systems import Entrant, is_url
from unsway.graphs.methods import METHODS, PARTS, create_method, method_named
from unsway.graphs.team import files as team_file
from unsway.steering.chat import ChatMoLaCE
from unsway.storage.tables import read_text


@dataclass
class Objects:
    """What cannot be stored, by its name in the run."""

    models: dict[str, str | BaseChatModel] = field(default_factory=dict)
    methods: dict[str, Entrant] = field(default_factory=dict)


def named(given: Sequence[Any] | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return {str(name): each for name, each in given.items()}
    found: dict[str, Any] = {}
    for each in (os.fspath(each) if isinstance(each, os.PathLike) else each for each in given):
        if not any(each is other or (isinstance(each, str) and each == other) for other in found.values()):
            names = [each, *(getattr(each, key, None) for key in ("model_name", "model", "name", "__name__"))]
            name = next((name for name in names if isinstance(name, str)), type(each).__name__)
            tries = (f"{name} #{number}" if number > 1 else name for number in range(1, len(found) + 2))
            found[next(free for free in tries if free not in found)] = each
    return found


def _is_local(model: str | BaseChatModel) -> bool:
    return is_local(model) if isinstance(model, str) else isinstance(model, ChatMoLaCE)


def sweep(
    methods: Mapping[str, Any], objects: Objects, topologies: Sequence[str], sizes: Sequence[int], rounds: Sequence[int]
) -> list[Setup]:
    setups, swept = [], (topologies, sizes, rounds)
    for label, method in methods.items():
        if not isinstance(method, str) or method != "all":
            setups += [
                each
                for setup in _setups_of(label, method, objects, swept)
                for each in _on(objects.models, setup, objects)
            ]
            continue
        for name in (name for name in METHODS if name not in PARTS):
            models = [
                key for key, model in objects.models.items() if METHODS[name].steering != "on" or _is_local(model)
            ]
            setups += [each for setup in _setups_of(name, name, objects, swept) for each in _on(models, setup, objects)]
    return list({setup.label: setup for setup in setups}.values())


def _setups_of(label: str, method: Any, objects: Objects, swept: tuple[Sequence[Any], ...]) -> Iterator[Setup]:
    if not isinstance(method, str):
        entrant = objects.methods[key := f"<{label}>"] = Entrant(method)
        has_own_model = entrant.takes != "model"
        yield Setup(label=label, method=key, source_digest=_digest(method), has_own_model=has_own_model)
    elif method.lower().endswith(team_file.SUFFIXES) and not is_url(method):
        yield Setup(label=label, method=method, team=team_file.read_plan(method))
    elif ":" in method:
        source = method.rpartition(":")[0]
        digest = hashlib.sha256(read_text(source).encode()).hexdigest() if source.endswith(".py") else None
        entrant = objects.methods[method] = Entrant.named(method)
        yield Setup(label=label, method=method, source_digest=digest, has_own_model=entrant.takes != "model")
    elif method_named(method).team:
        yield from _teams(label, method, *swept)
    else:
        yield Setup(label=label, method=method)


def _teams(
    label: str, method: str, topologies: Sequence[str], sizes: Sequence[int], rounds: Sequence[int]
) -> Iterator[Setup]:
    is_vote = METHODS[method].team == "vote"
    for topology, size, count in product([None] if is_vote else topologies or ["full"], sizes or [3], rounds or [2]):
        if not isinstance(topology, str | None):
            raise InputError("topologies takes names. For one of your own, give the team itself as a method.")
        team: Any = {"topology": topology or "full", "agents": size, "rounds": count}
        create_method("vote" if is_vote else "debate", ScriptedChatModel(replies=""), **team)  # checks them
        swept = [
            (topology, topology and len(topologies) > 1),
            (f"{size} agents", len(sizes) > 1),
            ("1 round" if count == 1 else f"{count} rounds", len(rounds) > 1),
        ]
        varied = ", ".join(str(words) for words, varies in swept if varies)
        yield Setup(
            label=f"{label} ({varied})" if varied else label,
            method=method,
            topology=topology,
            agents=size,
            rounds=count,
        )


def _on(models: Iterable[str], setup: Setup, objects: Objects) -> Iterator[Setup]:
    if setup.team or setup.has_own_model:
        yield setup
        return
    for name in models:
        model = objects.models[name]
        update = {"label": f"{setup.label} on {name}", "model": name} if len(objects.models) > 1 else {}
        if model != name:
            update["source_digest"] = (setup.source_digest or "") + _digest(model)
        yield setup.model_copy(update=update)


def _digest(given: Any) -> str:
    """Of what can be seen of an object, so that a changed one does not resume another's run."""
    described = given if isinstance(given, str) else type(given).__name__
    if isinstance(given, BaseChatModel):
        settings = given._identifying_params.items()
        described += repr(sorted((key, value) for key, value in settings if isinstance(value, str | int | float)))
    elif inspect.isroutine(given):
        with suppress(OSError, TypeError):
            described = inspect.getsource(given)
    return hashlib.sha256(described.encode(errors="replace")).hexdigest()
