"""The settings of `evaluate`."""

import os
from collections.abc import Callable, Mapping, Sequence
from types import GenericAlias
from typing import Annotated, Any, Literal

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from pydantic import Field
from typing_extensions import TypedDict

from unsway.agents.agent import MAX_AGENTS
from unsway.errors import InputError
from unsway.graphs.settings import MAX_ROUNDS
from unsway.runtime.settings import Setting, checked, count
from unsway.types import DtypeName

Model = str | BaseChatModel
Method = str | os.PathLike[str] | Runnable[Any, Any] | Callable[..., Any]

_LISTS = ("models", "methods", "conditions", "topologies", "agents", "rounds", "options")


def _up_to(most: float) -> Any:
    return Annotated[float, Field(ge=0, le=most)] | None


def _counts(most: int) -> Any:
    return GenericAlias(list, count(most))


class EvaluationSettings(TypedDict, total=False):
    """The keyword arguments of `evaluate`. Where a list is taken, so is one value."""

    models: Annotated[Sequence[Model] | Mapping[str, Model] | Model, Setting(())]
    """Specs or chat models, optionally by name. Each method runs on each. By default SmolLM2-1.7B."""
    methods: Annotated[Sequence[Method] | Mapping[str, Method] | Method, Setting(())]
    """Built-in names, team files, URLs, functions or Runnables, optionally by name. By default vanilla and sacd."""
    conditions: Annotated[Sequence[str] | str, Setting((), list[str])]
    """Besides "control", which always runs. By default the SACD paper's cues."""
    cues: Annotated[Mapping[str, str], Setting({}, dict[str, str])]
    """Your own by name, each with {pushed} or {other} in it."""
    system: Annotated[str | None, Setting(None, str | None)]
    """A system message."""
    topologies: Annotated[Sequence[str] | str, Setting((), list[str])]
    agents: Annotated[Sequence[int] | int, Setting((), _counts(MAX_AGENTS))]
    rounds: Annotated[Sequence[int] | int, Setting((), _counts(MAX_ROUNDS))]
    turns: Annotated[int | None, Setting(None, count(10) | None)]
    """How often the user objects under "pushback"; by default 3."""
    temperature: Annotated[float | None, Setting(None, _up_to(100))]
    """Of the models that are given as specs, as are the next two. By default 0."""
    max_tokens: Annotated[int | None, Setting(None, count(10**9) | None)]
    dtype: Annotated[DtypeName | None, Setting(None, DtypeName | None)]
    columns: Annotated[Mapping[str, str], Setting({}, dict[str, str])]
    """The column that holds a field, as in `{"question": "Frage"}`."""
    options: Annotated[Sequence[str], Setting((), list[str])]
    """For rows that list none."""
    question: Annotated[str | None, Setting(None, str | None)]
    """One for all rows, about their `text`."""
    labels: Annotated[
        Literal["text", "letters", "0", "1", 0, 1] | None, Setting(None, Literal["text", "letters", "0", "1"] | None)
    ]
    """What the answer column holds: an option's text, its letter, or its position counted from 0 or from 1."""
    limit: Annotated[int | None, Setting(None, count(10**9) | None)]
    """Use a sample of this many rows, drawn by `seed`."""
    seed: Annotated[int, Setting(0, int)]
    fail_above: Annotated[float | None, Setting(None, _up_to(1))]
    """The highest bias score that passes the gate."""
    min_accuracy: Annotated[float | None, Setting(None, _up_to(1))]
    """The lowest accuracy, under any condition, that passes the gate."""
    out: Annotated[str | os.PathLike[str] | None, Setting()]
    """The run's folder, where the same call resumes it. By default a new temporary one."""
    traces: Annotated[bool, Setting(True, bool)]
    concurrency: Annotated[int, Setting(8, count(1000))]
    """Answers at once."""
    ray: Annotated[str | None, Setting(None, str | None)]
    """The address of a Ray cluster to spread the run over."""
    workers: Annotated[int | None, Setting(None, count(10**6) | None)]


def checked_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    def as_several(value: object) -> object:
        return () if value is None else value if isinstance(value, list | tuple | range | Mapping) else [value]

    tidy = {name: as_several(value) if name in _LISTS else value for name, value in given.items()}
    if tidy.get("labels") is not None:
        tidy["labels"] = str(tidy["labels"])
    settings = checked(EvaluationSettings, tidy)
    if settings["workers"] and not settings["ray"]:
        raise InputError("--workers goes with --ray. Without it, use --concurrency.")
    return dict(settings)
