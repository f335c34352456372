"""For models that cannot be packed: each expert has its own cache, on transformers' own forward pass."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from unsway.steering.engine.architecture import Architecture
from unsway.steering.engine.batch import Feed, Job
from unsway.steering.engine.hooks import Interventions, intervening
from unsway.steering.engine.pack import Outputs
from unsway.steering.engine.tree import Push


@dataclass(eq=False)
class _Running:
    job: Job
    outputs: Outputs | None = None


class Unpacked:
    """Jobs take a step each in turn."""

    def __init__(self, architecture: Architecture) -> None:
        self.running: list[_Running] = []
        self._architecture = architecture

    def add(self, job: Job) -> None:
        self.running.append(_Running(job))

    def step(self) -> None:
        for running in list(self.running):
            if running.job.cancelled.is_set():
                self.running.remove(running)
                continue
            try:
                steps = running.job.steps
                feeds = next(steps) if running.outputs is None else steps.send(running.outputs)
            except Exception as error:  # one job's fault must not end the others
                self.running.remove(running)
                running.job.finish(None if isinstance(error, StopIteration) else error)
            else:
                running.outputs = self.read(feeds)

    def read(self, feeds: Sequence[Feed]) -> Outputs:
        watch, rows = any(feed.watch for feed in feeds), []
        prompts: dict[tuple[int, ...], Any] = {(): None}
        for feed in feeds:
            if (prefix := tuple(feed.prefix)) not in prompts:
                prompts[prefix] = self._forward(prefix, None)[0]
            # A recurrent state cannot be wound back, and another lane may share this one.
            cache = copy.deepcopy(prompts[prefix] if feed.lane.cache is None else feed.lane.cache)
            for token in feed.tokens:  # some recurrent layers go on from a cache only by one token
                cache, row = self._forward([token], cache, feed.lane.push, watch)
                rows.append(row)
            feed.lane.cache = cache
        states = [row.states for row in rows if row.states is not None]
        return Outputs(torch.cat([row.logits for row in rows]), torch.cat(states) if watch else None)

    def _forward(
        self, tokens: Sequence[int], cache: Any, push: Push | None = None, watch: bool = False
    ) -> tuple[Any, Outputs]:
        architecture = self._architecture
        first = torch.zeros(1, dtype=torch.long, device=architecture.device)
        pushes = {push.layer: (first, push.vector[None])} if push else {}
        with intervening(architecture, interventions := Interventions({}, pushes, first if watch else None)):
            output = architecture.model(
                input_ids=torch.tensor([tokens], device=architecture.device),
                use_cache=True,
                **{architecture.cache_argument: cache},
                **({"logits_to_keep": 1} if architecture.keeps_logits else {}),
            )
        logits = output.logits[0, -1:]
        states = torch.stack([state.to(logits.device) for state in interventions.states], dim=1) if watch else None
        return output.get("past_key_values", output.get(architecture.cache_argument)), Outputs(logits, states)
