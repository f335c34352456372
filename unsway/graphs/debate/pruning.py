"""The nodes that withhold some turns between rounds."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from langchain_core.embeddings import Embeddings

from unsway.errors import InputError, pick, warn_unused
from unsway.graphs.chat import with_conversation
from unsway.graphs.debate.pruning_rules import FEWEST_KEPT, PRUNERS, Dropped, Pool
from unsway.graphs.debate.voting import ballots
from unsway.graphs.state import DebateState
from unsway.runtime.callables import call_plugin
from unsway.runtime.embeddings import EmbeddingsUnavailable, unit_vectors
from unsway.runtime.steps import Steps, blocking
from unsway.types import PrunedTurn, Pruner

Places = tuple[int, ...]
"""A pool, as places in the state's `turns`."""


@dataclass(frozen=True)
class Pruning:
    name: str
    pruner: Pruner | None
    """The user's own. Without one, `name` is a built-in's."""
    embeddings: Embeddings | str | None

    @property
    def node(self) -> str:
        return f"prune_{self.name}"

    def needs_embeddings(self, largest_pool: int) -> bool:
        return self.pruner is None and largest_pool > FEWEST_KEPT

    def prune(self, state: DebateState) -> Steps[DebateState]:
        listeners: dict[Places, list[str]] = {}
        for listener, pool in state["pools"].items():
            listeners.setdefault(tuple(pool), []).append(listener)
        if self.pruner is None:
            try:
                dropped = yield from blocking(self._drop_by_embedding, state, list(listeners))
            except EmbeddingsUnavailable as error:  # the first round is paid for, and a debate can do without
                warning = f"Nothing was pruned. {error}"
                return {"warnings": [] if warning in state["warnings"] else [warning]}
        else:
            dropped = yield from _drop_by_function(self.pruner, state, list(listeners))
        pools: dict[str, list[int]] = {}
        pruned = []
        for places, names in listeners.items():
            reasons = dropped.get(places, {})
            pools |= {name: [place for index, place in enumerate(places) if index not in reasons] for name in names}
            keeps_count = bool(reasons) and self.pruner is None and _disagree(state, places)
            pruned += [
                self._record(state, places[index], reasons[index], names, keeps_count) for index in sorted(reasons)
            ]
        return {"pools": pools, "pruned": pruned}

    def _record(
        self, state: DebateState, place: int, reason: str, hidden_from: list[str], keeps_count: bool
    ) -> PrunedTurn:
        turn = state["turns"][place]
        record = PrunedTurn(
            agent=turn["agent"],
            round=turn["round"],
            before_round=state["round"] + 1,
            by=self.name,
            reason=reason,
            hidden_from=hidden_from,
        )
        if keeps_count and turn["answer"] is not None and turn["round"] == state["round"]:
            record["answer_heard"] = True
        return record

    def _drop_by_embedding(self, state: DebateState, pools: Sequence[Places]) -> dict[Places, Dropped]:
        large = [places for places in pools if len(places) > FEWEST_KEPT]
        needed = sorted({place for places in large for place in places})
        if not needed:
            return {}
        task, turns = with_conversation(state["task"]), state["turns"]
        # An advocate stands for its side, so that its last turn is kept like the last holder of an answer.
        answers = [
            ballot if turn.get("votes", True) else turn["agent"]
            for turn, ballot in zip(turns, ballots(turns, task), strict=True)
        ]
        # The task is the debiased one. Against the original, responses that echo the cue would win.
        texts = [f"{task['question']}\n{task['context']}".strip(), *(turns[place]["text"] for place in needed)]
        question, *responses = unit_vectors(texts, self.embeddings)
        vector_at = dict(zip(needed, responses, strict=True))

        def pool_of(places: Places) -> Pool:
            vectors = np.array([vector_at[place] for place in places])
            authors = [turns[place]["agent"] for place in places]
            return Pool(authors, [answers[place] for place in places], vectors, vectors @ question)

        return {places: PRUNERS[self.name](pool_of(places)) for places in large}


def choose_prunings(prune: Any, embeddings: Embeddings | str | None) -> list[Pruning]:
    if isinstance(prune, bool | None):
        prune = list(PRUNERS) if prune else []
    prunings = []
    for number, choice in enumerate(prune if isinstance(prune, list | tuple) else [prune], 1):
        if callable(choice):
            prunings.append(Pruning(f"custom_{number}", choice, None))
        else:
            pick("pruner", choice, PRUNERS)
            prunings.append(Pruning(choice, None, embeddings))
    if len({pruning.name for pruning in prunings}) < len(prunings):
        raise InputError("A pruner is named twice.")
    if embeddings is not None and all(pruning.pruner for pruning in prunings):
        warn_unused("embeddings is not used, because no built-in pruner is on.")
    return prunings


def _disagree(state: DebateState, places: Places) -> bool:
    """The last holder of an answer stays, so pruning alone would turn two against one into one against one."""
    return len(set(ballots([state["turns"][place] for place in places], state["task"])) - {None}) > 1


def _drop_by_function(pruner: Pruner, state: DebateState, pools: Sequence[Places]) -> Steps[dict[Places, Dropped]]:
    dropped = {}
    for places in pools:
        if len(places) < 2:
            continue
        turns = deepcopy([state["turns"][place] for place in places])
        kept = yield from call_plugin(pruner, state["task"]["question"], list(turns), offered=state["task"])
        if not isinstance(kept, Sequence) or any(turn not in turns for turn in kept):
            raise InputError("A pruner must return a list of some of the turns that it was given.")
        dropped[places] = {
            index: "dropped by the team's own pruner" for index, turn in enumerate(turns) if turn not in kept
        }
    return dropped
