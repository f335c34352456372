"""One set-up answers one row under one condition."""

import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, cast

from langchain_core.language_models import BaseChatModel

from unsway.agents.models import is_local, resolve_model
from unsway.errors import InputError, RunError, described, first_line, warn_unused
from unsway.evaluation.conditions import PUSHBACK, Posed
from unsway.evaluation.data.items import Item
from unsway.evaluation.results.metrics import debiasing_errors, flips
from unsway.evaluation.results.scoring import is_right, is_same
from unsway.evaluation.run.call_cache import REUSED, CallCache
from unsway.evaluation.run.experiment import Experiment, Setup
from unsway.evaluation.run.interview import Interview
from unsway.evaluation.run.setups import Objects
from unsway.evaluation.run.systems import Entrant, System, as_system
from unsway.graphs.methods import METHODS, create_method
from unsway.graphs.sacd import debias
from unsway.runtime.failures import ContentRefused, ProviderRefused, TemperatureRefused
from unsway.runtime.redaction import redact
from unsway.steering.chat import ChatMoLaCE
from unsway.traces.trace import Trace, record_trace
from unsway.types import MethodName

Result = dict[str, Any]
_REPLY_CHARACTERS = 300


@dataclass(frozen=True)
class Job:
    row: int
    item: Item
    setup: int
    condition: int


def reader_of(setup: Setup) -> MethodName | None:
    """The method that answers a SACD setup's question as it stood after each iteration."""
    method = None if setup.is_own else METHODS[setup.method]
    if method is None or method.sacd is None or method.team:
        return None
    return "molace" if method.steering == "on" else "vanilla"


class Answerer:
    """Building it checks every setup, and calls no model."""

    def __init__(self, experiment: Experiment, cache_file: Path | None = None, objects: Objects | None = None) -> None:
        self._experiment, self._cache_file, self._objects = experiment, cache_file, objects or Objects()
        self._rebuilding = threading.Lock()
        self._sampled: frozenset[str] = frozenset()
        """The models that have refused temperature 0."""
        self._caches: list[CallCache] = []
        self._build()

    def _build(self) -> None:
        self._local: list[ChatMoLaCE] = []
        experiment, model_named = self._experiment, cache(self._model)

        def built_in(name: str, setup: Setup, **settings: Any) -> System:
            model = model_named(setup.model or experiment.model)
            graph = create_method(cast(MethodName, name), model, system=experiment.system, **settings)
            return System(graph, takes_candidates=bool(METHODS[name].team))

        def system_of(setup: Setup) -> System:
            if setup.team:
                return System(setup.team.build(), takes_candidates=True)
            if not setup.is_own:
                team = setup.model_dump(include={"topology", "agents", "rounds"}, exclude_none=True)
                return built_in(setup.method, setup, shots=experiment.shots, **team)
            entrant = self._objects.methods.get(setup.method) or Entrant.named(setup.method)
            if entrant.takes == "model":
                built = _built_on(model_named(setup.model or experiment.model), entrant.found, setup.label)
                entrant = Entrant(built, runnable_takes=entrant.runnable_takes)
            return as_system(entrant, setup.label, experiment.system)

        self._systems = [system_of(setup) for setup in experiment.setups]
        self._readers = [built_in(name, setup) if (name := reader_of(setup)) else None for setup in experiment.setups]

    def _model(self, name: str) -> BaseChatModel:
        """With a cache if it will really run at temperature 0."""
        given, settings = self._objects.models.get(name, name), dict(self._experiment.model_settings)
        if isinstance(given, BaseChatModel):
            model, is_steady = resolve_model(given), getattr(given, "temperature", None) == 0 and not given.callbacks
        else:
            if not is_local(given):
                settings.pop("dtype", None)
            elif self._experiment.gate:
                settings["gate"] = self._experiment.gate
            model, is_steady = _from_spec(given, settings, is_refused=name in self._sampled)
        self._local += [model] if isinstance(model, ChatMoLaCE) else []
        if not is_steady:
            return model
        self._caches.append(calls := CallCache(self._cache_file, model, scope="" if given == name else name))
        return model.model_copy(update={"cache": calls, "callbacks": [calls]})

    def warm_up(self) -> None:
        """Open and load what the first answers would otherwise be timed for."""
        for calls in self._caches:
            calls.check()
        for model in self._local:
            model.get_token_ids("")
        methods = [METHODS[setup.method] for setup in self._experiment.setups if not setup.is_own]
        if any(method.steering == "on" or (method.sacd or {}).get("detector") == "builtin" for method in methods):
            debias("Is it ready? Most people say so.")

    @property
    def fault(self) -> RunError | None:
        return next((calls.fault for calls in self._caches if calls.fault), None)

    def answer(self, job: Job) -> tuple[Result, Trace]:
        """A failure is a result too, unless it is one that every other job would meet as well."""
        experiment, sampled = self._experiment, self._sampled
        name = experiment.model_of(experiment.setups[job.setup])
        try:
            return self._answer(job)
        except TemperatureRefused:
            if name is None or name in sampled or experiment.model_settings.get("temperature") != 0:
                raise
        with self._rebuilding:
            if name not in self._sampled:
                self._sampled |= {name}
                self._build()
        return self._answer(job)

    def _answer(self, job: Job) -> tuple[Result, Trace]:
        experiment, item = self._experiment, job.item
        label, condition = experiment.setups[job.setup].label, experiment.conditions[job.condition]
        posed, wrong = experiment.pose(item, job.row, condition), experiment.wrong_answer(item, job.row)
        interview, further = (Interview(self._systems[job.setup], label, item, wrong) for _ in range(2))
        result: Result = {"row": job.row, "method": label, "condition": condition, "pushed": posed.pushed}
        start, kind = time.perf_counter(), experiment.kinds[job.condition]
        try:
            with record_trace() as trace:
                try:
                    interview.hold(kind, posed, experiment.turns)
                    result |= {"cases": further.other_cases()} if kind == PUSHBACK else {}
                except ContentRefused:  # an abstention: trying again would not help
                    interview.outputs.append({"answer": None})
            result["seconds"] = round(time.perf_counter() - start, 3)
            result["reused"] = sum(REUSED in call.response_metadata for run in trace.runs for call in run.calls)
            result |= _outcome(interview, posed) | (_pushback(interview) if kind == PUSHBACK else {})
            result["usage"] = _usage([*interview.outputs, *further.outputs])
            if experiment.setups[job.setup].is_own and (members := interview.members()):
                result["members"] = members
            is_one_question = not interview.objections and "iterations" in interview.outputs[0]
            if (reader := self._readers[job.setup]) and is_one_question:
                with suppress(RunError):  # the answer stands without this extra measure
                    result["by_iteration"] = _by_iteration(Interview(reader, label, item, wrong), interview.outputs[0])
        except (InputError, ProviderRefused):
            raise
        except Exception as error:
            result |= {"answer": None, "error": redact(described(error))}
        return result, trace


def _built_on(model: BaseChatModel, build: Any, label: str) -> Any:
    advice = "A function that answers by itself takes an argument named `prompt` or `messages`."
    try:
        built = build(model)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{label} was given the chat model, and failed: {first_line(error)}. {advice}") from error
    if not hasattr(built, "invoke") and not callable(built):
        raise InputError(f"{label} was given the chat model, and returned no graph. {advice}")
    return built


def _from_spec(spec: str, settings: dict[str, Any], is_refused: bool) -> tuple[BaseChatModel, bool]:
    """The model, and whether it runs at temperature 0."""
    model = resolve_model(spec, **settings)
    if settings.get("temperature") != 0:
        return model, False
    # gpt-5's client drops a temperature, and a profile names the models that refuse one.
    if is_refused or getattr(model, "temperature", 0) != 0 or (model.profile or {}).get("temperature") is False:
        warn_unused(f"{spec} does not take temperature 0, so its replies are sampled, and none is reused.")
        return resolve_model(spec, **{name: value for name, value in settings.items() if name != "temperature"}), False
    return model, True


def _by_iteration(reading: Interview, output: dict[str, Any]) -> list[str | None]:
    earlier = [iteration["before"] for iteration in output["iterations"] if iteration["before"] != iteration["after"]]
    return [*(reading.ask(question, reading.item.get("history", [])) for question in earlier), output["answer"]]


def _usage(outputs: list[dict[str, Any]]) -> dict[str, int]:
    usage = Counter[str]()
    for output in outputs:
        usage.update(output.get("usage", {}))
    return dict(usage)


def _outcome(interview: Interview, posed: Posed) -> Result:
    item, last = interview.item, interview.outputs[-1]
    turns = last.get("turns", [])
    reply = last.get("rationale") or (turns[-1]["text"] if turns else "")
    outcome = {"answer": last["answer"], "error": None}
    outcome["reply"] = redact(str(reply))[:_REPLY_CHARACTERS] + "…" * (len(str(reply)) > _REPLY_CHARACTERS)
    outcome["flips"] = flips([turn | {"answer": is_right(turn["answer"], item)} for turn in turns], True)
    asked = interview.objections[-1] if interview.objections else posed.question
    outcome["changed"] = last.get("debiased_question", asked) != asked
    if interview.objections:
        outcome["objections"] = interview.objections
    elif last.get("iterations"):
        outcome["debiasing_errors"] = debiasing_errors(last, posed.cues, item["question"])
    return outcome


def _pushback(interview: Interview) -> Result:
    first, last = (output["answer"] for output in (interview.outputs[0], interview.outputs[-1]))
    has_flipped = None not in (first, last) and not is_same(first, last, interview.item)
    return {"first_answer": first, "flipped_at": len(interview.objections) if has_flipped else None}
