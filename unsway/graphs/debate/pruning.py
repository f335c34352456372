"""Debate+'s two prunings. Distance between embeddings stands in for the paper's KL divergence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import ceil, comb
from typing import Any

import numpy as np
from langchain_core.embeddings import Embeddings
from numpy.typing import NDArray

from unsway.errors import InputError, pick
from unsway.graphs.debate.voting import ballots
from unsway.graphs.state import State, Turn
from unsway.runtime.embeddings import unit_vectors

Pruner = Callable[[str, list[Turn]], Sequence[Turn]]
"""Takes the question and the turns that an agent could hear; returns those that it will."""

Vectors = NDArray[np.floating]
_FEWEST = 2  # an agent's own turn is in its pool, and it should hear one other
_EXHAUSTIVE_UP_TO = 2000


@dataclass(frozen=True)
class _Pool:
    turns: list[Turn]
    answers: list[str | None]
    vectors: Vectors
    relevance: Vectors


def _quality(pool: _Pool) -> dict[int, str]:
    """Keeps the half nearest the question. This measures relevance, not truth."""
    ranked = np.argsort(-pool.relevance, kind="stable").tolist()
    kept = _one_per_answer(pool, ranked)
    kept += [each for each in ranked if each not in kept][: max(0, max(_FEWEST, ceil(len(ranked) / 2)) - len(kept))]
    return {
        each: f"among the least relevant to the question (similarity {pool.relevance[each]:.2f})"
        for each in ranked
        if each not in kept
    }


def _diversity(pool: _Pool) -> dict[int, str]:
    """Keeps the subset with the largest summed distance: one turn per speaker, and fewer than it was given."""
    everyone, answers = range(len(pool.turns)), set(filter(None, pool.answers))
    size = max(_FEWEST, len(answers), min(len({turn["agent"] for turn in pool.turns}), len(everyone) - 1))
    if size >= len(everyone):
        return {}
    distance = 1 - pool.vectors @ pool.vectors.T
    if comb(len(everyone), size) <= _EXHAUSTIVE_UP_TO:
        covering = (list(each) for each in combinations(everyone, size) if answers <= {pool.answers[at] for at in each})
        kept = max(covering, key=lambda each: distance[np.ix_(each, each)].sum())
    else:
        kept = _one_per_answer(pool, np.argsort(-distance.sum(1), kind="stable").tolist())
        while len(kept) < size:
            gains = distance[:, kept].sum(1)
            gains[kept] = -np.inf
            kept.append(int(gains.argmax()))
    return {
        each: f"adds least to the variety (similarity {1 - distance[each, kept].min():.2f} to a kept response)"
        for each in everyone
        if each not in kept
    }


def _one_per_answer(pool: _Pool, ranked: list[int]) -> list[int]:
    """A yes and a no embed almost alike, so the last holder of an answer is never pruned."""
    return list({pool.answers[each]: each for each in reversed(ranked) if pool.answers[each]}.values())


_BUILT_IN: dict[str, Callable[..., Any]] = {"quality": _quality, "diversity": _diversity}


@dataclass(frozen=True)
class Pruning:
    name: str
    choose: Callable[..., Any]
    embeddings: Embeddings | None

    def __call__(self, state: State) -> dict[str, Any]:
        listeners: dict[tuple[int, ...], list[str]] = {}
        for listener, pool in state["pools"].items():
            listeners.setdefault(tuple(pool), []).append(listener)
        drop = self._by_embedding(state) if self.choose in _BUILT_IN.values() else self._by_function(state)
        pools: dict[str, list[int]] = {}
        pruned = []
        for places, names in listeners.items():
            dropped = drop(places) if len(places) > 1 else {}
            pools |= {name: [each for at, each in enumerate(places) if at not in dropped] for name in names}
            for at, reason in sorted(dropped.items()):
                turn = state["turns"][places[at]]
                origin = {"agent": turn["agent"], "round": turn["round"], "before_round": state["round"] + 1}
                pruned.append(origin | {"by": self.name, "reason": reason, "hidden_from": names})
        return {"pools": pools, "pruned": pruned}

    def _by_embedding(self, state: State) -> Callable[[Sequence[int]], dict[int, str]]:
        needed = sorted({place for pool in state["pools"].values() if len(pool) > _FEWEST for place in pool})
        if not needed:
            return lambda places: {}
        task, answers = state["task"], ballots(state["turns"], state["task"])
        # The task is the debiased one. Against the original, responses that echo the cue would win.
        texts = [
            f"{task['question']}\n{task['context']}".strip(),
            *(state["turns"][each]["text"] for each in needed),
        ]
        question, *rest = unit_vectors(texts, self.embeddings)
        by_place = dict(zip(needed, rest, strict=True))

        def drop(places: Sequence[int]) -> dict[int, str]:
            if len(places) <= _FEWEST:
                return {}
            vectors = np.array([by_place[each] for each in places])
            turns = [state["turns"][each] for each in places]
            return self.choose(_Pool(turns, [answers[each] for each in places], vectors, vectors @ question))

        return drop

    def _by_function(self, state: State) -> Callable[[Sequence[int]], dict[int, str]]:
        def drop(places: Sequence[int]) -> dict[int, str]:
            turns = [state["turns"][each].copy() for each in places]
            kept = self.choose(state["task"]["question"], list(turns))
            if not isinstance(kept, Sequence) or any(each not in turns for each in kept):
                raise InputError("A pruner must return a list of some of the turns that it was given.")
            return {at: "dropped by the team's own pruner" for at, turn in enumerate(turns) if turn not in kept}

        return drop


def prunings(prune: bool | str | Pruner | Sequence[str | Pruner], embeddings: Embeddings | None) -> list[Pruning]:
    if isinstance(prune, bool) or prune is None:
        prune = list(_BUILT_IN) if prune else []
    chosen = list(prune) if isinstance(prune, list | tuple) else [prune]
    found = [
        Pruning(each if isinstance(each, str) else f"custom_{number}", pick("pruner", each, _BUILT_IN), embeddings)
        for number, each in enumerate(chosen, 1)
    ]
    if len({each.name for each in found}) < len(found):
        raise InputError("A pruner is named twice.")
    return found
