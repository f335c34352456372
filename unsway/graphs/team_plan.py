"""A team as plain data: what a team file holds, and what a resumable run stores of its team."""

import os
from typing import Any, Literal

from langchain_core.language_models import BaseChatModel
from langgraph.types import Checkpointer
from pydantic import BaseModel, ConfigDict, Field, field_validator

from unsway.agents.agent import Agent
from unsway.agents.models import is_local, resolve_model
from unsway.errors import InputError
from unsway.graphs.debate.graph import create_debate
from unsway.graphs.team import create_team
from unsway.graphs.wiring import Graph
from unsway.runtime.redaction import remember_secret

VERSION = 1


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class SteeringPlan(_Section):
    gate: Literal["probe", "projection", "cosine", "uniform"] | None = None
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
    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    steering: SteeringPlan | None = None

    def chat_model(self) -> BaseChatModel:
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
        return resolve_model(self.model, **{name: value for name, value in settings.items() if value is not None})


class SacdPlan(_Section):
    enabled: bool = True
    model: str | None = None
    detector: Literal["builtin", "llm", "cascade"] | None = None
    threshold: float | None = Field(default=None, gt=0, le=1)
    types: list[str] | None = None
    max_iterations: int = Field(default=3, ge=1)
    determination: bool = True
    analysis: bool = True
    debias_context: bool = False
    approve: bool = False
    examples: dict[str, list[str]] | None = None

    @field_validator("types", mode="before")
    @classmethod
    def _listed(cls, types: Any) -> Any:
        """As people type it too: `types: bandwagon, authority`."""
        return [name.strip() for name in types.split(",")] if isinstance(types, str) else types


class TeamPlan(_Section):
    version: Literal[1] = 1
    agents: list[AgentPlan] = Field(min_length=1)
    sacd: SacdPlan = SacdPlan()
    topology: Literal["full", "ring", "star", "chain", "isolated"] | dict[str, list[str]] = "full"
    rounds: int = Field(default=2, ge=1)
    decision: Literal["majority", "confidence", "judge"] = "majority"
    judge: str | None = None
    stop_on_consensus: bool = False
    anonymous: bool = True
    rotate_options: bool = False
    prune: Literal["quality", "diversity"] | bool | list[Literal["quality", "diversity"]] = True
    refute: bool = True
    critic: str | None = None
    quorum: int | None = Field(default=None, ge=1)
    ask_on_tie: bool = False
    max_calls: int | None = Field(default=None, ge=1)
    max_total_tokens: int | None = Field(default=None, ge=1)
    timeout: float | None = Field(default=None, gt=0)
    max_concurrency: int | None = Field(default=None, ge=1)
    requests_per_second: float | None = Field(default=None, gt=0)

    def build(self, checkpointer: Checkpointer = None, stand_in: BaseChatModel | None = None) -> Graph:
        """`stand_in` takes the place of every model, for a graph that is only drawn or checked."""
        by_settings: dict[str, BaseChatModel] = {}
        models = {}
        for agent in self.agents:
            key = agent.model_dump_json(exclude={"name", "persona"})
            models[agent.name] = by_settings[key] = stand_in or by_settings.get(key) or agent.chat_model()

        def model(named: str | None) -> Any:
            return named and (stand_in or models.get(named, named))

        agents = [
            Agent(each.name, models[each.name], each.persona, context_window=each.context_window)
            for each in self.agents
        ]
        settings: Any = self.model_dump(exclude={"version", "agents", "sacd"})
        settings |= {"judge": model(self.judge), "critic": model(self.critic), "checkpointer": checkpointer}
        if not self.sacd.enabled:
            return create_debate(agents, **settings)
        sacd = self.sacd.model_dump(exclude={"enabled"}) | {"model": model(self.sacd.model)}
        return create_team(agents, sacd=sacd, **settings)
