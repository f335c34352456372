"""What the page shows of one run, worked out so that the templates hold no logic."""

from collections import Counter
from functools import cached_property
from itertools import pairwise
from typing import Any

from unsway.traces.layout import lay_out
from unsway.traces.records import ModelCall, Run

_COLOURS = 8
_ROW, _LANE, _NODE_WIDTH, _NODE_HEIGHT = 44, 14, 150, 26
TurnKey = tuple[str, int]


class RunView:
    def __init__(self, run: Run, prefix: str, answers: dict[str, int]) -> None:
        self.run, self.prefix, self.output, self._answers = run, prefix, run.output, answers
        self.turns = {(turn["agent"], turn["round"]): turn for turn in run.output.get("turns", [])}
        self.agents = list(dict.fromkeys(agent for agent, _ in self.turns))
        self.rounds = sorted({number for _, number in self.turns})
        self._end = max([run.end or run.start, *(visit.end or visit.start for visit in run.nodes)])
        self.seconds = self._end - run.start
        self.tokens = sum(sum(call.usage.values()) for call in run.calls)
        for option in run.task.get("options") or []:
            self.colour(str(option))

    def colour(self, answer: str | None) -> str:
        return "none" if answer is None else f"c{self._answers.setdefault(answer, len(self._answers)) % _COLOURS}"

    def turn_id(self, agent: str, number: int) -> str:
        return f"{self.prefix}-a{self.agents.index(agent)}-{number}"

    @cached_property
    def cells(self) -> dict[TurnKey, dict[str, Any]]:
        cells: dict[TurnKey, dict[str, Any]] = {}
        for (agent, number), turn in self.turns.items():
            before = self.turns.get((agent, number - 1))
            heard = [(earlier["agent"], earlier["round"]) for earlier in turn["heard"]]
            cells[agent, number] = {
                "id": self.turn_id(agent, number),
                "turn": turn,
                "reasons": turn["text"].removeprefix(f"Answer: {turn['answer']}\nReason:"),
                "changed": before is not None and before["answer"] != turn["answer"],
                "before": before and before["answer"],
                "heard": heard,
                "heard_ids": " ".join(self.turn_id(*key) for key in heard if key in self.turns),
                "pruned": [],
                "review": None,
                "calls": [],
            }
        for record in self.output.get("pruned", []):
            cells[record["agent"], record["round"]]["pruned"].append(record)
        for record in self.output.get("corrections", []):
            cells[record["agent"], record["round"]]["review"] = record
        for place, call in enumerate(self.run.calls):
            if call.agent and call.round and (call.agent, call.round) in cells:
                cells[call.agent, call.round]["calls"].append(place)
        return cells

    @cached_property
    def passes(self) -> list[dict[str, Any]]:
        """Each SACD iteration as pieces of text, with the finding that belongs to a piece."""
        passes = []
        for iteration in self.output.get("iterations", []):
            findings = [
                finding
                for finding in self.output.get("findings", [])
                if (finding["iteration"], finding["field"]) == (iteration["iteration"], iteration["field"])
            ]
            pieces, rest, done = [], iteration["before"], 0
            for finding in sorted(findings, key=lambda finding: finding["start"]):
                # Offsets are off where a key was taken out of the text.
                exact = rest.startswith(finding["sentence"], finding["start"] - done)
                start = finding["start"] - done if exact else max(rest.find(finding["sentence"]), 0)
                pieces += [(rest[:start], None), (finding["sentence"], finding)]
                rest, done = rest[start + len(finding["sentence"]) :], finding["end"]
            passes.append(iteration | {"pieces": [*pieces, (rest, None)], "findings": findings})
        return passes

    @cached_property
    def graph(self) -> dict[str, Any]:
        layout = lay_out(tuple(self.run.edges))
        steps: dict[int, str] = {visit.step: visit.name for visit in self.run.nodes}
        path = ["__start__", *steps.values(), *["__end__"] * (self.run.status == "finished")]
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

    @cached_property
    def timeline(self) -> dict[str, list[dict[str, Any]]]:
        """Bars by lane: one lane for each speaker, and one for the graph's own nodes."""
        lanes: dict[str, list[dict[str, Any]]] = {"graph nodes": []}
        calling = {call.node for call in self.run.calls}
        for place, visit in enumerate(self.run.nodes):
            if place not in calling:
                target = f"{self.prefix}-n-{visit.name}"
                lanes["graph nodes"].append(self._bar(visit.name, target, visit.start, visit.end, visit.error))
        for place, call in enumerate(self.run.calls):
            bar = self._bar(self.call_title(call), f"{self.prefix}-c{place}", call.start, call.end, call.error)
            lanes.setdefault(self._speaker(call), []).append(bar)
        return lanes

    def call_title(self, call: ModelCall) -> str:
        return self._speaker(call) + (f", round {call.round}" if call.round else "")

    def _speaker(self, call: ModelCall) -> str:
        if call.role == "critic":
            return f"critic of {call.agent}"
        return call.agent or call.role or self.run.nodes[call.node].name

    def _bar(self, title: str, target: str, start: float, end: float | None, error: str | None) -> dict[str, Any]:
        seconds, whole = (self._end if end is None else end) - start, max(self.seconds, 1e-6)
        place = {"left": round(100 * (start - self.run.start) / whole, 2), "width": round(100 * seconds / whole, 2)}
        return place | {"title": f"{title}: {seconds:.2f} s", "target": target, "error": error}
