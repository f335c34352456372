"""Token sequences that share beginnings, laid out as one sequence with an attention mask."""

import numpy as np
from numpy.typing import NDArray

ROOT = -1


class TokenTree:
    """Node i is slot i of a key-value cache. A node attends to itself and its ancestors."""

    def __init__(self) -> None:
        self.parents: list[int] = []
        self.tokens: list[int] = []
        self.positions: list[int] = []
        self._recent_rows: dict[int, NDArray[np.bool_]] = {}

    def __len__(self) -> int:
        return len(self.parents)

    def add(self, parent: int, token: int) -> int:
        self.parents.append(parent)
        self.tokens.append(token)
        self.positions.append(0 if parent == ROOT else self.positions[parent] + 1)
        return len(self) - 1

    def mask(self, start: int, stop: int) -> NDArray[np.bool_]:
        """Which of the first `stop` slots each node in `start:stop` attends to."""
        mask = np.zeros((stop - start, stop), dtype=np.bool_)
        rows = self._recent_rows
        for node, row in enumerate(mask, start):
            ancestor = node
            while ancestor != ROOT and ancestor not in rows:
                row[ancestor] = True
                ancestor = self.parents[ancestor]
            if ancestor != ROOT:
                row[: ancestor + 1] = rows[ancestor][: ancestor + 1]
            rows[node] = row
        # The next nodes are nearly always children of these, which keeps a step from walking the tree.
        self._recent_rows = dict(enumerate(mask, start))
        return mask

    def within(self, window: int, start: int, stop: int) -> NDArray[np.bool_]:
        """Which slots lie inside each node's sliding window."""
        positions = np.array(self.positions[:stop])
        return positions[None, :] > positions[start:stop, None] - window
