"""A graph or a topology as an image or as Mermaid, without a network."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from unsway.runtime.extras import require_extra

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
    if node in seen:
        return []
    seen.add(node)
    return [*(below for target in targets[node] for below in _postorder(targets, target, seen)), node]


Hears = Mapping[str, Sequence[str]]
_BOX = {"boxstyle": "round,pad=0.45", "facecolor": "#eef2ff", "edgecolor": "#4f46e5"}


def topology_mermaid(hears: Hears) -> str:
    """An arrow leads from a speaker to a listener. Names are written as character codes, so they stay text."""
    ids = {name: f"agent{number}" for number, name in enumerate(hears, 1)}
    nodes = [f'{ids[name]}["{re.sub(r"[^A-Za-z0-9 -]", _entity, name)}"]' for name in hears]
    edges = [f"{ids[speaker]} --> {ids[listener]}" for listener, speakers in hears.items() for speaker in speakers]
    return "\n    ".join(["flowchart LR", *nodes, *edges])


def _entity(found: re.Match[str]) -> str:
    return f"#{ord(found[0])};" if found[0].isprintable() else " "


def draw_topology(hears: Hears, path: str | os.PathLike[str]) -> None:
    angles = {name: math.tau * number / len(hears) for number, name in enumerate(hears)}
    places = {name: (math.cos(angle), math.sin(angle)) for name, angle in angles.items()}
    bends = {(speaker, listener): 0.08 for listener, speakers in hears.items() for speaker in speakers}
    side = min(4 + len(hears) / 3, 20)
    _draw(places, bends, (side, side), path)


def draw_graph(edges: Sequence[Edge], path: str | os.PathLike[str]) -> None:
    layout = lay_out(tuple(edges))
    places = {name: (0.0, -float(row)) for name, row in layout.rows.items()}
    bends = {
        (source, target): lane and -(2.4 + 1.5 * abs(lane)) / (0.7 + abs(layout.rows[source] - layout.rows[target]))
        for (source, target), lane in layout.lanes.items()
    }
    _draw(places, bends, (5, 0.6 * len(places)), path)


def _draw(
    places: Mapping[str, tuple[float, float]],
    bends: Mapping[Edge, float],
    size: tuple[float, float],
    path: str | os.PathLike[str],
) -> None:
    require_extra("plots")
    from matplotlib.figure import Figure

    figure = Figure(figsize=size)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    axes.margins(0.2, 0.08)
    axes.plot(*zip(*places.values(), strict=True), alpha=0)
    boxes = {
        name: axes.text(x, y, name, ha="center", va="center", bbox=_BOX, parse_math=False).get_bbox_patch()
        for name, (x, y) in places.items()
    }
    for (source, target), bend in bends.items():
        arrow = {"arrowstyle": "-|>", "color": "#475569", "connectionstyle": f"arc3,rad={bend}"}
        axes.annotate(
            "", places[target], places[source], arrowprops=arrow | {"patchA": boxes[source], "patchB": boxes[target]}
        )
    figure.savefig(path, dpi=130)
