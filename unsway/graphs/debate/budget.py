"""A cap on what one run may spend. It is checked between steps, so the first round is always whole."""

import math
from dataclasses import dataclass

from unsway.errors import InputError
from unsway.graphs.state import DebateState, last_round
from unsway.types import Usage


@dataclass(frozen=True)
class Budget:
    calls: int | None
    tokens: int | None
    agents: int

    def __post_init__(self) -> None:
        if self.calls is not None and self.calls < self.agents:
            raise InputError(f"max_calls={self.calls} does not cover one round of {self.agents} agents.")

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
