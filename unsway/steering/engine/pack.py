"""Many prompts and their experts, run as one sequence over one key-value cache.

Nothing is padded and nothing is stored twice: prompts share the slots of their common beginning, and an
expert is one more token that attends to its prompt's slots. Up to the steered layer all experts of a prompt
compute the same, so there are two trees of slots: `lower` for those blocks and `upper` for the rest.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from transformers import DynamicCache

from unsway.steering.engine.architecture import Architecture
from unsway.steering.engine.hooks import Masks, Split, split_forward
from unsway.steering.engine.tree import ROOT, TokenTree

PREFILL_CHUNK = 512  # bounds the size of a mask, and how long a cancelled call holds the model


@dataclass
class Lane:
    """One expert reading one sequence: its newest slot in each tree, and what it adds at the layer."""

    lower: int
    upper: int
    push: torch.Tensor | None = None


class Pack:
    def __init__(
        self,
        architecture: Architecture,
        layer: int,
        prefixes: Sequence[Sequence[int]],
        previous: "Pack | None" = None,
    ) -> None:
        """Lay out the unsteered `prefixes`, taking over whatever of them `previous` has computed."""
        self.architecture = architecture
        self.layer = layer
        self.states: list[torch.Tensor] = []
        self._lower = TokenTree()
        self._children: dict[tuple[int, int], int] = {}
        self._cache = DynamicCache()
        if previous is not None:
            self._inherit(previous, prefixes)
        self._lower_done = self._upper_done = len(self._lower)
        self._ends = [self._add_prefix(prefix) for prefix in prefixes]
        self._upper = deepcopy(self._lower)
        self._prefix_slots = len(self._lower)

    def lane(self, prefix: int, push: torch.Tensor | None = None) -> Lane:
        return Lane(self._ends[prefix], self._ends[prefix], push)

    def prefill(self, abandoned: Callable[[], bool] = lambda: False) -> None:
        """Run the prefixes, except a last part that rides along with the first `advance`."""
        while self._prefix_slots - self._lower_done > PREFILL_CHUNK and not abandoned():
            stop = self._lower_done + PREFILL_CHUNK
            self._forward(stop, stop, list(range(PREFILL_CHUNK)), [], 1, None)

    def advance(
        self, feeds: Sequence[tuple[Lane, Sequence[int]]], watch: bool = False
    ) -> tuple[torch.Tensor, list[list[int]]]:
        """Feed each lane its tokens. Returns logits, and for each lane the row that follows each token.

        With `watch`, `states[block][i]` is afterwards the unsteered state at the last token of feed i.
        """
        widen = list(range(len(self._lower) - self._lower_done))
        first_new = len(self._upper)
        lower_nodes: dict[tuple[int, int], int] = {}
        upper_nodes: dict[tuple[int, int, int], int] = {}
        pushes: list[torch.Tensor | None] = []
        rows: list[list[int]] = []
        for lane, tokens in feeds:
            rows.append([])
            for token in tokens:
                if (lane.lower, token) not in lower_nodes:
                    lower_nodes[lane.lower, token] = self._lower.add(lane.lower, token)
                lane.lower = lower_nodes[lane.lower, token]
                key = (lane.upper, token, id(lane.push))
                if key not in upper_nodes:
                    upper_nodes[key] = self._upper.add(lane.upper, token)
                    widen.append(lane.lower - self._lower_done)
                    pushes.append(lane.push)
                lane.upper = upper_nodes[key]
                rows[-1].append(lane.upper - first_new)
        watched = [lane.lower - self._lower_done for lane, _ in feeds] if watch else None
        return self._forward(len(self._lower), len(self._upper), widen, pushes, len(pushes), watched), rows

    def _add_prefix(self, prefix: Sequence[int]) -> int:
        node = ROOT
        for token in prefix:
            if (node, token) not in self._children:
                self._children[node, token] = self._lower.add(node, token)
            node = self._children[node, token]
        return node

    def _inherit(self, previous: "Pack", prefixes: Sequence[Sequence[int]]) -> None:
        slots: dict[int, None] = {}
        for prefix in prefixes:
            node, length = ROOT, 0
            for token in prefix:
                node = previous._children.get((node, token), previous._lower_done)
                if node >= previous._lower_done:
                    break
                slots[node] = None
                length += 1
            self._add_prefix(prefix[:length])
        kept = self._tensor(list(slots))
        for index, old in enumerate(previous._cache.layers if slots else []):
            here = kept.to(old.keys.device)
            self._cache.update(old.keys.index_select(-2, here), old.values.index_select(-2, here), index)
            old.keys = old.values = None  # so that the two caches never exist whole side by side

    def _forward(
        self,
        lower_stop: int,
        upper_stop: int,
        widen: list[int],
        pushes: list[torch.Tensor | None],
        keep: int,
        watched: list[int] | None,
    ) -> torch.Tensor:
        architecture = self.architecture
        lower_masks = self._masks(self._lower, self._lower_done, lower_stop)
        same_shape = lower_stop == upper_stop
        split = Split(
            layer=self.layer,
            lower_masks=lower_masks,
            upper_masks=lower_masks if same_shape else self._masks(self._upper, self._upper_done, upper_stop),
            narrow=self._tensor(np.unique(widen, return_index=True)[1].tolist()),
            widen=self._tensor(widen),
            pushes=self._stack(pushes),
            watched=None if watched is None else self._tensor(watched),
        )
        new = slice(self._upper_done, upper_stop)
        with split_forward(architecture, split):
            output = architecture.model(
                input_ids=self._tensor(self._upper.tokens[new])[None],
                position_ids=self._tensor(self._upper.positions[new])[None],
                # Four dimensions stop the model from building masks; the hooks hand each block its own.
                attention_mask=torch.zeros(1, 1, 1, 1, dtype=architecture.dtype, device=architecture.device),
                use_cache=True,
                logits_to_keep=keep,
                **{architecture.cache_argument: self._cache},
            )
        self._lower_done, self._upper_done, self.states = lower_stop, upper_stop, split.states
        return output.logits[0]

    def _masks(self, tree: TokenTree, start: int, stop: int) -> Masks:
        ancestors = tree.mask(start, stop)
        masks: Masks = {}
        for window in set(self.architecture.windows):
            visible = ancestors if window is None else ancestors & tree.within(window, start, stop)
            # A last row that sees every slot means one plain sequence, which sdpa does faster unmasked.
            if self.architecture.attention == "sdpa" and start in (0, stop - 1) and visible[-1].all():
                masks[window] = None
                continue
            hidden = torch.from_numpy(~visible).to(self.architecture.device)[None, None]
            dtype = self.architecture.dtype
            masks[window] = torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, torch.finfo(dtype).min)
        return masks

    def _stack(self, pushes: list[torch.Tensor | None]) -> torch.Tensor | None:
        if all(push is None for push in pushes):
            return None
        nothing = torch.zeros(self.architecture.width, dtype=torch.float32, device=self.architecture.device)
        return torch.stack([nothing if push is None else push for push in pushes])

    def _tensor(self, values: Sequence[int]) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.architecture.device)
