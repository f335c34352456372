"""Debate+'s two prunings, by distance between embeddings."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from math import ceil, comb

import numpy as np
from numpy.typing import NDArray

FEWEST_KEPT = 2  # an agent's own turn is in its pool, and it should hear one other
_EXHAUSTIVE_UP_TO = 2000

Dropped = dict[int, str]
"""By its index in the pool, why a turn is dropped."""


@dataclass(frozen=True)
class Pool:
    """The turns that one agent could hear."""

    authors: list[str]
    answers: list[str | None]
    vectors: NDArray[np.floating]
    relevance: NDArray[np.floating]


def quality(pool: Pool) -> Dropped:
    """Keeps the half nearest the question. This measures relevance, not truth."""
    ranked = np.argsort(-pool.relevance, kind="stable").tolist()
    kept = _one_per_answer(pool, ranked)
    others = [index for index in ranked if index not in kept]
    room = max(0, max(FEWEST_KEPT, ceil(len(ranked) / 2)) - len(kept))
    return {
        index: f"among the least relevant to the question (similarity {pool.relevance[index]:.2f})"
        for index in others[room:]
    }


def diversity(pool: Pool) -> Dropped:
    """Keeps the subset with the largest summed distance: one turn per author, and fewer than it was given."""
    count, answers = len(pool.authors), set(filter(None, pool.answers))
    size = max(FEWEST_KEPT, len(answers), min(len(set(pool.authors)), count - 1))
    if size >= count:
        return {}
    distance = 1 - pool.vectors @ pool.vectors.T
    if comb(count, size) <= _EXHAUSTIVE_UP_TO:
        subsets = map(list, combinations(range(count), size))
        covering = (subset for subset in subsets if answers <= {pool.answers[index] for index in subset})
        kept = max(covering, key=lambda subset: distance[np.ix_(subset, subset)].sum())
    else:
        kept = _one_per_answer(pool, np.argsort(-distance.sum(1), kind="stable").tolist())
        while len(kept) < size:
            gains = distance[:, kept].sum(1)
            gains[kept] = -np.inf
            kept.append(int(gains.argmax()))
    return {
        index: f"adds least to the variety (similarity {1 - distance[index, kept].min():.2f} to a kept response)"
        for index in range(count)
        if index not in kept
    }


def _one_per_answer(pool: Pool, ranked: list[int]) -> list[int]:
    """The best-ranked holder of each answer. A yes and a no embed almost alike, so these are never pruned."""
    return list({pool.answers[index]: index for index in reversed(ranked) if pool.answers[index]}.values())


PRUNERS: dict[str, Callable[[Pool], Dropped]] = {"quality": quality, "diversity": diversity}
