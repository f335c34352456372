"""Protocols: who speaks in a round, what each is told, and whose answers are votes."""

from collections.abc import Sequence
from itertools import cycle

from unsway.errors import InputError
from unsway.prompts.debate import advocating, candidate_name
from unsway.types import DebateProtocol, Role, Task


def debate(agents: list[str], task: Task, round: int) -> list[Role]:
    return [Role(agent) for agent in agents]


def advocates(agents: list[str], task: Task, round: int) -> list[Role]:
    """Each option has an advocate. With fewer agents than options, an agent argues for several, one at a time."""
    count = len(task["options"])
    if not count:
        raise InputError('protocol="advocates" needs options or candidates to argue for.')
    sides = [candidate_name(place) for place in range(count)] if task.get("has_candidates") else task["options"]
    if len(agents) >= count:
        return [Role(agent, advocating(side), votes=False) for agent, side in zip(agents, cycle(sides))]
    return [Role(agent, advocating(side), False, f"{agent} for {side}") for agent, side in zip(cycle(agents), sides)]


PROTOCOLS: dict[str, DebateProtocol] = {"debate": debate, "advocates": advocates}


def roles_in_round(protocol: DebateProtocol, agents: list[str], task: Task, number: int) -> Sequence[Role]:
    roles = protocol(list(agents), task.copy(), number)
    if not isinstance(roles, Sequence) or not roles or not all(isinstance(role, Role) for role in roles):
        raise InputError("A protocol must return a list of one or more Role(agent, ...).")
    if unknown := [role.agent for role in roles if role.agent not in agents]:
        raise InputError(f"The protocol names {unknown[0]!r}, who is not an agent. The agents: {', '.join(agents)}.")
    if len({role.name or role.agent for role in roles}) < len(roles):
        raise InputError("The protocol gives an agent two roles in one round, so each needs its own `name`.")
    return roles
