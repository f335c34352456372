"""Token sequences that share beginnings. A node attends to itself and its ancestors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray

NO_SLOT = -1


@dataclass(frozen=True, eq=False)
class Push:
    """What an expert adds to the output of a block."""

    layer: int
    vector: torch.Tensor


@dataclass(eq=False, slots=True, repr=False)
class Node:
    parent: "Node | None" = None
    token: int = -1
    position: int = -1
    push: Push | None = None
    path: int = 0
    """A hash of the tokens up to here. Nodes that share it agree up to the first block that is pushed."""
    slot: int = NO_SLOT
    """Where the cache holds its keys and values, once they are computed."""
    children: "dict[tuple[int, Push | None], Node]" = field(default_factory=dict)

    def child(self, token: int, push: Push | None) -> "Node":
        if (token, push) not in self.children:
            self.children[token, push] = Node(self, token, self.position + 1, push, hash((self.path, token)))
        return self.children[token, push]

    def lineage(self) -> Iterator["Node"]:
        """Itself and its ancestors, without the root, which holds no token."""
        node = self
        while node.parent is not None:
            yield node
            node = node.parent

    def detach(self) -> None:
        if self.parent is not None:
            del self.parent.children[self.token, self.push]


def ancestry(rows: Sequence[Node], slots: range, known: Mapping[Node, NDArray[np.bool_]]) -> NDArray[np.bool_]:
    """Which of `slots` each row attends to. `known` has the answer for recent rows, which spares the walk."""
    mask, known = np.zeros((len(rows), len(slots)), dtype=np.bool_), dict(known)
    for node, row in zip(rows, mask, strict=True):
        for ancestor in node.lineage():
            if ancestor in known:
                row[: len(known[ancestor])] |= known[ancestor]
                break
            row[ancestor.slot - slots.start] = True
        known[node] = row
    return mask
