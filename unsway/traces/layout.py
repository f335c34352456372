"""Where a graph's nodes go on a drawing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

Edge = tuple[str, str]


@dataclass(frozen=True)
class Layout:
    rows: dict[str, int]
    """One node a row, in an order in which only loops lead upwards."""
    lanes: dict[Edge, int]
    """0 for an edge to the next row. Others go round: skips on the right (above 0), loops on the left."""


@lru_cache(maxsize=64)
def lay_out(edges: Sequence[Edge]) -> Layout:
    targets = {node: [end for start, end in edges if start == node] for edge in edges for node in edge}
    # Visiting the ways out of a loop first puts them last in the reversed order.
    reach = {node: len(_postorder(targets, node, set())) for node in targets}.__getitem__
    visited = _postorder({node: sorted(ends, key=reach) for node, ends in targets.items()}, "__start__", set())
    rows = {node: row for row, node in enumerate(reversed(visited))}
    lanes: dict[Edge, int] = {}
    spans = {edge: sorted(rows[node] for node in edge) for edge in edges}
    for edge in sorted(edges, key=lambda edge: spans[edge][1] - spans[edge][0]):
        step = rows[edge[1]] - rows[edge[0]]
        side = 1 if step > 0 else -1
        crossed = [
            abs(lane)
            for other, lane in lanes.items()
            if lane * side > 0 and spans[other][0] < spans[edge][1] and spans[edge][0] < spans[other][1]
        ]
        lanes[edge] = 0 if step == 1 else side * (max(crossed, default=0) + 1)
    return Layout(rows, lanes)


def _postorder(targets: Mapping[str, Sequence[str]], node: str, seen: set[str]) -> list[str]:
    """Written out, since networkx would take the slim install past its size."""
    if node in seen:
        return []
    seen.add(node)
    return [*(below for target in targets[node] for below in _postorder(targets, target, seen)), node]
