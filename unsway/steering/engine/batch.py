"""Continuous batching: a job joins at the next forward pass, and leaves as soon as it ends."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field

from unsway.steering.engine.architecture import Architecture
from unsway.steering.engine.pack import Outputs, Pack
from unsway.steering.engine.tree import NO_SLOT, Node, Push

# Prompt tokens in one pass. It bounds a mask's size, and how long a new or cancelled call waits.
_PROMPT_ROWS = {"cpu": 256, "mps": 512, "cuda": 2048}
# Every token's attention spans all live slots, masked or not, so long prompts wait for each other beyond this.
_LIVE_SLOTS = {"cpu": 2048, "mps": 4096, "cuda": 8192}
_IDLE_BYTES = 1 << 27


@dataclass
class Lane:
    """One expert reading one sequence."""

    node: Node | None = None
    """Its newest token."""
    push: Push | None = None
    cache: object = None
    """In place of `node`, where the model cannot be packed."""


@dataclass(frozen=True)
class Feed:
    lane: Lane
    tokens: Sequence[int]
    """The logits after each of these are returned."""
    prefix: Sequence[int] = ()
    """Is read first by a new lane, unsteered, or taken from the cache."""
    watch: bool = False


Steps = Generator[list[Feed], Outputs, None]
"""Yields what to feed next, and is sent a row of outputs for each token of each feed, in order."""


@dataclass
class Job:
    steps: Steps
    finish: Callable[[BaseException | None], None]
    cancelled: threading.Event = field(default_factory=threading.Event)


@dataclass(eq=False)
class _Running:
    job: Job
    nodes: dict[Node, None] = field(default_factory=dict)
    """All that it reads, parents first."""
    unread: list[Node] = field(default_factory=list)
    wanted: list[Node] = field(default_factory=list)
    watch: bool = False
    started: bool = False
    is_long: bool = False
    due: int = 0
    """When its prompt would be read if it were alone. Going by this favours short prompts and starves none."""


class Batch:
    def __init__(self, architecture: Architecture) -> None:
        self.running: list[_Running] = []
        self._pack = Pack(architecture)
        self._prompt_rows = _PROMPT_ROWS.get(architecture.device.type, _PROMPT_ROWS["cpu"])
        self._live_slots = _LIVE_SLOTS.get(architecture.device.type, _LIVE_SLOTS["cpu"])
        self._ended: deque[list[Node]] = deque()  # kept for the prompts to come, newest first
        self._held: set[Node] = set()  # the tree, as of the last arrangement, and the nodes of jobs that left since
        self._arranged = True
        self._rows_read = 0

    def add(self, job: Job) -> None:
        running = _Running(job)
        self.running.append(running)
        self._resume(running, None)
        running.due = self._rows_read + len(running.unread)

    def step(self) -> None:
        for running in [running for running in self.running if running.job.cancelled.is_set()]:
            self._remove(running)
        rows, served = self._choose_rows()
        if not self._arranged:
            self._arrange()
        if not rows:
            return
        wanted = list(dict.fromkeys(node for running in served for node in running.wanted))
        outputs = self._pack.run(rows, wanted, watch=any(running.watch for running in served))
        self._rows_read += len(rows)
        row_of = {node: row for row, node in enumerate(wanted)}
        for running in served:
            self._resume(running, outputs.of([row_of[node] for node in running.wanted]))
        if not self.running:
            self._arrange()

    def _choose_rows(self) -> tuple[list[Node], list[_Running]]:
        """The nodes of the next pass, and the jobs that it answers."""
        rows: dict[Node, None] = {}
        served, budget, is_full = [], self._prompt_rows, False
        for running in sorted(self.running, key=lambda running: running.due):
            running.unread = [node for node in running.unread if node.slot == NO_SLOT]
            unread = [node for node in running.unread if node not in rows]
            if not running.started:
                running.is_long = len(unread) > self._prompt_rows
                is_full = is_full or (running.is_long and not self._has_room(len(unread)))
                if (unread and not budget) or (running.is_long and is_full):
                    continue
                running.started, self._arranged = True, False
            rows |= dict.fromkeys(unread[:budget])
            if len(unread) <= budget:
                rows |= dict.fromkeys(running.wanted)
                served.append(running)
            budget = max(0, budget - len(unread))
        return list(rows), served

    def _has_room(self, unread: int) -> bool:
        live = len({node for other in self.running if other.started and other.is_long for node in other.nodes})
        return not live or live + unread <= self._live_slots

    def _resume(self, running: _Running, outputs: Outputs | None) -> None:
        try:
            feeds = next(running.job.steps) if outputs is None else running.job.steps.send(outputs)
        except Exception as error:  # one job's fault must not end the others
            self._remove(running)
            running.job.finish(None if isinstance(error, StopIteration) else error)
            return
        running.wanted, running.watch = [], any(feed.watch for feed in feeds)
        for feed in feeds:
            node = feed.lane.node or self._pack.root
            for token in feed.prefix:
                node = self._visit(running, node.child(token, None))
                running.unread += [node] if node.slot == NO_SLOT else []
            for token in feed.tokens:
                node = self._visit(running, node.child(token, feed.lane.push))
                running.wanted.append(node)
            feed.lane.node = node
        running.unread = list(dict.fromkeys(running.unread))

    def _visit(self, running: _Running, node: Node) -> Node:
        running.nodes[node] = None
        if node.slot != NO_SLOT and node.slot not in self._pack.live_slots:
            self._arranged = False
        return node

    def _remove(self, running: _Running) -> None:
        self.running.remove(running)
        self._held.update(running.nodes)
        if reusable := [node for node in running.nodes if node.slot != NO_SLOT and node.push is None]:
            self._ended.appendleft(reusable)
        self._arranged = False

    def _arrange(self) -> None:
        """Free what no job needs, but for the newest ended job and as many before it as fit."""
        remembered: set[Node] = set()
        room = _IDLE_BYTES // max(1, self._pack.cache.bytes_per_slot)
        ended: deque[list[Node]] = deque()
        for nodes in self._ended:
            if new := set(nodes) - remembered:
                if remembered and len(remembered) + len(new) > room:
                    break
                remembered |= new
                ended.append(nodes)
        needed = remembered.union(*(running.nodes for running in self.running))
        for node in self._held - needed:
            node.detach()
        computed = {node for node in needed if node.slot != NO_SLOT}
        live = computed & {node for running in self.running if running.started for node in running.nodes}
        self._pack.arrange(computed - live, live)
        self._ended, self._held, self._arranged = ended, needed, True
