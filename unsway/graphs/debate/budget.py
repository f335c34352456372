"""A cap on what one run may spend. It is checked between steps, so the first round is always whole."""

import math
from dataclasses import dataclass

from unsway.errors import InputError, require_count
from unsway.graphs.state import State
from unsway.types import Usage


@dataclass(frozen=True)
class Budget:
    calls: int | None
    tokens: int | None
    agents: int

    def __post_init__(self) -> None:
        for name, value in (("max_calls", self.calls), ("max_total_tokens", self.tokens)):
            if value is not None:
                require_count(name, value, 10**12)
        if self.calls is not None and self.calls < self.agents:
            raise InputError(f"max_calls={self.calls} does not cover one round of {self.agents} agents.")

    def calls_left(self, state: State) -> float:
        """Tokens are turned into calls at the last round's price."""
        used, last_round = state["usage"], state["turns"][-self.agents :]
        left = math.inf if self.calls is None else self.calls - used["calls"]
        if self.tokens is None:
            return left
        price = max(1.0, sum(_tokens(turn["usage"]) for turn in last_round) / self.agents)
        return min(left, (self.tokens - _tokens(used)) // price)


def _tokens(usage: Usage) -> int:
    return usage["input_tokens"] + usage["output_tokens"]
