"""Who hears whom."""

from collections.abc import Callable, Iterable, Mapping

from unsway.errors import InputError, pick
from unsway.types import Adjacency, Topology


def _where(hears: Callable[[int, int, int], bool]) -> Topology:
    return lambda names: {
        listener: [speaker for other, speaker in enumerate(names) if hears(own, other, len(names))]
        for own, listener in enumerate(names)
    }


TOPOLOGIES: dict[str, Topology] = {
    "full": _where(lambda own, other, count: True),
    "ring": _where(lambda own, other, count: abs(own - other) in (1, count - 1)),
    "star": _where(lambda own, other, count: 0 in (own, other)),
    "chain": _where(lambda own, other, count: abs(own - other) == 1),
    "isolated": _where(lambda own, other, count: False),
}


def neighbours(topology: str | Adjacency | Topology, names: list[str]) -> dict[str, list[str]]:
    given = topology if isinstance(topology, Mapping) else pick("topology", topology, TOPOLOGIES)(list(names))
    if not isinstance(given, Mapping) or any(
        isinstance(heard, str) or not isinstance(heard, Iterable) for heard in given.values()
    ):
        raise InputError("A topology maps each agent's name to a list of the names it hears.")
    heard = {listener: list(speakers) for listener, speakers in given.items()}
    for name in [*heard, *(speaker for speakers in heard.values() for speaker in speakers)]:
        if name not in names:
            raise InputError(f"The topology names {name!r}, who is not an agent. The agents: {', '.join(names)}.")
    return {own: [other for other in names if other != own and other in heard.get(own, [])] for own in names}
