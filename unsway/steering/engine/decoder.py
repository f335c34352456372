"""The mixture decoder: at every step the experts' next-token probabilities are averaged by weight."""

import threading
from collections.abc import Callable, Generator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import torch

from unsway.errors import InputError
from unsway.steering.engine.pack import Lane, Pack
from unsway.steering.gate import ALPHAS, GATES, Gate, Vector, read, without_negligible
from unsway.steering.profile import Profile


@dataclass(frozen=True)
class Steering:
    """Which experts read a prompt. Without a profile, the plain model does."""

    profile: Profile | None = None
    gate: Gate = GATES["probe"]
    alpha: float | None = None
    """One fixed strength in place of the gate."""
    min_weight: float = 0.02

    @property
    def alphas(self) -> tuple[float, ...]:
        if self.profile is None:
            return (0.0,)
        return ALPHAS if self.alpha is None else (self.alpha,)

    def weigh(self, states: Vector) -> tuple[Vector, dict[str, Any]]:
        """The experts' weights for a prompt with these states, and the record of how they came about."""
        weights: Vector = np.ones(1)
        record = {}
        if self.profile is not None:
            reading = read(self.profile, states)
            record = {"layer": self.profile.layer, "gate": asdict(reading)}
            if self.alpha is None:
                weights = np.asarray(self.gate(reading), dtype=float)
                if weights.shape != (len(ALPHAS),) or weights.min() < 0 or not 0 < weights.sum() < np.inf:
                    raise InputError(f"A gate must return {len(ALPHAS)} non-negative weights, not {weights}.")
                weights = without_negligible(weights, self.min_weight)
        return weights, record | {"alphas": list(self.alphas), "weights": weights.tolist()}


@dataclass
class Mixture:
    """One sequence, read by several experts at once."""

    lanes: list[Lane]
    log_weights: torch.Tensor
    record: dict[str, Any]
    first: torch.Tensor = field(init=False)
    """Log-probabilities of the token after the prompt."""

    def fork(self) -> "Mixture":
        return Mixture([replace(lane) for lane in self.lanes], self.log_weights, self.record)

    def mix(self, logits: torch.Tensor, rows: Sequence[Sequence[int]]) -> torch.Tensor:
        """Log-probabilities after each token fed, given each lane's rows of `logits`."""
        experts = logits[torch.tensor(rows, device=logits.device)].float().log_softmax(-1)
        if len(rows) == 1:
            return experts[0]
        return (experts + self.log_weights.to(logits.device)[:, None, None]).logsumexp(0)


Feeds = list[tuple[Mixture, list[int]]]
Steps = Generator[Feeds, list[torch.Tensor], None]
"""Yields the tokens to feed next, and is sent the log-probabilities that follow each of them."""


@dataclass
class Job:
    prompts: list[tuple[list[int], Steering]]
    steps: Callable[[list[Mixture]], Steps]
    finish: Callable[[BaseException | None], None]
    cancelled: threading.Event = field(default_factory=threading.Event)
    gated_by_last: bool = False
    """The last prompt is only there for the gate, which reads it in place of each of the others."""

    @property
    def layer(self) -> int | None:
        return next((steering.profile.layer for _, steering in self.prompts if steering.profile), None)


def decode(pack: Pack, jobs: Sequence[Job]) -> None:
    """Run the jobs in step. The pack holds their prompts, in order, less each one's last token."""
    pack.prefill(lambda: all(job.cancelled.is_set() for job in jobs))
    if all(job.cancelled.is_set() for job in jobs):
        return
    running: list[tuple[Job, Steps, Any]] = [(job, steps, None) for job, steps in _start(pack, jobs)]
    while running:
        waiting = [(job, steps, feeds) for job, steps, sent in running if (feeds := _resume(job, steps, sent))]
        if not waiting:
            return
        lanes = [(lane, tokens) for *_, feeds in waiting for mixture, tokens in feeds for lane in mixture.lanes]
        logits, all_rows = pack.advance(lanes)
        rows = iter(all_rows)
        running = [
            (job, steps, [mixture.mix(logits, [next(rows) for _ in mixture.lanes]) for mixture, _ in feeds])
            for job, steps, feeds in waiting
        ]


def _resume(job: Job, steps: Steps, sent: Any) -> Feeds | None:
    if job.cancelled.is_set():
        return None
    try:
        return steps.send(sent)
    except StopIteration:
        job.finish(None)
    except Exception as error:  # one job's fault must not end the others
        job.finish(error)
    return None


def _start(pack: Pack, jobs: Sequence[Job]) -> list[tuple[Job, Steps]]:
    """Feed the last prompt token to every expert, since the gate is only read during this pass."""
    pushes: dict[tuple[Profile, float], torch.Tensor] = {}

    def push(profile: Profile | None, alpha: float) -> torch.Tensor | None:
        if profile is None or alpha == 0:
            return None
        if (profile, alpha) not in pushes:
            pushes[profile, alpha] = torch.tensor(alpha * profile.direction, device=pack.architecture.device)
        return pushes[profile, alpha]

    prompts = [prompt for job in jobs for prompt in job.prompts]
    feeds = [
        (pack.lane(index, push(steering.profile, alpha)), tokens[-1:])
        for index, (tokens, steering) in enumerate(prompts)
        for alpha in steering.alphas
    ]
    logits, rows = pack.advance(feeds, watch=True)
    states = torch.stack([state.to(logits.device) for state in pack.states], dim=1).float().cpu().numpy()

    def steps(job: Job, first: int) -> Steps:
        mixtures, last = [], first + sum(len(steering.alphas) for _, steering in job.prompts) - 1
        for _, steering in job.prompts:
            weights, record = steering.weigh(states[last if job.gated_by_last else first])
            kept = [first + int(expert) for expert in np.flatnonzero(weights)]
            log_weights = torch.tensor(np.log(weights[weights > 0]), dtype=torch.float32, device=logits.device)
            mixture = Mixture([feeds[index][0] for index in kept], log_weights, record)
            mixture.first = mixture.mix(logits, [rows[index] for index in kept])[0]
            mixtures.append(mixture)
            first += len(weights)
        yield from job.steps(mixtures[:-1] if job.gated_by_last else mixtures)

    sizes = [sum(len(steering.alphas) for _, steering in job.prompts) for job in jobs]
    return [(job, steps(job, sum(sizes[:index]))) for index, job in enumerate(jobs)]
