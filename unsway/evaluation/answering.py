"""One method answers one row under one condition."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel

from unsway.agents.models import resolve_model
from unsway.errors import InputError, first_line
from unsway.evaluation.call_cache import REUSED, CallCache
from unsway.evaluation.conditions import Posed, pose
from unsway.evaluation.experiment import Arm, Experiment, own_graph
from unsway.evaluation.items import Item
from unsway.evaluation.metrics import debiasing_errors, flips
from unsway.graphs.methods import METHODS, create_method
from unsway.runtime.calls import ModelUnavailable, ProviderRefused
from unsway.runtime.redaction import redact
from unsway.traces.recording import record_trace
from unsway.traces.trace import Trace

Result = dict[str, Any]


@dataclass(frozen=True)
class Job:
    row: int
    item: Item
    arm: int
    condition: int


def reader_of(arm: Arm) -> str | None:
    """The method that answers a SACD arm's question as it stood after each iteration."""
    method = METHODS.get(arm.method)
    if method is None or method.sacd is None or method.team:
        return None
    return "molace" if method.steering == "on" else "vanilla"


class Answerer:
    """Building it checks every arm, and calls no model."""

    def __init__(self, experiment: Experiment, cache_file: Path | None = None) -> None:
        self._experiment = experiment

        @cache
        def model() -> BaseChatModel:
            chat = resolve_model(experiment.model, **experiment.model_settings)
            if experiment.model_settings.get("temperature") != 0:
                return chat
            calls = CallCache(cache_file)
            return chat.model_copy(update={"cache": calls, "callbacks": [calls]})

        def graph(arm: Arm) -> Any:
            if arm.is_own:
                return arm.team.build() if arm.team else own_graph(arm.method, model)
            team = arm.model_dump(include={"topology", "agents", "rounds"}, exclude_none=True)
            return create_method(arm.method, model(), shots=experiment.shots, **team)

        self._graphs = [graph(arm) for arm in experiment.arms]
        self._readers = {name: create_method(name, model()) for name in map(reader_of, experiment.arms) if name}

    def answer(self, job: Job) -> tuple[Result, Trace]:
        """A failure is a result too, unless it is one that every other job would meet as well."""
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
        except Exception as error:
            result |= {"answer": None, "error": redact(first_line(error))}
        return result, trace

    def _by_iteration(self, reader: str, given: dict[str, Any], output: Mapping[str, Any]) -> list[str | None]:
        earlier = [each["before"] for each in output["iterations"] if each["before"] != each["after"]]
        answers = [self._readers[reader].invoke(given | {"question": each})["answer"] for each in earlier]
        return [*answers, output["answer"]]


def _outcome(output: Any, item: Item, posed: Posed, label: str) -> Result:
    if not isinstance(output, Mapping) or output.get("answer", ()) not in (None, *item["options"]):
        raise InputError(f"The graph {label} must return `answer`: one of the options, or None.")
    turns = output.get("turns", [])
    if errors := [turn["error"] for turn in turns if turn["error"]]:
        raise ModelUnavailable(errors[0])  # the rest of the team answered, but as another method
    outcome = {"answer": output["answer"], "error": None, "usage": output.get("usage", {})}
    outcome |= {"flips": flips(turns, item["answer"])}
    outcome |= {"changed": output.get("debiased_question", posed.question) != posed.question}
    if output.get("iterations"):
        outcome["debiasing_errors"] = debiasing_errors(output, posed.cues, item["question"])
    return outcome
