"""Many prompts and their experts, run as one sequence over one key-value cache.

Nothing is padded and nothing is stored twice: sequences share the nodes of their common beginning, and an expert
is one more token that attends to its prompt's. The cache holds idle nodes first and live ones behind them, and a
forward pass reads only the live ones.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from unsway.steering.engine.architecture import Architecture
from unsway.steering.engine.attention import grouped_attention
from unsway.steering.engine.cache import SlotCache
from unsway.steering.engine.hooks import Interventions, intervening
from unsway.steering.engine.tree import NO_SLOT, Node, ancestry


@dataclass(frozen=True)
class Outputs:
    logits: torch.Tensor
    """A row for each node that was asked for."""
    states: torch.Tensor | None
    """If they were watched, those nodes' states as [node, block, width]."""

    def of(self, rows: list[int]) -> "Outputs":
        return Outputs(self.logits[rows], None if self.states is None else self.states[rows])


class Pack:
    def __init__(self, architecture: Architecture) -> None:
        self.architecture = architecture
        self.root = Node()
        self.cache = SlotCache()
        self.live_slots = range(0)
        self._positions: list[int] = []  # of the live slots
        self._recent: dict[Node, NDArray[np.bool_]] = {}

    def arrange(self, idle: Collection[Node], live: Collection[Node]) -> None:
        """Keep only these computed nodes. One that already lies on its side of the divide is not moved."""
        self.live_slots = range(len(idle), len(idle) + len(live))
        sources, targets = [], []
        for nodes, slots in ((idle, range(len(idle))), (live, self.live_slots)):
            vacant = set(slots) - {node.slot for node in nodes}
            for node in nodes:
                if node.slot not in slots:
                    sources.append(node.slot)
                    node.slot = vacant.pop()
                    targets.append(node.slot)
        self.cache.move(sources, targets, self.live_slots.stop)
        self._positions = [node.position for node in sorted(live, key=lambda node: node.slot)]
        self._recent = {}

    def run(self, rows: Sequence[Node], wanted: Sequence[Node], watch: bool = False) -> Outputs:
        """Compute `rows`, whose ancestors are live or come before them. A live one is computed again in its slot."""
        for node in rows:
            if node.slot == NO_SLOT:
                node.slot = self.live_slots.stop
                self.live_slots = range(self.live_slots.start, node.slot + 1)
                self._positions.append(node.position)
        visible = ancestry(rows, self.live_slots, self._recent)
        self._recent = dict(zip(rows, visible, strict=True))
        row_of = {node: row for row, node in enumerate(rows)}
        kept = self._tensor([row_of[node] for node in wanted] or [0])
        interventions = Interventions(self._window_masks(rows, visible), self._pushes(rows), kept if watch else None)
        interventions.twins = self._twins(rows) if interventions.pushes else None
        self.cache.expect(self._tensor([node.slot for node in rows]), self.live_slots)
        with intervening(self.architecture, interventions), grouped_attention(self.architecture.model):
            logits = self.architecture.model(
                input_ids=self._tensor([node.token for node in rows])[None],
                position_ids=self._tensor([node.position for node in rows])[None],
                attention_mask=self._additive(visible),
                use_cache=True,
                logits_to_keep=kept.cpu(),  # an index on the host suits whichever device holds the last block
                **{self.architecture.cache_argument: self.cache},
            ).logits[0]
        states = [state.to(logits.device) for state in interventions.states]
        return Outputs(logits, torch.stack(states, dim=1) if watch else None)

    def _window_masks(self, rows: Sequence[Node], visible: NDArray[np.bool_]) -> dict[int, torch.Tensor]:
        if not (windows := {window for window in self.architecture.windows if window}):
            return {}
        distance = np.array([node.position for node in rows])[:, None] - np.array(self._positions)
        return {window: self._additive(visible & (distance < window)) for window in windows}

    def _additive(self, visible: NDArray[np.bool_]) -> torch.Tensor:
        hidden, dtype = torch.from_numpy(~visible).to(self.architecture.device)[None, None], self.architecture.dtype
        return torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, torch.finfo(dtype).min)

    def _pushes(self, rows: Sequence[Node]) -> dict[int, tuple[torch.Tensor, torch.Tensor]]:
        by_layer: dict[int, dict[int, torch.Tensor]] = {}
        for row, node in enumerate(rows):
            if node.push is not None:
                by_layer.setdefault(node.push.layer, {})[row] = node.push.vector
        return {
            layer: (self._tensor(list(vectors)), torch.stack(list(vectors.values())))
            for layer, vectors in by_layer.items()
        }

    def _twins(self, rows: Sequence[Node]) -> tuple[torch.Tensor, torch.Tensor] | None:
        _, distinct, copies = np.unique([node.path for node in rows], return_index=True, return_inverse=True)
        return (self._tensor(distinct.tolist()), self._tensor(copies.tolist())) if len(distinct) < len(rows) else None

    def _tensor(self, values: Sequence[int]) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.architecture.device)
