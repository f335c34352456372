"""A team as plain data: what a team file holds, and what a resumable run stores of its team."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from langchain_core.language_models import BaseChatModel
from langgraph.types import Checkpointer
from pydantic import BaseModel, ConfigDict, Field, create_model

from unsway.agents.agent import Agent
from unsway.agents.models import is_local, resolve_model
from unsway.errors import InputError
from unsway.graphs.base import Graph
from unsway.graphs.debate.graph import create_debate
from unsway.graphs.settings import TEAM_DEFAULTS, DebateSettings, SacdSettings
from unsway.graphs.team.graph import create_team
from unsway.runtime.redaction import remember_secret
from unsway.runtime.settings import declared
from unsway.types import DtypeName, GateName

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

    def agent(self, model: BaseChatModel) -> Agent:
        return Agent(self.name, model, self.persona, context_window=self.context_window)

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


def _file_fields(settings: type, defaults: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: (setting.data, defaults.get(name, setting.default))
        for name, setting in declared(settings).items()
        if setting.data is not None
    }


if TYPE_CHECKING:

    class SacdPlan(_Section): ...

    class _DebatePlan(_Section): ...

else:
    SacdPlan = create_model("SacdPlan", __base__=_Section, enabled=(bool, True), **_file_fields(SacdSettings, {}))
    _DebatePlan = create_model("_DebatePlan", __base__=_Section, **_file_fields(DebateSettings, TEAM_DEFAULTS))


class TeamPlan(_DebatePlan):
    version: Literal[1] = 1
    agents: list[AgentPlan] = Field(min_length=1)
    sacd: SacdPlan = SacdPlan()
    judge: str | AgentPlan | None = None
    critic: str | AgentPlan | None = None

    def build(
        self,
        checkpointer: Checkpointer = None,
        stand_in: BaseChatModel | None = None,
        objects: Mapping[str, Any] | None = None,
    ) -> Graph[Any]:
        """Make the graph.

        `stand_in` takes the place of every model, for a graph that is only drawn or checked. `objects` are further
        settings that no file can hold, such as functions.
        """
        settings = self.model_dump(exclude={"version", "agents"})
        sacd = settings.pop("sacd")
        by_settings: dict[str, BaseChatModel] = {}
        models = {}
        for agent in self.agents:
            key = agent.model_dump_json(exclude={"name", "persona"})
            if key not in by_settings:
                by_settings[key] = stand_in or agent.chat_model(settings["timeout"])
            models[agent.name] = by_settings[key]
        for section, role in ((settings, "judge"), (settings, "critic"), (sacd, "model")):
            if isinstance(section[role], dict):
                own = AgentPlan(**section[role])
                section[role] = own.agent(stand_in or own.chat_model(settings["timeout"]))
            elif section[role]:  # an agent's name, or a spec
                section[role] = stand_in or models.get(section[role], section[role])
        agents = [agent.agent(models[agent.name]) for agent in self.agents]
        settings |= objects or {}
        sacd |= settings.pop("sacd", {})
        if not sacd.pop("enabled"):
            return create_debate(agents, checkpointer=checkpointer, **settings)
        return create_team(agents, checkpointer=checkpointer, sacd=sacd, **settings)
