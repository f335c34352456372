"""A member of a team."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable
from pydantic import TypeAdapter

from unsway.agents.models import name_of, resolve_model
from unsway.agents.speakers.choosing import speaker_for
from unsway.agents.speakers.protocol import Speaker
from unsway.errors import InputError
from unsway.prompts.debate import perspective
from unsway.runtime.settings import Positive, checked_value, require_count

MAX_AGENTS = 200
_WEIGHT: TypeAdapter[object] = TypeAdapter(Positive)


@dataclass(frozen=True)
class Agent:
    """A member of a team.

    Args:
        name: Unique in its team.
        model: A chat model, a spec such as "openai:gpt-4o" or "molace:ID_OR_FOLDER", or any Runnable that takes
            messages and returns a message, text or a state with `messages`: a `create_agent` graph, or another team.
        persona: Told to this agent alone.
        context_window: The tokens that a prompt and its reply must fit in, for a model that does not say so itself.
        tools: What a chat model may call before it answers.
        weight: What its vote counts, beside the others'.

    Example:
        >>> Agent("ada", "openai:gpt-4o", "You are an economist.").name
        'ada'
    """

    name: str
    model: str | Runnable[Any, Any] = field(repr=False)
    persona: str = ""
    _: KW_ONLY
    context_window: int | None = None
    tools: Sequence[Any] = field(default=(), repr=False, compare=False)
    weight: float = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError(f"An agent's name must be a non-empty string, not {self.name!r}.")
        if not isinstance(self.model, str | Runnable):
            raise InputError(f"The model of {self.name!r} must be a spec string, a BaseChatModel or a Runnable.")
        if isinstance(self.tools, str) or not isinstance(self.tools, Sequence):
            raise InputError(f"The tools of {self.name!r} must be a list.")
        if not isinstance(self.persona, str | None):
            raise InputError(f"The persona of {self.name!r} must be a string.")
        checked_value(f"The weight of {self.name!r}", self.weight, _WEIGHT)
        if self.context_window is not None:
            require_count("context_window", self.context_window, 10**9)


@dataclass(frozen=True)
class Member:
    """An agent with its model set up."""

    name: str
    speaker: Speaker
    persona: str = ""
    twin_of: str | None = None
    """The first agent with the same model and persona."""
    without_tools: Speaker | None = None
    """The same model for work that must have no side effects, if it can be had."""
    opening: Sequence[BaseMessage] = ()
    """Comes before each prompt: a system message, or the conversation so far."""
    weight: float = 1.0
    own_persona: str = ""
    """As the user gave it."""

    @property
    def model_name(self) -> str:
        return name_of((self.without_tools or self.speaker).model)


def member_of(agent: Agent, timeout: float | None) -> Member:
    speaker = speaker_for(agent.model, agent.context_window, timeout, agent.name)
    without_tools = None if speaker.may_run_tools else speaker
    if agent.tools:
        from unsway.agents.tools import with_tools  # langchain.agents is slow to load

        speaker = speaker_for(with_tools(agent.name, speaker.model, agent.tools), agent.context_window, name=agent.name)
    persona = agent.persona or ""
    return Member(agent.name, speaker, persona, without_tools=without_tools, weight=agent.weight, own_persona=persona)


def assemble(agents: Sequence[Agent], timeout: float | None) -> list[Member]:
    if isinstance(agents, str | Agent) or not all(isinstance(agent, Agent) for agent in agents):
        raise InputError("agents must be a list of Agent(name, model).")
    require_count("The number of agents", len(agents), MAX_AGENTS)
    specs = dict.fromkeys(agent.model for agent in agents if isinstance(agent.model, str))
    by_spec = {spec: resolve_model(spec, timeout) for spec in specs}
    members: list[Member] = []
    for agent in agents:
        if any(member.name == agent.name for member in members):
            raise InputError(f"Two agents are named {agent.name!r}. Names must differ.")
        model = by_spec[agent.model] if isinstance(agent.model, str) else agent.model
        members.append(_told_apart(member_of(replace(agent, model=model), timeout), members))
    return members


def _told_apart(member: Member, earlier: Sequence[Member]) -> Member:
    """Give a twin its own perspective. At temperature 0, or behind a cache, its vote would be a copy."""
    speaker = member.without_tools or member.speaker
    for other in earlier:
        is_alike = other.persona == member.persona and speaker.is_twin_of(other.without_tools or other.speaker)
        if is_alike and other.twin_of is None:
            angle = perspective(sum(twin.twin_of == other.name for twin in earlier))
            return replace(member, persona=f"{member.persona} {angle}".strip(), twin_of=other.name)
    return member
