"""A cap on what one run may spend. Each node is allowed what is left, and calls that run together share it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from unsway.errors import InputError
from unsway.graphs.state import DebateState, last_round
from unsway.runtime.metering import Allowance
from unsway.types import Usage

_ENDLESS = 10**15


@dataclass(frozen=True)
class Budget:
    calls: int | None
    tokens: int | None
    agents: int

    def __post_init__(self) -> None:
        if self.calls is not None and self.calls < self.agents:
            raise InputError(f"max_calls={self.calls} does not cover one round of {self.agents} agents.")

    def allowance_of(self, given: Mapping[str, Any]) -> Allowance | None:
        """From a node's input: its own share, or the state. Cleaning leaves a call for each agent."""
        if self.calls is None and self.tokens is None:
            return None
        if "usage" not in given:
            return given.get("allowance")
        left = self._left(given["usage"])
        return left if given.get("turns") else left | {"calls": left["calls"] - self.agents}

    def shares(self, state: DebateState, may_need_more: Sequence[bool], reserved: int = 0) -> list[Allowance | None]:
        """One call for each, and the rest among those that may need more."""
        if not may_need_more or (self.calls is None and self.tokens is None):
            return [None] * len(may_need_more)
        left, count = self._left(state["usage"]), len(may_need_more)
        each, over = divmod(max(left["calls"] - reserved - count, 0), sum(may_need_more) or 1)
        extras = (each + (place < over) for place in range(count))
        return [
            Allowance(calls=(place < left["calls"]) + (next(extras) if more else 0), tokens=left["tokens"] / count)
            for place, more in enumerate(may_need_more)
        ]

    def _left(self, used: Usage) -> Allowance:
        return Allowance(
            calls=(self.calls or _ENDLESS) - used["calls"], tokens=(self.tokens or _ENDLESS) - _tokens(used)
        )

    def calls_left(self, state: DebateState) -> float:
        """Tokens are turned into calls at the last round's price."""
        used = state["usage"]
        left = math.inf if self.calls is None else self.calls - used["calls"]
        if self.tokens is None:
            return left
        price = max(1.0, sum(_tokens(turn["usage"]) for turn in last_round(state)) / calls_per_round(state))
        return min(left, (self.tokens - _tokens(used)) // price)


def calls_per_round(state: DebateState) -> int:
    """What the last round took. An agent with tools takes several calls for a turn."""
    return sum(max(1, turn["usage"]["calls"]) for turn in last_round(state))


def _tokens(usage: Usage) -> int:
    return usage["input_tokens"] + usage["output_tokens"]
