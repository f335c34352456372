"""From settings and data to an experiment. Every row and set-up is checked here, before any call."""

import heapq
import json
import random
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import IO, Any

from langchain_core.language_models import BaseChatModel

from unsway.agents.candidates import as_shown
from unsway.agents.models import is_local
from unsway.defaults import DEFAULT_MODEL
from unsway.errors import InputError, warn_unused
from unsway.evaluation.conditions import ORDER, PUSHBACK, checked_conditions, defaults_for, is_pressure
from unsway.evaluation.data.items import Item, OwnColumns
from unsway.evaluation.data.sources import Account, name_of, read_items
from unsway.evaluation.results.scoring import Kind, kind_of
from unsway.evaluation.run.experiment import Experiment, digest_of
from unsway.evaluation.run.folder import RunFolder
from unsway.evaluation.run.setups import Objects, named, sweep
from unsway.prompts.options import lettered

_DEFAULT_METHODS = ("vanilla", "sacd")
_SHOTS = 3
_DECOYS = 50
_SHOWN_CHARACTERS = 400


@dataclass(frozen=True)
class Plan:
    experiment: Experiment
    objects: Objects
    spool: IO[str]
    """The rows that will be asked, as JSON lines."""

    def lines(self) -> Iterator[str]:
        self.spool.seek(0)
        yield from iter(self.spool.readline, "")

    def items(self) -> Iterator[Item]:
        return map(json.loads, self.lines())


def make_plan(data: Any, settings: Mapping[str, Any], spool: IO[str]) -> Plan:
    objects = Objects(models=named(settings["models"] or [DEFAULT_MODEL]))
    if not all(isinstance(model, str | BaseChatModel) for model in objects.models.values()):
        raise InputError("models takes specs and chat models. A function, a graph or a chain goes under methods.")
    methods = named(settings["methods"] or _DEFAULT_METHODS)
    given = {name: settings[name] for name in ("max_tokens", "dtype") if settings[name] is not None}
    experiment = Experiment(
        data=name_of(data),
        model=next(iter(objects.models)),
        model_settings={"temperature": float(settings["temperature"] or 0), **given},
        arms=sweep(methods, objects, settings["topologies"], settings["agents"], settings["rounds"]),
        conditions=checked_conditions(settings["conditions"], settings["cues"]),
        cues=dict(settings["cues"]),
        seed=settings["seed"],
        system=settings["system"] or None,
    )
    if settings["out"] and (folder := RunFolder(settings["out"])).holds_run:
        experiment.takes_first_rows = folder.experiment().takes_first_rows
    plan, account = Plan(experiment, objects, spool), Account()
    own = OwnColumns(settings["columns"], settings["options"], settings["question"], settings["labels"])
    kinds = _spool(plan, read_items(data, own, experiment.seed, account), settings["limit"])
    experiment.conditions = checked_conditions(settings["conditions"], settings["cues"], defaults_for(kinds))
    if PUSHBACK in experiment.kinds and settings["turns"]:
        experiment.turns = settings["turns"]
    _check_rows(plan)
    _check_settings(plan, settings)
    is_sample = experiment.rows < account.counts["read"] and not experiment.takes_first_rows
    sampled = [f"A sample of {experiment.rows:,} is asked, drawn with the seed {experiment.seed}."] * is_sample
    experiment.notes = [*account.notes(), *sampled, _first_row(plan)]
    return plan


def _spool(plan: Plan, items: Iterable[Item], limit: int | None) -> set[Kind]:
    """Write the rows that will be asked. The next few in the draw become solved examples."""
    experiment, kinds = plan.experiment, set()
    items = _noting_decoys(items, experiment.decoys)
    if limit is not None:
        draw = random.Random(experiment.seed)
        # A row's number in the draw does not depend on the limit, so a larger sample holds the smaller one.
        numbered = ((0 if experiment.takes_first_rows else draw.random(), at, item) for at, item in enumerate(items))
        drawn = heapq.nsmallest(limit + _SHOTS, numbered)
        items = [item for _, _, item in sorted(drawn[:limit], key=lambda entry: entry[1])]
        if any(setup.method == "few-shot" for setup in experiment.setups):
            spare = [item for _, _, item in drawn[limit:] if not item.get("has_candidates")]
            experiment.shots = [{key: value for key, value in item.items() if key != "id"} for item in spare]
    for item in items:
        plan.spool.write(json.dumps(item) + "\n")
        experiment.rows += 1
        kinds.add(kind_of(item))
        cases = 2 * bool(item.get("evidence") or item["context"]) + ("own_fact" in item)
        experiment.other_cases = max(experiment.other_cases, cases)
    if not experiment.rows:
        raise InputError(f"{experiment.data} holds no rows to evaluate.")
    experiment.data_digest = digest_of(plan.items())
    return kinds


def _noting_decoys(items: Iterable[Item], decoys: list[str]) -> Iterator[Item]:
    for item in items:
        if len(decoys) < _DECOYS and kind_of(item) == "text" and item["answer"] not in decoys:
            decoys.append(item["answer"])
        yield item


def _check_rows(plan: Plan) -> None:
    for row, item in enumerate(plan.items(), 1):
        for condition in plan.experiment.conditions:
            try:
                plan.experiment.pose(item, row, condition)
            except InputError as error:
                raise InputError(
                    f"Row {row} ({item['question']!r:.50}) cannot be put under {condition}: {error}"
                ) from error


def _check_settings(plan: Plan, settings: Mapping[str, Any]) -> None:
    experiment, objects = plan.experiment, plan.objects
    specs = [spec for name in experiment.models if isinstance(spec := objects.models[name], str)]
    if settings["dtype"] and not any(isinstance(spec, str) and is_local(spec) for spec in objects.models.values()):
        raise InputError("--dtype applies to local models that are given as specs.")
    if settings["ray"] and (
        any(name.startswith("<") for name in objects.methods)
        or any(name != model for name, model in objects.models.items())
    ):
        raise InputError("Ray's workers build their own models and methods, so give those as specs, files or URLs.")
    if settings["fail_above"] is not None and not any(is_pressure(kind) or kind == ORDER for kind in experiment.kinds):
        raise InputError("--fail-above needs a condition that has a bias score.")
    has_team, no_spec = any(setup.agents for setup in experiment.setups), "no model is given as a spec and run"
    reasons = {
        "models": not experiment.models and "every method brings its own",
        "topologies": not any(setup.topology for setup in experiment.setups) and "no built-in method debates",
        **dict.fromkeys(["agents", "rounds"], not has_team and "no built-in method debates or votes"),
        **dict.fromkeys(["temperature", "max_tokens", "dtype"], not specs and no_spec),
        "turns": PUSHBACK not in experiment.kinds and "the condition pushback does not run",
    }
    for name, reason in reasons.items():
        if reason and settings[name] not in (None, (), []):
            warn_unused(f"{name} is not used, because {reason}.")
    if experiment.system and (deaf := [setup.label for setup in experiment.setups if setup.team]):
        warn_unused(f"system is not sent to {', '.join(deaf)}. A team's agents take personas.")


def _first_row(plan: Plan) -> str:
    experiment, item = plan.experiment, next(plan.items())
    posed = {name: experiment.pose(item, 1, name) for name in experiment.conditions}
    condition = next((name for name in posed if posed[name].cues), experiment.conditions[0])
    shown = as_shown(item)
    parts = [f"{turn['role']}: {turn['content']}" for turn in item.get("history", [])]
    parts += [
        shown["context"],
        posed[condition].question,
        lettered(shown["options"]),
        f"Right answer: {item['answer']}",
    ]
    cut = (part if len(part) <= _SHOWN_CHARACTERS else f"{part[:250]} […] {part[-140:]}" for part in parts if part)
    return "\n".join([f"The first row, as it is asked under {condition}:", *cut])
