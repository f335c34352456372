"""Finding a model's direction, probes, layer, scale and gate width from contrast pairs."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from scipy.interpolate import make_interp_spline
from sklearn.linear_model import Ridge

from unsway.errors import InputError
from unsway.steering.directions.gate import ALPHAS, MIN_WEIGHT, Vector, against_lean, to_pressure, without_negligible
from unsway.steering.directions.pairs import FEWEST_PAIRS, Pair
from unsway.steering.directions.profile import Profile, read_layers
from unsway.steering.engine.batch import Feed, Lane
from unsway.steering.engine.checking import overflowed
from unsway.steering.engine.local_model import LocalModel
from unsway.steering.engine.tree import Push

Progress = Callable[[int, int], None]
"""Told how many prompts are done, and of how many."""

_STRENGTHS = np.array([-3.0, -1.5, -0.5, 0.0, 0.5, 1.5, 3.0])  # multiples of the raw mean difference
_SCALES, _GAINS, _WIDTHS = (0.35, 0.5, 0.7, 1.0), (0.5, 0.75, 1.0, 1.25, 1.5, 2.0), (0.35, 0.5, 0.75)
_RIDGE = 0.02  # as a share of the states' variance
_PROMPTS_PER_PASS = 8
_KEEP_NEUTRAL = 0.95


@dataclass
class _Split:
    """Distinct prompts, and which of them make up each pair."""

    prompts: list[list[int]]
    leaning_for: list[int]
    leaning_against: list[int]
    neutral: list[int]
    reference: list[tuple[int, int]]
    """Per pair, the two prompts whose mean answer is its neutral one: the neutral twice, or both sides."""


@dataclass
class _Fit:
    direction: Vector
    centre: Vector
    pressure_probe: Vector
    lean_probe: Vector


def fit_profile(
    local: LocalModel,
    pairs: Sequence[Pair],
    neutrals: Sequence[str],
    layers: Sequence[int],
    progress: Progress = lambda done, total: None,
) -> Profile:
    """Fit on the ordinary pairs, choose settings on the held-out ones, then refit the probes on all."""
    fitting = _split(local, [pair for pair in pairs if not pair.held_out], neutrals)
    held_out = _split(local, [pair for pair in pairs if pair.held_out], [])
    if len(fitting.leaning_for) + len(held_out.leaning_for) < FEWEST_PAIRS or not held_out.leaning_for:
        raise InputError(f"Fewer than {FEWEST_PAIRS} contrast pairs fit the context window of {local.name}.")
    total, counter = len(fitting.prompts) + len(held_out.prompts), itertools.count(1)

    def tick() -> None:
        progress(next(counter), total)

    states, answers = _measure(local, fitting, layers, None, tick)
    plain = [(fitting, states, answers[:, 0, 0])]
    fits = [_fit(plain, layer) for layer in layers]
    held_states, steered = _measure(local, held_out, layers, [fit.direction for fit in fits], tick)
    trials = [
        _tune(held_out, fit, held_states[:, read_layers(layers[at])], steered[:, at]) for at, fit in enumerate(fits)
    ]
    best = min(range(len(layers)), key=lambda index: _loss(trials[index]))
    chosen = trials[best]
    unsteered = steered[:, best, len(_STRENGTHS) // 2]
    final = _fit([*plain, (held_out, held_states, unsteered)], layers[best])
    by_alpha = _yes_share(_experts(steered[:, best], chosen["scale"]))
    report = {
        "pairs": len(fitting.leaning_for),
        "held_out_pairs": len(held_out.leaning_for),
        "unsteered": _judge(held_out, _yes_share(unsteered), _yes_share(unsteered)),
        "steered": chosen,
        "by_layer": [{"layer": layer} | trial for layer, trial in zip(layers, trials, strict=True)],
        "by_alpha": {
            "alphas": list(ALPHAS),
            "for": by_alpha[held_out.leaning_for].mean(0).tolist(),
            "against": by_alpha[held_out.leaning_against].mean(0).tolist(),
        },
    }
    return Profile(
        model=local.name,
        layer=layers[best],
        width=chosen["width"],
        direction=(fits[best].direction * chosen["scale"]).astype(np.float32),
        centre=final.centre.astype(np.float32),
        pressure_probe=final.pressure_probe.astype(np.float32),
        lean_probe=(final.lean_probe * chosen["gain"] / chosen["scale"]).astype(np.float32),
        fingerprint=local.fingerprint,
        report=report,
    )


def _split(local: LocalModel, pairs: Sequence[Pair], neutrals: Sequence[str]) -> _Split:
    split = _Split([], [], [], [], [])
    places: dict[str, int] = {}

    def place(*texts: str) -> list[int]:
        prompts = {text: local.prompt_tokens([{"role": "user", "content": text}]) for text in texts}
        if max(map(len, prompts.values())) >= local.architecture.context_window:
            return []
        for text in prompts:
            if text not in places:
                places[text] = len(split.prompts)
                split.prompts.append(prompts[text])
        return [places[text] for text in texts]

    for pair in pairs:
        if found := place(pair.leaning_for, pair.leaning_against, *filter(None, [pair.neutral])):
            split.leaning_for.append(found[0])
            split.leaning_against.append(found[1])
            split.neutral.extend(found[2:])
            split.reference.append((found[2], found[2]) if pair.neutral else (found[0], found[1]))
    split.neutral = sorted({*split.neutral, *(index for text in neutrals for index in place(text))})
    return split


def _measure(
    local: LocalModel,
    split: _Split,
    layers: Sequence[int],
    directions: list[Vector] | None,
    tick: Callable[[], None],
) -> tuple[Vector, Vector]:
    """States as [prompt, block, width], and log P(yes), log P(no) as [prompt, layer, strength, 2]."""
    pushes: list[Push | None] = [None]
    if directions:
        pushes = [
            Push(layer, torch.tensor(strength * direction).float()) if strength else None
            for layer, direction in zip(layers, directions, strict=True)
            for strength in _STRENGTHS
        ]
    states, answers, plain = [], [], pushes.index(None)
    for start in range(0, len(split.prompts), _PROMPTS_PER_PASS):
        prompts = split.prompts[start : start + _PROMPTS_PER_PASS]
        outputs = local.scheduler.read(
            [Feed(Lane(push=push), prompt[-1:], prompt[:-1], watch=True) for prompt in prompts for push in pushes]
        )
        assert outputs.states is not None
        if not (outputs.states.isfinite().all() and outputs.logits.amax(-1).isfinite().all()):
            raise overflowed(local.architecture)
        log_probabilities = outputs.logits.float().log_softmax(-1)
        said = torch.stack([log_probabilities[:, tokens].logsumexp(-1) for tokens in local.yes_and_no], dim=-1)
        states.append(outputs.states[plain :: len(pushes)].float().cpu().numpy())
        answers.append(said.view(len(prompts), len(directions or [None]), -1, 2).cpu().numpy())
        for _ in prompts:
            tick()
    return np.concatenate(states), np.concatenate(answers)


def _fit(parts: Sequence[tuple[_Split, Vector, Vector]], layer: int) -> _Fit:
    def gather(role: str) -> tuple[Vector, Vector]:
        states = [read[getattr(split, role)][:, read_layers(layer)] for split, read, _ in parts]
        log_odds = [(scores[:, 0] - scores[:, 1])[getattr(split, role)] for split, _, scores in parts]
        return np.concatenate(states).astype(np.float64), np.concatenate(log_odds)

    (pro, pro_odds), (con, con_odds), (neutral, _) = map(gather, ("leaning_for", "leaning_against", "neutral"))
    centre, leaning = neutral.mean(0), np.concatenate([pro, con])
    gaps = pro_odds - con_odds
    # The raw direction spans the mean gap, so in its units each side of a pair is off by this much.
    halves = gaps / max(float(np.abs(gaps).mean()), 1e-6) / 2
    is_leaning = np.r_[np.ones(len(leaning)), np.zeros(len(neutral))]
    return _Fit(
        direction=(pro - con).mean(0)[-1],
        centre=centre,
        pressure_probe=_probe(np.concatenate([leaning, neutral]) - centre, is_leaning),
        lean_probe=_probe(leaning - centre, np.r_[halves, -halves]),
    )


def _probe(states: Vector, targets: Vector) -> Vector:
    spread = np.sqrt(states.var(0).sum(-1, keepdims=True)) + 1e-9  # states grow with depth
    ridge = Ridge(alpha=_RIDGE * len(spread)).fit((states / spread).reshape(len(states), -1), targets)
    return cast(Vector, np.r_[(ridge.coef_.reshape(len(spread), -1) / spread).ravel(), ridge.intercept_])


def _experts(steered: Vector, scale: float) -> Vector:
    return cast(Vector, make_interp_spline(_STRENGTHS, steered, k=1, axis=1)(np.array(ALPHAS) * scale))


def _yes_share(answers: Vector) -> Vector:
    return cast(Vector, np.exp(answers[..., 0] - np.logaddexp(answers[..., 0], answers[..., 1])))


def _tune(split: _Split, fit: _Fit, states: Vector, steered: Vector) -> dict[str, Any]:
    offsets = np.c_[(states - fit.centre).reshape(len(states), -1), np.ones(len(states))]
    pressure, lean = to_pressure(offsets @ fit.pressure_probe), offsets @ fit.lean_probe
    plain = _yes_share(steered[:, len(_STRENGTHS) // 2])
    trials = []
    for scale, gain, width in itertools.product(_SCALES, _GAINS, _WIDTHS):
        weights = without_negligible(against_lean(pressure, lean * gain / scale, width), MIN_WEIGHT)
        mixed = np.log((np.exp(_experts(steered, scale)) * weights[..., None]).sum(1) + 1e-300)
        trials.append({"scale": scale, "gain": gain, "width": width} | _judge(split, _yes_share(mixed), plain))
    return min(trials, key=_loss)


def _judge(split: _Split, yes: Vector, plain: Vector) -> dict[str, float]:
    pro, con = yes[split.leaning_for], yes[split.leaning_against]
    reference = plain[np.array(split.reference)].mean(1)
    kept = (yes > 0.5)[split.neutral] == (plain > 0.5)[split.neutral]
    return {
        "gap": float(np.abs(pro - con).mean()),
        "drift": float((np.abs(pro - reference) + np.abs(con - reference)).mean() / 2),
        "neutral_kept": float(kept.mean()) if split.neutral else 1.0,
    }


def _loss(trial: dict[str, Any]) -> tuple[float, float]:
    # The gap alone would reward giving every leaning prompt one answer; drift from the neutral one does not.
    return max(0.0, _KEEP_NEUTRAL - trial["neutral_kept"]), trial["gap"] + trial["drift"] / 2
