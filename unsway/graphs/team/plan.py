"""A team as plain data: what a team file holds, and what a resumable run stores of its team."""

import os
from typing import TYPE_CHECKING, Any, Literal

from langchain_core.language_models import BaseChatModel
from langgraph.types import Checkpointer
from pydantic import BaseModel, ConfigDict, Field, create_model

from unsway.agents.agent import Agent
from unsway.agents.models import is_local, resolve_model
from unsway.errors import InputError
from unsway.graphs.base import Graph
from unsway.graphs.settings import DEBATE_PLUS, DebateSettings, SacdSettings, with_debate_plus
from unsway.graphs.team.graph import Recipe
from unsway.runtime.redaction import remember_secret
from unsway.runtime.settings import declared
from unsway.types import DtypeName, GateName, PrunerName

VERSION = 1


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class SteeringPlan(_Section):
    gate: GateName | None = None
    alpha: float | None = None
    layer: int | None = None
    profile: str | None = None


class AgentPlan(_Section):
    name: str
    model: str
    persona: str = ""
    temperature: float | None = Field(default=None, ge=0)
    max_tokens: int | None = Field(default=None, ge=1)
    context_window: int | None = Field(default=None, ge=1)
    base_url: str | None = Field(default=None, pattern=r"^https?://[^@\s]+$")
    api_key_env: str | None = Field(default=None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    device: str | None = None
    dtype: DtypeName | None = None
    steering: SteeringPlan | None = None
    weight: float = Field(default=1.0, gt=0)

    def agent(self, model: BaseChatModel) -> Agent:
        return Agent(self.name, model, self.persona, context_window=self.context_window, weight=self.weight)

    def chat_model(self, timeout: float | None = None) -> BaseChatModel:
        misplaced = ["base_url", "api_key_env"] if is_local(self.model) else ["device", "dtype", "steering"]
        if self.model.startswith("local:"):
            misplaced += ["steering"]
        for name in misplaced:
            if getattr(self, name) is not None:
                raise InputError(f"Agent {self.name!r}: {name} does not apply to the model {self.model!r}.")
        settings = self.model_dump(include={"temperature", "max_tokens", "base_url", "device", "dtype"})
        if self.steering is not None:
            settings |= self.steering.model_dump(exclude={"profile"}) | {"steering_profile": self.steering.profile}
        if self.api_key_env is not None:
            if not (key := os.environ.get(self.api_key_env)):
                raise InputError(f"Agent {self.name!r} needs a key: set {self.api_key_env}.")
            remember_secret(key)
            settings["api_key"] = key
        given = {name: value for name, value in settings.items() if value is not None}
        return resolve_model(self.model, timeout, **given)


def _file_fields(settings: type) -> dict[str, Any]:
    return {
        name: (setting.data, setting.default)
        for name, setting in declared(settings).items()
        if setting.data is not None
    }


if TYPE_CHECKING:

    class SacdPlan(_Section): ...

    class _DebatePlan(_Section): ...

else:
    SacdPlan = create_model("SacdPlan", __base__=_Section, enabled=(bool, True), **_file_fields(SacdSettings))
    _DebatePlan = create_model("_DebatePlan", __base__=_Section, **_file_fields(DebateSettings))


class TeamPlan(_DebatePlan):
    version: Literal[1] = 1
    agents: list[AgentPlan] = Field(min_length=1)
    sacd: SacdPlan = SacdPlan()
    prune: PrunerName | bool | list[PrunerName] | None = None
    refute: bool | None = None
    judge: str | AgentPlan | None = None
    critic: str | AgentPlan | None = None
    when_unsure: Literal["ask"] | AgentPlan | None = None

    def build(self, checkpointer: Checkpointer = None) -> Graph[Any]:
        return self.recipe.build(checkpointer)

    @property
    def recipe(self) -> Recipe:
        return self.recipe_with(None)

    def with_defaults_of(self, stored: "TeamPlan") -> "TeamPlan":
        """An earlier release stored these defaults as values. Its run goes on with them."""
        then = {"rounds": 2, "stop_on_consensus": False, **DEBATE_PLUS}
        kept = [name for name in then if getattr(self, name) is None and getattr(stored, name) == then[name]]
        return self.model_copy(update={name: then[name] for name in kept})

    def recipe_with(self, stand_in: BaseChatModel | None) -> Recipe:
        """`stand_in` takes the place of every model, for a graph that is only drawn or checked."""
        settings = self.model_dump(exclude={"version", "agents"})
        sacd = settings.pop("sacd")
        by_settings: dict[str, BaseChatModel] = {}
        models = {}
        for agent in self.agents:
            key = agent.model_dump_json(exclude={"name", "persona", "weight"})
            if key not in by_settings:
                by_settings[key] = stand_in or agent.chat_model(settings["timeout"])
            models[agent.name] = by_settings[key]
        for section, role in ((settings, "judge"), (settings, "critic"), (settings, "when_unsure"), (sacd, "model")):
            if isinstance(section[role], dict):
                own = AgentPlan(**section[role])
                section[role] = own.agent(stand_in or own.chat_model(settings["timeout"]))
            elif section[role] and role != "when_unsure":  # an agent's name, or a spec
                section[role] = stand_in or models.get(section[role], section[role])
        agents = [agent.agent(models[agent.name]) for agent in self.agents]
        if stand_in:  # a fit knows its members' models
            settings["fit"] = None
        if not sacd.pop("enabled"):
            return Recipe(agents, with_debate_plus(settings), only_debates=True, digest=self.model_dump_json())
        return Recipe(agents, settings | {"sacd": sacd}, digest=self.model_dump_json())
