"""Reading a team file, with every mistake reported at its place."""

import os
import re
import tomllib
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack, cast

import yaml
from langgraph.types import Checkpointer
from pydantic import ValidationError

from unsway.agents.scripted import ScriptedChatModel
from unsway.errors import InputError
from unsway.graphs.base import Graph
from unsway.graphs.settings import SacdSettings, TeamSettings
from unsway.graphs.team.code import CodePlan, is_code
from unsway.graphs.team.graph import Recipe
from unsway.graphs.team.plan import VERSION, AgentPlan, SacdPlan, SteeringPlan, TeamPlan
from unsway.runtime.settings import declared, explained, is_object, suggestion
from unsway.storage.tables import read_text
from unsway.types import TeamOutput

SUFFIXES = (".yaml", ".yml", ".toml")
MAX_BYTES = 1_000_000
_SECTIONS: dict[Any, Any] = {"": TeamPlan, "agents": AgentPlan, "sacd": SacdPlan, "steering": SteeringPlan}
_SECTIONS |= {"judge": AgentPlan, "critic": AgentPlan, "when_unsure": AgentPlan}
_CHOICES = ("topology", "decision", "prune", "detector", "gate", "dtype", "protocol", "stop_when", "when_unsure")
_NAME_MAPS = ("topology", "examples", "response_format")  # their keys are the user's own words
_FORMATS = {
    "api_key_env": "give the name of an environment variable, in capitals, and not the key",
    "base_url": "give an http(s) URL without a user name or password",
}
Trail = tuple[str | int, ...]


def load_team(
    path: str | os.PathLike[str], *, checkpointer: Checkpointer = None, **settings: Unpack[TeamSettings]
) -> Graph[TeamOutput]:
    """Make the team that a file describes.

    Args:
        path: A YAML or TOML team file, as in docs/team-files.md, or FILE.py:NAME.
        checkpointer: Any LangGraph checkpointer.
        settings: Any of `create_team`'s, functions and models too. They overrule the file's.

    Returns:
        `create_team`'s graph or, if `sacd` is off, `create_debate`'s.

    Example:
        >>> team = load_team("team.yaml", rounds=3)  # doctest: +SKIP
    """
    if is_code(os.fspath(path)):
        return recipe_at(path).overruled(settings).build(checkpointer)
    data, objects = _split_off_objects(settings, TeamSettings)
    if isinstance(sacd := settings.get("sacd"), Mapping):
        data["sacd"], objects["sacd"] = _split_off_objects(sacd, SacdSettings)
    elif "sacd" in objects:
        data["sacd"] = {} if objects.pop("sacd") is None else sacd
    plan = checked_plan(read_plan(path).model_dump() | data, lambda trail: ".".join(map(str, trail)))
    recipe = plan.recipe
    if recipe.only_debates or not objects.get("sacd"):
        objects.pop("sacd", None)
    return recipe.overruled(objects).build(checkpointer)


def recipe_at(path: str | os.PathLike[str]) -> Recipe:
    return CodePlan.of(os.fspath(path), {}).recipe if is_code(os.fspath(path)) else read_plan(path).recipe


def _split_off_objects(given: Mapping[str, Any], settings: type) -> tuple[dict[str, Any], dict[str, Any]]:
    """What a file could have said, and the rest."""
    only_in_python = {name for name, setting in declared(settings).items() if setting.data is None}
    objects = {name: value for name, value in given.items() if name in only_in_python or is_object(value)}
    return {name: value for name, value in given.items() if name not in objects}, objects


def read_plan(path: str | os.PathLike[str]) -> TeamPlan:
    if Path(path).suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: a team file ends in .yaml, .yml or .toml. For Python, give FILE.py:NAME.")
    data, lines = _parse(path, read_text(path, MAX_BYTES))
    if not isinstance(data, dict):
        raise InputError(f"{path}: expected settings such as `agents:`.")

    def place(trail: Trail) -> str:
        line = next((lines[trail[:size]] for size in range(len(trail), 0, -1) if trail[:size] in lines), None)
        steps = "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in trail).lstrip(".")
        return ", ".join(filter(None, [str(path), f"line {line}" if line else "", steps]))

    data = _tidied(data, (), place)
    if isinstance(data.get("version"), int) and data["version"] > VERSION:
        raise InputError(f"{path} is a team file of version {data['version']}; upgrade unsway.")
    plan = checked_plan(data, place)
    if fit := plan.model_dump()["fit"]:
        plan = plan.model_copy(update={"fit": str((Path(path).parent / fit).resolve())})
    for agent in (*plan.agents, plan.judge, plan.critic, plan.when_unsure):
        if isinstance(agent, AgentPlan) and agent.steering and agent.steering.profile:
            agent.steering.profile = str((Path(path).parent / agent.steering.profile).resolve())
    try:
        with warnings.catch_warnings(action="ignore"):  # the real build will say them, if they still hold
            plan.recipe_with(ScriptedChatModel(replies="")).build()
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return plan


def checked_plan(data: Mapping[str, Any], place: Callable[[Trail], str]) -> TeamPlan:
    if isinstance(data.get("sacd"), bool):
        data = {**data, "sacd": {"enabled": data["sacd"]}}
    try:
        return TeamPlan.model_validate(data)
    except ValidationError as error:
        # A misspelt key also makes one missing; the misspelling is the cause.
        fault = min(error.errors(), key=lambda fault: (fault["type"] != "extra_forbidden", fault["loc"][-1] == "str"))
        trail = tuple(step for step in fault["loc"] if not re.search(r"\[|^(?:bool|str|AgentPlan)$", str(step)))
        raise InputError(f"{place(trail)}: {_explained(fault, trail)}.") from None


def _explained(fault: Mapping[str, Any], trail: Trail) -> str:
    """Never quotes the value, which may be a key."""
    *sections, name = ["", *(step for step in trail if isinstance(step, str))]
    if fault["type"] == "extra_forbidden":
        if re.search(r"key$|^token$|secret", name):
            return "keys come from the environment; name the variable in api_key_env"
        return f"no such setting. {suggestion(name, list(_SECTIONS[sections[-1]].model_fields))}"
    if fault["type"] == "string_pattern_mismatch":
        return _FORMATS[name]
    if fault["type"] == "model_type":
        return f"expected settings: {', '.join(_SECTIONS[name].model_fields)}"
    others = {
        "topology": " (in a file, also a mapping from each name to the names it hears)",
        "prune": ", true or false",
    }
    return cast(str, explained(fault) + others.get(name, "") * (fault["type"] == "literal_error"))


def _tidied(value: Any, trail: Trail, place: Callable[[Trail], str]) -> Any:
    """Settings and choices in any letter case, with - or _. An empty setting is one left out."""
    if isinstance(value, list):
        return [_tidied(item, (*trail, at), place) for at, item in enumerate(value)]
    if not isinstance(value, dict):
        return value.strip().lower() if isinstance(value, str) and trail[-1] in _CHOICES else value
    if trail and trail[-1] in _NAME_MAPS:
        return {name: [] if listed is None else listed for name, listed in value.items()}
    tidy = {}
    for name, item in value.items():
        if (key := _key(name)) in tidy:
            raise InputError(f"{place((*trail, key))}: this setting is given twice.")
        tidy[key] = _tidied(item, (*trail, key), place)
    return {name: item for name, item in tidy.items() if item is not None}


def _key(name: object) -> str:
    return re.sub(r"[\s-]+", "_", str(name).strip().lower())


def _parse(path: str | os.PathLike[str], text: str) -> tuple[Any, dict[Trail, int]]:
    """The data and, for YAML, the line of each setting."""
    lines: dict[Trail, int] = {}

    def walk(node: yaml.Node | None, trail: Trail) -> None:
        if len(lines) > MAX_BYTES // 20 or len(trail) > 24:  # aliases can repeat without end
            raise InputError(f"{path} is nested too deeply or repeats itself too often.")
        children: Sequence[tuple[Any, Any, Any]] = []
        if isinstance(node, yaml.MappingNode):
            children = [(str(name.value), name, child) for name, child in node.value]
        elif isinstance(node, yaml.SequenceNode):
            children = [(at, child, child) for at, child in enumerate(node.value)]
        seen = set()
        for name, marked, child in children:
            if name in seen:
                raise InputError(f"{path}, line {marked.start_mark.line + 1}: {name} is given twice.")
            seen.add(name)
            step = name if isinstance(name, int) or (trail and trail[-1] in _NAME_MAPS) else _key(name)
            lines[*trail, step] = marked.start_mark.line + 1
            walk(child, (*trail, step))

    try:
        if Path(path).suffix.lower() == ".toml":
            return tomllib.loads(text), {}
        walk(yaml.compose(text, yaml.SafeLoader), ())
        return yaml.safe_load(text), lines
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{path} is not valid YAML.") from None
