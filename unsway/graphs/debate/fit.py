"""A team's fit: how to weigh its members and what to expect of it, as a small file."""

import hashlib
import os
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from unsway.agents.agent import Member
from unsway.errors import InputError
from unsway.graphs.debate.weighing import Weighing
from unsway.phrasing import listed
from unsway.storage.documents import read_document
from unsway.storage.files import write_whole

VERSION = 1
_MAX_BYTES = 1_000_000
_Bounded = Annotated[float, Field(ge=-50, le=50)]


class Score(BaseModel):
    """Cross-validated. Calls and tokens are for one question."""

    accuracy: float
    calls: float
    tokens: float


class Selective(BaseModel):
    """What comes of one `min_confidence`. `accuracy` is among the answers given."""

    min_confidence: float
    answered: float
    accuracy: float | None
    calls: float


class FittedMember(Score):
    model: str
    persona: str
    """A digest, since a persona may be private."""
    weight: Annotated[float, Field(ge=0, le=50)]


class TeamFit(BaseModel):
    """What `fit_team` gives, and `create_team` takes as `fit`. Print it to read its report."""

    model_config = ConfigDict(frozen=True)

    format: Literal["unsway-fit"] = "unsway-fit"
    version: int = VERSION
    members: dict[str, FittedMember] = Field(min_length=1)
    """In the order in which they are asked."""
    order: list[str]
    unvoted: _Bounded
    calibration: tuple[_Bounded, _Bounded, _Bounded]
    rows: int
    majority: Score
    team: Score
    by_confidence: list[Selective]
    verdict: str

    @property
    def weights(self) -> dict[str, float]:
        return {name: self.members[name].weight for name in self.order}

    def save(self, path: str | os.PathLike[str]) -> None:
        write_whole(path, self.model_dump_json(indent=1) + "\n")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "TeamFit":
        fit = read_document(path, cls, "a team's fit", "unsway fit", _MAX_BYTES)
        if sorted(fit.order) != sorted(fit.members):
            raise InputError(f"{path} is damaged: its order does not name its members.")
        return fit

    def weighing_for(self, members: Sequence[Member]) -> Weighing:
        if {member.name for member in members} != self.members.keys():
            theirs, ours = listed(list(self.members), 8), listed([member.name for member in members], 8)
            raise InputError(f"The fit is for other members: {theirs}, and not {ours}. Fit this team.")
        for member in members:
            then = self.members[member.name]
            if then.model != member.model_name:
                raise InputError(f"The fit has {member.name} on {then.model}, and not {member.model_name}. Fit again.")
            if then.persona != persona_digest(member):
                raise InputError(f"The fit has {member.name} with another persona. Fit again.")
        return Weighing(self.weights, self.unvoted, self.calibration)

    def __str__(self) -> str:
        scores = [
            *((name, self.members[name]) for name in self.order),
            ("majority", self.majority),
            ("fitted team", self.team),
        ]
        width = max(len(name) for name, _ in scores)
        lines = [f"Cross-validated on {self.rows:,} rows:", "", f"{'':{width}}  weight  accuracy  calls   tokens"]
        for name, score in scores:
            weight = f"{score.weight:.2f}" if isinstance(score, FittedMember) else ""
            lines.append(
                f"{name:{width}}  {weight:>6}  {score.accuracy:8.1%}  {score.calls:5.1f}  {score.tokens:7,.0f}"
            )
        lines += ["", "min_confidence  answered  accuracy  calls"]
        for each in self.by_confidence:
            accuracy = "" if each.accuracy is None else f"{each.accuracy:.1%}"
            lines.append(f"{each.min_confidence:14}  {each.answered:8.0%}  {accuracy:>8}  {each.calls:5.1f}")
        return "\n".join([*lines, "", self.verdict])


def persona_digest(member: Member) -> str:
    return hashlib.sha256(ascii(member.own_persona).encode()).hexdigest()[:16]
