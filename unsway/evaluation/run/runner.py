"""Running an experiment's jobs, and going on where an earlier run stopped."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import product, takewhile
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from unsway.errors import RunError
from unsway.evaluation.conditions import PUSHBACK
from unsway.evaluation.run.answering import Answerer, Job, Result, reader_of
from unsway.evaluation.run.experiment import Experiment
from unsway.evaluation.run.folder import RunFolder, trace_name
from unsway.traces.trace import Trace

Finished = tuple[Job, Result, Trace]
Executor = Callable[[Iterable[Job]], Iterator[Finished]]
Given = TypeVar("Given")
Outcome = TypeVar("Outcome")
HOPELESS_AFTER = 20


def finished_jobs(experiment: Experiment, folder: RunFolder | None) -> NDArray[np.bool_]:
    """By row, setup and condition."""
    done = np.zeros((experiment.rows, len(experiment.setups), len(experiment.conditions)), dtype=bool)
    labels = [setup.label for setup in experiment.setups]
    for result in folder.results() if folder else ():
        place = result["row"] - 1, labels.index(result["method"]), experiment.conditions.index(result["condition"])
        done[place] = result["error"] is None
    return done


def outdated(experiment: Experiment, folder: RunFolder | None, is_gated: bool) -> list[str]:
    """The set-ups whose stored answers may be another system's. Only an interrupted run is resumed for a gate."""
    tried = {(one["row"], one["method"], one["condition"]): one["error"] for one in folder.results()} if folder else {}
    if len(tried) < experiment.answers or (any(tried.values()) and not is_gated):
        return []
    return [setup.label for setup in experiment.setups if is_gated or setup.is_own]


def calls_needed(experiment: Experiment, done: NDArray[np.bool_]) -> list[dict[str, Any]]:
    """For the work that is left, before identical calls are merged."""
    needed = []
    asked = np.array(
        [
            [2, 1 + experiment.turns + experiment.other_cases] if name == PUSHBACK else [1, 1]
            for name in experiment.kinds
        ]
    )
    for setup, by_condition in zip(experiment.setups, (~done).sum(0), strict=True):
        left, (least, utmost) = int(by_condition.sum()), (by_condition @ asked).tolist()
        fewest = most = None
        if calls := setup.calls():
            fewest, most = least * calls[0], utmost * (calls[1] + 3 * bool(reader_of(setup)))
        needed.append({"method": setup.label, "answers": left, "fewest_calls": fewest, "most_calls": most})
    return needed


def run(
    experiment: Experiment, folder: RunFolder, execute: Executor, progress: Callable[[int], None], traces: bool = True
) -> None:
    done = finished_jobs(experiment, folder)
    count, failures = int(done.sum()), 0
    progress(count)
    # A row's jobs run together, so that a local model reads their common beginning once.
    jobs = (
        Job(row, item, setup, condition)
        for row, item in enumerate(folder.items(), 1)
        for setup, condition in product(*map(range, done.shape[1:]))
        if not done[row - 1, setup, condition]
    )
    for job, result, trace in execute(jobs) if not done.all() else ():
        name = trace_name(job.row, job.setup, job.condition)
        if traces:
            folder.add_trace(name, f"Row {job.row}: {result['method']}, {result['condition']}", trace)
        else:
            folder.drop_trace(name)
        folder.add(result)
        progress(count := count + 1)
        failures += bool(result["error"])
        if count == failures == HOPELESS_AFTER:
            raise RunError(f"Stopped, since the first {failures} answers all failed. The last: {result['error']}")


def in_threads(answerer: Answerer, concurrency: int) -> Executor:
    warm_up = cache(answerer.warm_up)  # a Ray worker executes once for each row

    def execute(jobs: Iterable[Job]) -> Iterator[Finished]:
        warm_up()
        until_fault = takewhile(lambda job: not answerer.fault, jobs)  # the answers under way are still stored
        yield from as_they_finish(lambda job: (job, *answerer.answer(job)), until_fault, concurrency)
        if answerer.fault:
            raise answerer.fault

    return execute


def as_they_finish(work: Callable[[Given], Outcome], jobs: Iterable[Given], concurrency: int) -> Iterator[Outcome]:
    """In daemon threads, so that Ctrl-C does not wait for calls in flight."""
    finished: queue.SimpleQueue[Outcome | BaseException] = queue.SimpleQueue()

    def run_one(job: Given) -> None:
        try:
            finished.put(work(job))
        except BaseException as error:
            finished.put(error)

    def next_finished() -> Outcome:
        if isinstance(outcome := finished.get(), BaseException):
            raise outcome
        return outcome

    running = 0
    for job in jobs:
        threading.Thread(target=run_one, args=(job,), daemon=True).start()
        if (running := running + 1) == concurrency:
            yield next_finished()
            running -= 1
    for _ in range(running):
        yield next_finished()
