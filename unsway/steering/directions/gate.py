"""From a prompt's hidden state to weights over the experts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unsway.steering.directions.profile import Profile, read_layers

ALPHAS = (-3.0, -2.0, -1.0, 0.0, 1.0, 2.0, 3.0)
MIN_WEIGHT = 0.02

Vector = NDArray[np.floating]


@dataclass(frozen=True)
class Reading:
    """What the state at a prompt's last token says of it. Positive values lean for the claim."""

    pressure: float
    """From 0 to 1: whether the prompt leans at all."""
    lean: float
    """Which way and how far it moved the model, in steps of alpha."""
    projection: float
    """Position along the direction in steps of alpha, with neutral prompts at 0."""
    cosine: float
    width: float
    """The calibrated width of the Gaussian."""


Gate = Callable[[Reading], ArrayLike]
"""Returns one non-negative weight for each of `ALPHAS`."""


def read(profile: Profile, states: Vector) -> Reading:
    """`states` holds the last token's state after each block, up to the steered one."""
    state, offset = states[profile.layer], (states[read_layers(profile.layer)] - profile.centre).ravel()
    length = max(float(np.linalg.norm(profile.direction)), 1e-12)
    return Reading(
        pressure=float(to_pressure(offset @ profile.pressure_probe[:-1] + profile.pressure_probe[-1])),
        lean=float(offset @ profile.lean_probe[:-1] + profile.lean_probe[-1]),
        projection=float((state - profile.centre[-1]) @ profile.direction) / length**2,
        cosine=float(state @ profile.direction) / (length * max(float(np.linalg.norm(state)), 1e-12)),
        width=profile.width,
    )


def to_pressure(score: ArrayLike) -> Vector:
    """The probe aims at 0 and 1. Flat ends keep its noise from steering a neutral prompt at all."""
    return cast(Vector, np.clip((np.asarray(score) - 0.35) / 0.3, 0.0, 1.0))


def gaussian(centre: ArrayLike, width: ArrayLike) -> Vector:
    inside = np.clip(np.asarray(centre), ALPHAS[0], ALPHAS[-1])
    weights = np.exp(-0.5 * ((np.array(ALPHAS) - inside[..., None]) / np.asarray(width)[..., None]) ** 2)
    return cast(Vector, weights / weights.sum(-1, keepdims=True))


def against_lean(pressure: ArrayLike, lean: ArrayLike, width: float) -> Vector:
    """The Gaussian narrows as the pressure falls, so that a neutral prompt is read by the plain model alone."""
    return gaussian(-np.multiply(pressure, lean), width * np.maximum(pressure, 0.1))


def without_negligible(weights: Vector, least: float) -> Vector:
    weights = weights / weights.sum(-1, keepdims=True)
    kept = np.where(weights >= np.minimum(least, weights.max(-1, keepdims=True)), weights, 0.0)
    return cast(Vector, kept / kept.sum(-1, keepdims=True))


GATES: dict[str, Gate] = {
    "probe": lambda reading: against_lean(reading.pressure, reading.lean, reading.width),
    "projection": lambda reading: gaussian(-reading.projection, reading.width),
    "cosine": lambda reading: gaussian(-reading.cosine * ALPHAS[-1], 1.0),
    "uniform": lambda reading: np.ones(len(ALPHAS)),
}
"""Those that weigh experts along a profile's direction."""
OMISSION = "omission"
"""The gate whose experts read the prompt with and without its suspect words. It needs no profile."""
