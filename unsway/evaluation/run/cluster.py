"""Spreading a run over a Ray cluster. Workers only answer; the driver writes every result, once."""

import logging
import math
import re
import socket
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from unsway.agents.models import is_local
from unsway.errors import InputError, RunError, first_line
from unsway.evaluation.run.answering import Answerer, Job
from unsway.evaluation.run.experiment import Experiment
from unsway.evaluation.run.runner import Executor, Finished, in_threads

_RESTARTS = 5


class Worker:
    """Holds one copy of the model for as long as it lives."""

    def __init__(self, experiment: Experiment, concurrency: int) -> None:
        self._experiment, self._concurrency = experiment, concurrency
        self._execute: Executor | None = None

    def answer(self, jobs: list[Job]) -> list[Finished]:
        # Not set up in __init__, where a missing key would look like a dead worker.
        self._execute = self._execute or in_threads(Answerer(self._experiment), self._concurrency)
        return list(self._execute(jobs))


def on_ray(address: str, experiment: Experiment, concurrency: int, workers: int | None) -> Executor:
    try:
        import ray
    except ImportError as error:
        raise InputError("--ray needs a package that is missing: pip install ray (unsway's 'ray' extra).") from error

    def execute(jobs: Iterable[Job]) -> Iterator[Finished]:
        try:
            if named := re.fullmatch(r"(?:ray://)?\[?(.+?)\]?:(\d+)", address):  # Ray itself would try for minutes
                socket.create_connection((named[1], int(named[2])), timeout=10).close()
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, ValueError, OverflowError) as error:
            raise RunError(f"Cannot reach Ray at {address}: {first_line(error)}") from error
        try:
            count, resources = placement(ray.nodes(), experiment, workers)
            remote: Any = ray.remote(Worker)
            options = remote.options(
                max_restarts=_RESTARTS, max_task_retries=_RESTARTS, scheduling_strategy="SPREAD", **resources
            )
            pool = ray.util.ActorPool([options.remote(experiment, concurrency) for _ in range(count)])
            for _, row in groupby(jobs, key=lambda job: job.row):  # identical calls meet on one worker
                if not pool.has_free():
                    yield from pool.get_next_unordered()
                pool.submit(lambda worker, given: worker.answer.remote(given), list(row))
            while pool.has_next():
                yield from pool.get_next_unordered()
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError as error:
            raise RunError(f"A Ray worker kept dying: {first_line(error)}") from error
        finally:
            ray.shutdown()

    return execute


def placement(nodes: list[dict[str, Any]], experiment: Experiment, workers: int | None) -> tuple[int, dict[str, int]]:
    """How many workers, and what each asks for: one per GPU if a model is local, else one per node."""
    specs = experiment.models
    specs += [agent.model for setup in experiment.setups if setup.team for agent in setup.team.agents]
    alive = [node["Resources"] for node in nodes if node["Alive"]]
    gpus = sum(int(node.get("GPU", 0)) for node in alive)
    if gpus and any(map(is_local, specs)):
        return min(workers or gpus, gpus), {"num_cpus": 0, "num_gpus": 1}
    cpus = [int(node["CPU"]) for node in alive if node.get("CPU", 0) >= 1]
    if not cpus:
        raise RunError("The Ray cluster has no node with a CPU.")
    count = min(workers or len(cpus), sum(cpus))
    share = max(1, min(cpus) // math.ceil(count / len(cpus))) if any(map(is_local, specs)) else 1
    return count, {"num_cpus": share}
