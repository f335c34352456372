"""One run."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from unsway.phrasing import counted, listed
from unsway.traces.schema import ModelCall, Run, Span, Work
from unsway.traces.view.path import path_of
from unsway.traces.view.story import FAULTS, edits_in, is_unapproved, story_of
from unsway.traces.view.text import without_markdown

_COLOURS = 8
_EXCERPT = 160
TurnKey = tuple[str, int]


class RunView:
    def __init__(self, run: Run, key: str, colours: dict[str, int]) -> None:
        """`key` is unique on the page. Views that share `colours` give an answer the same one."""
        self.run, self.key, self.output, self._colours = run, key, run.output, colours
        self.title = self.began = ""
        self.parent: RunView | None = None
        self.children: list[RunView] = []
        self.differing: set[TurnKey] = set()
        self.first_difference: TurnKey | None = None
        self.turns = {(turn["agent"], turn["round"]): turn for turn in run.output.get("turns", [])}
        self.moves = {(move.agent, move.round): move for move in run.moves}
        self.agents = list(dict.fromkeys(agent for agent, _ in self.turns))
        self.rounds = sorted({number for _, number in self.turns})
        self._end = max([run.end or run.start, *(visit.end or visit.start for visit in run.nodes)])
        self.seconds = self._end - run.start
        self.is_unapproved = is_unapproved(run)
        undone = "question" if self.is_unapproved else None
        self.edits = [finding for finding in edits_in(run) if finding["field"] != undone]
        self.monitors = run.settings.get("mode") == "monitor"
        for option in run.task.get("options") or []:
            self.colour(str(option))

    @property
    def calls(self) -> int:
        return len(self.run.calls) + sum(child.calls for child in self.children)

    @property
    def tokens(self) -> int:
        return sum(sum(call.usage.values()) for call in self.run.calls) + sum(child.tokens for child in self.children)

    @property
    def failures(self) -> int:
        """Of turns, reviews, judgements and tool calls, in the runs inside this one too."""
        run = self.run
        judged = [call for call in run.calls if call.role == "judge" and not call.retried]
        turns = sum((move.outcome == "failed") + (move.review == "failed") for move in run.moves)
        work = sum(each.outcome in FAULTS for each in [*judged, *run.tools])
        return turns + work + sum(child.failures for child in self.children)

    @property
    def kinds(self) -> list[str]:
        """Of pressure."""
        found = [finding["biases"] for finding in self.output.get("findings", []) if finding["biases"]]
        return sorted({max(biases, key=biases.get).replace("_", " ") for biases in found})

    @property
    def marks(self) -> list[str]:
        marks = {"tie": self.output.get("tie"), "abstention": self.output.get("abstentions"), "failure": self.failures}
        return [name for name, is_marked in marks.items() if is_marked]

    @property
    def story(self) -> list[str]:
        inside = sum(child.failures for child in self.children)
        return story_of(self.run) + [f"{counted(inside, 'step')} failed in a team inside this run."] * bool(inside)

    @property
    def graph(self) -> dict[str, Any]:
        return path_of(self.run)

    def colour(self, answer: str | None) -> str:
        return "none" if answer is None else f"c{self._colours.setdefault(answer, len(self._colours)) % _COLOURS}"

    def turn_id(self, agent: str, number: int) -> str:
        return f"{self.key}-a{self.agents.index(agent)}-{number}"

    @cached_property
    def cells(self) -> dict[TurnKey, dict[str, Any]]:
        cells: dict[TurnKey, dict[str, Any]] = {}
        for key, turn in self.turns.items():
            heard = [
                (each["agent"], each["round"]) for each in turn["heard"] if (each["agent"], each["round"]) in self.turns
            ]
            reasons = turn["error"] or turn["text"].removeprefix(f"Answer: {turn['answer']}\nReason:")
            cells[key] = {
                "id": self.turn_id(*key),
                "turn": turn,
                "move": self.moves[key],
                "excerpt": without_markdown(reasons[: 2 * _EXCERPT])[:_EXCERPT],
                "heard": [(self.turn_id(*each), self._version(each, key[1])) for each in heard],
                "heard_in_brief": self._in_brief(heard, key[1]),
                "heard_answers": [each["agent"] for each in turn.get("heard_answers", [])],
                "differs": key in self.differing,
                "is_first_difference": key == self.first_difference,
                "review": None,
                **{name: [] for name in ("pruned", "calls", "tools", "inner")},
            }
        for record in self.output.get("pruned", []):
            cells[record["agent"], record["round"]]["pruned"].append(record)
        for record in self.output.get("corrections", []):
            cells[record["agent"], record["round"]]["review"] = record
        owned: dict[str, Sequence[Any]] = {"calls": self.run.calls, "tools": self.run.tools}
        for name, records in (owned | {"inner": [child.run for child in self.children]}).items():
            for place, record in enumerate(records):
                if record.agent and record.round and (record.agent, record.round) in cells:
                    cells[record.agent, record.round][name].append(place)
        return cells

    def hidden_from(self, pruned: Sequence[Mapping[str, Any]]) -> str:
        """In the first round in which the turn was withheld from anyone."""
        first = min(record["before_round"] for record in pruned)
        names = {name for record in pruned if record["before_round"] == first for name in record["hidden_from"]}
        who = "all" if len(names) == len(self.agents) else listed(sorted(names))
        return who if first == pruned[0]["round"] + 1 else f"{who} in round {first}"

    def _version(self, heard: TurnKey, listening_in: int) -> str:
        notes = [f"round {heard[1]}"] * (heard[1] != listening_in - 1)
        notes += ["corrected"] * (self.moves[heard].review == "corrected")
        return f"{heard[0]} ({', '.join(notes)})" if notes else heard[0]

    def _in_brief(self, heard: Sequence[TurnKey], number: int) -> str:
        versions = {key: self._version(key, number) for key in heard}
        if len(heard) > 1 and versions.keys() == {(agent, number - 1) for agent in self.agents}:
            corrected = [key[0] for key, version in versions.items() if version != key[0]]
            return f"all, with {listed(corrected)} corrected" if corrected else "all"
        return listed(list(versions.values()))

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

    @property
    def other_findings(self) -> list[Mapping[str, Any]]:
        """Those in a conversation, which belong to no pass."""
        shown = [finding for each in self.passes for finding in each["findings"]]
        return [finding for finding in self.output.get("findings", []) if finding not in shown]

    @cached_property
    def timeline(self) -> dict[str, list[dict[str, Any]]]:
        """Bars by lane: one lane for each speaker, and one for the graph's own nodes."""
        lanes: dict[str, list[dict[str, Any]]] = {"graph nodes": []}
        calling = {call.node for call in self.run.calls}
        for place, visit in enumerate(self.run.nodes):
            if place not in calling:
                lanes["graph nodes"].append(self._bar(visit.name, f"n-{visit.name}", visit))
        for place, call in enumerate(self.run.calls):
            lanes.setdefault(self._speaker(call), []).append(self._bar(self.call_title(call), f"c{place}", call))
        for place, use in enumerate(self.run.tools):
            lanes.setdefault(f"tools of {self._speaker(use)}", []).append(self._bar(use.name, f"u{place}", use))
        return lanes

    def call_title(self, call: ModelCall) -> str:
        parts: list[object] = [self._speaker(call), call.round and f"round {call.round}"]
        parts.append((call.retried or call.attempt > 1) and f"attempt {call.attempt}")
        parts += [f"asks for {each['name']}" for each in call.tool_calls]
        return ", ".join(str(part) for part in parts if part)

    def _speaker(self, work: Work) -> str:
        if work.role == "critic":
            return f"critic of {work.agent}"
        return work.agent or work.role or self.run.nodes[work.node].name

    def _bar(self, title: str, target: str, span: Span) -> dict[str, Any]:
        seconds, whole = (self._end if span.end is None else span.end) - span.start, max(self.seconds, 1e-6)
        left, width = (round(100 * part / whole, 2) for part in (span.start - self.run.start, seconds))
        words = f"{title}: {seconds:.2f} s" + ("" if span.outcome == "finished" else f", {span.outcome}")
        return {"left": left, "width": width, "title": words, "target": f"{self.key}-{target}", "outcome": span.outcome}
