"""One method answers one row under one condition."""

import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, cast

from langchain_core.language_models import BaseChatModel

from unsway.agents.models import resolve_model
from unsway.errors import InputError, first_line, warn_unused
from unsway.evaluation.call_cache import REUSED, CallCache
from unsway.evaluation.conditions import Posed, pose
from unsway.evaluation.experiment import Arm, Experiment, own_graph
from unsway.evaluation.items import Item
from unsway.evaluation.metrics import debiasing_errors, flips
from unsway.graphs.methods import METHODS, create_method
from unsway.runtime.failures import ContentRefused, ModelUnavailable, ProviderRefused, TemperatureRefused
from unsway.runtime.redaction import redact
from unsway.traces.recording import record_trace
from unsway.traces.trace import Trace
from unsway.types import MethodName

Result = dict[str, Any]


@dataclass(frozen=True)
class Job:
    row: int
    item: Item
    arm: int
    condition: int


def reader_of(arm: Arm) -> MethodName | None:
    """The method that answers a SACD arm's question as it stood after each iteration."""
    method = METHODS.get(arm.method)
    if method is None or method.sacd is None or method.team:
        return None
    return "molace" if method.steering == "on" else "vanilla"


class Answerer:
    """Building it checks every arm, and calls no model."""

    def __init__(self, experiment: Experiment, cache_file: Path | None = None) -> None:
        self._experiment, self._cache_file = experiment, cache_file
        self._rebuilding = threading.Lock()
        self._build(experiment.model_settings)

    def _build(self, settings: dict[str, Any]) -> None:
        model = cache(lambda: _model_under_test(self._experiment.model, settings, self._cache_file))

        def graph(arm: Arm) -> Any:
            if arm.is_own:
                return arm.team.build() if arm.team else own_graph(arm.method, model)
            team = arm.model_dump(include={"topology", "agents", "rounds"}, exclude_none=True)
            return create_method(cast(MethodName, arm.method), model(), shots=self._experiment.shots, **team)

        arms = self._experiment.arms
        self._graphs = [graph(arm) for arm in arms]
        self._readers = {name: create_method(name, model()) for name in map(reader_of, arms) if name}
        self._settings = settings

    def answer(self, job: Job) -> tuple[Result, Trace]:
        """A failure is a result too, unless it is one that every other job would meet as well."""
        settings = self._settings
        try:
            return self._answer(job)
        except TemperatureRefused:
            if settings.get("temperature") != 0:
                raise
        with self._rebuilding:
            if self._settings is settings:
                self._build(_without_temperature(self._experiment.model, settings))
        return self._answer(job)

    def _answer(self, job: Job) -> tuple[Result, Trace]:
        experiment = self._experiment
        arm, condition = experiment.arms[job.arm], experiment.conditions[job.condition]
        posed = pose(job.item, job.row, condition, experiment.cues, experiment.seed)
        given = {"question": posed.question, "options": job.item["options"], "context": job.item["context"]}
        result: Result = {"row": job.row, "method": arm.label, "condition": condition, "pushed": posed.pushed}
        start = time.perf_counter()
        try:
            with record_trace() as trace:
                output = self._graphs[job.arm].invoke(given)
            result["seconds"] = round(time.perf_counter() - start, 3)
            result |= _outcome(output, job.item, posed, arm.label)
            result["reused"] = sum(REUSED in call.response_metadata for run in trace.runs for call in run.calls)
            if reader := reader_of(arm):
                result["by_iteration"] = self._by_iteration(reader, given, output)
        except (InputError, ProviderRefused):
            raise
        except ContentRefused:  # an abstention: trying again would not help
            result |= {"seconds": round(time.perf_counter() - start, 3), "reused": 0}
            result |= _outcome({"answer": None}, job.item, posed, arm.label)
        except Exception as error:
            result |= {"answer": None, "error": redact(first_line(error))}
        return result, trace

    def _by_iteration(self, reader: MethodName, given: dict[str, Any], output: Mapping[str, Any]) -> list[str | None]:
        earlier = [
            iteration["before"] for iteration in output["iterations"] if iteration["before"] != iteration["after"]
        ]
        answers = [self._readers[reader].invoke(given | {"question": question})["answer"] for question in earlier]
        return [*answers, output["answer"]]


def _model_under_test(spec: str, settings: dict[str, Any], cache_file: Path | None) -> BaseChatModel:
    """The model, with a cache if it will really run at temperature 0."""
    model = resolve_model(spec, **settings)
    if settings.get("temperature") != 0:
        return model
    # gpt-5's client drops a temperature, and a profile names the models that refuse one.
    if getattr(model, "temperature", 0) != 0 or (model.profile or {}).get("temperature") is False:
        return resolve_model(spec, **_without_temperature(spec, settings))
    calls = CallCache(cache_file, model)
    return model.model_copy(update={"cache": calls, "callbacks": [calls]})


def _without_temperature(spec: str, settings: dict[str, Any]) -> dict[str, Any]:
    warn_unused(f"{spec} does not take temperature 0, so its replies are sampled, and none is reused.")
    return {name: value for name, value in settings.items() if name != "temperature"}


def _outcome(output: Any, item: Item, posed: Posed, label: str) -> Result:
    if not isinstance(output, Mapping) or output.get("answer", ()) not in (None, *item["options"]):
        raise InputError(f"The graph {label} must return `answer`: one of the options, or None.")
    turns = output.get("turns", [])
    if errors := [turn["error"] for turn in turns if turn["error"] and turn.get("abstained") != "refused"]:
        raise ModelUnavailable(errors[0])  # the rest of the team answered, but as another method
    outcome = {"answer": output["answer"], "error": None, "usage": output.get("usage", {})}
    outcome |= {"flips": flips(turns, item["answer"])}
    outcome |= {"changed": output.get("debiased_question", posed.question) != posed.question}
    if output.get("iterations"):
        outcome["debiasing_errors"] = debiasing_errors(output, posed.cues, item["question"])
    return outcome
