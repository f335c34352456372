"""Which experts read a prompt, and how they are weighed once they have read it."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from unsway.errors import InputError
from unsway.steering.directions.gate import ALPHAS, GATES, MIN_WEIGHT, Gate, Reading, Vector, read, without_negligible
from unsway.steering.directions.profile import Profile
from unsway.steering.engine.pack import Outputs
from unsway.steering.engine.tree import Push
from unsway.steering.omission import Omission

Record = dict[str, Any]
"""How the weights came about, for the reply's metadata."""


@dataclass(frozen=True)
class Expert:
    prompt: list[int]
    push: Push | None = None


@dataclass(frozen=True)
class Panel:
    experts: list[Expert]
    weigh: Callable[[Outputs], tuple[Vector, Record]]
    """Is given a row for each expert's last prompt token, with its states."""
    plain: int | None = None
    """Which expert is the unsteered model, if one is."""


@dataclass(frozen=True)
class Steering:
    """Without a profile or `by_omission`, the plain model reads a prompt."""

    profile: Profile | None = None
    gate: Gate = GATES["probe"]
    alpha: float | None = None
    """One fixed strength in place of the gate."""
    min_weight: float = MIN_WEIGHT
    by_omission: bool = False


def plain_panel(prompt: list[int]) -> Panel:
    return Panel([Expert(prompt)], lambda _: (np.ones(1), {"alphas": [0.0], "weights": [1.0]}), plain=0)


def profile_panel(prompt: list[int], profile: Profile, steering: Steering, gauge: list[int] | None) -> Panel:
    """Experts along the profile's direction. The gate reads `gauge`, if there is one, in place of the prompt."""
    alphas = ALPHAS if steering.alpha is None else (steering.alpha,)
    experts = [Expert(prompt, _push(profile, alpha)) for alpha in alphas] + ([Expert(gauge)] if gauge else [])

    def weigh(outputs: Outputs) -> tuple[Vector, Record]:
        reading = read(profile, _states(outputs)[-1].float().cpu().numpy())
        weights: Vector = np.ones(1)
        if steering.alpha is None:
            weights = np.asarray(steering.gate(reading), dtype=float)
            if weights.shape != (len(ALPHAS),) or weights.min() < 0 or not 0 < weights.sum() < np.inf:
                raise InputError(f"A gate must return {len(ALPHAS)} non-negative weights, not {weights}.")
            weights = without_negligible(weights, steering.min_weight)
        record = {"layer": profile.layer, "gate": asdict(reading), "alphas": list(alphas), "weights": weights.tolist()}
        return np.pad(weights, (0, len(experts) - len(alphas))), record

    return Panel(experts, weigh, plain=alphas.index(0) if 0 in alphas else None)


def omission_panel(
    prompts: Sequence[list[int]], omitted: Sequence[Omission], min_weight: float, yes_and_no: Sequence[list[int]]
) -> Panel:
    """The whole prompt, then the prompt under each omission.

    A step of alpha is what one omission does to the last block's state, signed so that a positive one leans to yes.
    """
    weights = without_negligible(-np.diff([1, *(omission.confidence for omission in omitted), 0]), min_weight)
    suspects = [{"text": text, "confidence": omission.confidence} for omission in omitted for text in omission.words]

    def weigh(outputs: Outputs) -> tuple[Vector, Record]:
        yes, no = (outputs.logits[:, tokens].float().logsumexp(1) for tokens in yes_and_no)
        sign = 1 if (yes - no)[0] >= (yes - no)[-1] else -1
        whole, bare = _states(outputs)[[0, -1], -1].float()
        cosine = float(torch.cosine_similarity(whole, sign * (whole - bare), dim=0))
        steps = sign * np.arange(len(weights))
        reading = Reading(float(1 - weights[0]), float(steps @ weights), float(steps[-1]), cosine, width=0.0)
        by_alpha = dict(zip((-steps).tolist(), weights.tolist(), strict=True))
        return weights, {
            "layer": _states(outputs).shape[1] - 1,
            "gate": asdict(reading),
            "alphas": list(ALPHAS),
            "weights": [by_alpha.get(alpha, 0.0) for alpha in ALPHAS],
            "suspects": suspects,
        }

    return Panel([Expert(prompt) for prompt in prompts], weigh, plain=0)


def _states(outputs: Outputs) -> torch.Tensor:
    assert outputs.states is not None
    return outputs.states


@lru_cache(maxsize=64)
def _push(profile: Profile, alpha: float) -> Push | None:
    """One object for each strength, so that agents which push alike share their tokens."""
    return Push(profile.layer, torch.tensor(alpha * profile.direction, dtype=torch.float32)) if alpha else None
