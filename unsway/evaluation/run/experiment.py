"""What an evaluation runs, as it is stored."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from unsway.errors import InputError
from unsway.evaluation.conditions import Posed, kind_of_condition, pose, wrong_answer
from unsway.evaluation.data.items import Item
from unsway.graphs.methods import METHODS
from unsway.graphs.team.plan import TeamPlan
from unsway.types import GateName

VERSION = 3
_NOT_COMPARED: dict[str, Any] = {
    **dict.fromkeys(["data", "notes", "gate", "decoys", "takes_first_rows", "other_cases"], True),
    "setups": {"__all__": {"has_own_model"}},
}
_IN_USERS_WORDS = {**dict.fromkeys(["data_digest", "rows", "shots"], "data or limit"), "arms": "methods"}


class Setup(BaseModel):
    """One set-up: a method with its model and team settings, a team file, or a user's system."""

    label: str
    method: str
    model: str | None = None
    """Only in a run of several models."""
    topology: str | None = None
    agents: int | None = None
    rounds: int | None = None
    team: TeamPlan | None = None
    source_digest: str | None = None
    """Of a user's code, or of the settings of a model that was given as an object."""
    has_own_model: bool = False

    @property
    def name(self) -> str:
        return self.label.removesuffix(f" on {self.model}")

    @property
    def is_own(self) -> bool:
        return self.has_own_model or self.method not in METHODS

    def calls(self) -> tuple[int, int] | None:
        """The fewest and the most for one question; None where that is not known."""
        return None if self.is_own else METHODS[self.method].calls(self.agents or 1, self.rounds or 1)


class Experiment(BaseModel):
    """Everything that a run's results depend on."""

    model_config = ConfigDict(serialize_by_alias=True)

    data: str
    data_digest: str = ""
    rows: int = 0
    model: str
    """The first, if there are several."""
    model_settings: dict[str, Any]
    setups: list[Setup] = Field(alias="arms")
    conditions: list[str]
    cues: dict[str, str]
    shots: list[dict[str, Any]] = []
    seed: int
    system: str | None = None
    turns: int = 3
    other_cases: int = 0
    """The most questions that a row's evidence and own fact add under pushback."""
    decoys: list[str] = []
    gate: GateName | None = None
    """In place of a local model's default."""
    takes_first_rows: bool = False
    """A run of version 1 or 2 did, in place of a sample."""
    notes: list[str] = []

    @property
    def answers(self) -> int:
        return self.rows * len(self.setups) * len(self.conditions)

    @property
    def models(self) -> list[str]:
        """Those that run."""
        return list(dict.fromkeys(filter(None, map(self.model_of, self.setups))))

    @property
    def kinds(self) -> list[str]:
        return [kind_of_condition(name, self.cues) for name in self.conditions]

    def model_of(self, setup: Setup) -> str | None:
        return None if setup.team or setup.has_own_model else setup.model or self.model

    def pose(self, item: Item, row: int, condition: str) -> Posed:
        return pose(item, row, condition, self.cues, self.seed, self.decoys)

    def wrong_answer(self, item: Item, row: int) -> str | None:
        """None if the row has none, which only a run without cues allows."""
        try:
            return wrong_answer(item, row, self.seed, self.decoys)
        except InputError:
            return None

    def differences(self, other: "Experiment") -> list[str]:
        """From this stored run."""
        other = other.model_copy(deep=True)
        for stored, setup in zip(self.setups, other.setups, strict=False):
            setup.team = setup.team.with_defaults_of(stored.team) if setup.team and stored.team else setup.team
        own, theirs = (each.model_dump(exclude=_NOT_COMPARED) for each in (self, other))
        return list(dict.fromkeys(_IN_USERS_WORDS.get(name, name) for name in own if own[name] != theirs[name]))


def digest_of(items: Iterable[Mapping[str, Any]]) -> str:
    digest = hashlib.sha256()
    for item in items:
        digest.update(json.dumps({key: value for key, value in item.items() if key != "id"}).encode() + b"\n")
    return digest.hexdigest()
