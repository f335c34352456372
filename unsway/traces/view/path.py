"""A run's graph as shapes, with the path that it took."""

from collections import Counter
from itertools import pairwise
from typing import Any

from unsway.traces.drawing import lay_out
from unsway.traces.schema import Run

_ROW, _LANE, _NODE_WIDTH, _NODE_HEIGHT = 44, 14, 150, 26


def path_of(run: Run) -> dict[str, Any]:
    layout = lay_out(tuple(run.edges))
    steps: dict[int, str] = {visit.step: visit.name for visit in run.nodes}
    path = ["__start__", *steps.values(), *["__end__"] * (run.status == "finished")]
    visits, taken = Counter(path), Counter(pairwise(path))
    left = _LANE * (2.5 - min(layout.lanes.values()))
    edges = []
    for (source, target), lane in layout.lanes.items():
        top, bottom = (_ROW * (layout.rows[node] + 0.5) for node in (source, target))
        if lane:
            side = left + _NODE_WIDTH * (lane > 0)
            x = side + _LANE * (lane + (0.5 if lane > 0 else -0.5))
            line = f"M{side} {top + 5 * (1 if lane > 0 else -1)}H{x}V{bottom - 5 * (1 if lane > 0 else -1)}H{side}"
        else:
            x = left + _NODE_WIDTH / 2
            line = f"M{x} {top + _NODE_HEIGHT / 2}V{bottom - _NODE_HEIGHT / 2}"
        edges.append({"line": line, "taken": taken[source, target]})
    nodes = [
        {"name": name, "x": left, "y": _ROW * (row + 0.5) - _NODE_HEIGHT / 2, "visits": visits[name]}
        for name, row in layout.rows.items()
    ]
    width = left + _NODE_WIDTH + _LANE * (max(layout.lanes.values()) + 1.5)
    size = {"width": width, "height": _ROW * len(nodes), "node_width": _NODE_WIDTH, "node_height": _NODE_HEIGHT}
    return size | {"nodes": nodes, "edges": edges}
