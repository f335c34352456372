"""A member of a team."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from langchain_core.language_models import BaseChatModel

from unsway.agents.models import resolve_model
from unsway.errors import InputError, require_count
from unsway.prompts.debate import perspective

MAX_AGENTS = 200


@dataclass(frozen=True)
class Agent:
    """A name, a model (a spec string or any `BaseChatModel`) and, optionally, a persona.

    `context_window` is the number of tokens that a prompt and its reply must fit in, for a model that does
    not say so itself.
    """

    name: str
    model: str | BaseChatModel = field(repr=False)
    persona: str = ""
    _: KW_ONLY
    context_window: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError(f"An agent's name must be a non-empty string, not {self.name!r}.")
        if not isinstance(self.model, str | BaseChatModel):
            raise InputError(f"The model of {self.name!r} must be a spec string or a BaseChatModel.")
        if not isinstance(self.persona, str | None):
            raise InputError(f"The persona of {self.name!r} must be a string.")
        if self.context_window is not None:
            require_count("context_window", self.context_window, 10**9)


@dataclass(frozen=True)
class Member:
    """An agent with its model set up."""

    name: str
    model: BaseChatModel
    persona: str = ""
    context_window: int | None = None
    twin_of: str | None = None
    """The first agent with the same model and persona."""


def assemble(agents: Sequence[Agent]) -> list[Member]:
    if isinstance(agents, str | Agent) or not all(isinstance(agent, Agent) for agent in agents):
        raise InputError("agents must be a list of Agent(name, model).")
    require_count("The number of agents", len(agents), MAX_AGENTS)
    by_spec: dict[Any, BaseChatModel] = {}
    members: list[Member] = []
    originals: list[Member] = []
    for agent in agents:
        if any(member.name == agent.name for member in members):
            raise InputError(f"Two agents are named {agent.name!r}. Names must differ.")
        key = agent.model if isinstance(agent.model, str) else id(agent.model)
        if key not in by_spec:
            by_spec[key] = resolve_model(agent.model)
        member = Member(agent.name, by_spec[key], agent.persona or "", agent.context_window)
        twin = next((each for each in originals if _alike(each, member)), None)
        if twin is None:
            originals.append(member)
        else:
            # At temperature 0, or behind a cache, the same prompt would make this a copy of the twin's vote.
            angle = perspective(sum(each.twin_of == twin.name for each in members))
            member = replace(member, persona=f"{member.persona} {angle}".strip(), twin_of=twin.name)
        members.append(member)
    return members


def _alike(first: Member, second: Member) -> bool:
    if first.persona != second.persona or type(first.model) is not type(second.model):
        return False
    settings = first.model._identifying_params
    return first.model is second.model or (bool(settings) and settings == second.model._identifying_params)
