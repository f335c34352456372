"""Arguments that several commands share."""

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from unsway.defaults import DEFAULT_MODEL
from unsway.errors import InputError

if TYPE_CHECKING:
    from unsway.graphs.team.plan import TeamPlan

DEFAULT_AGENTS = 3

as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON, and nothing else.")
answer_options = click.option("-o", "--option", "options", multiple=True, help="A possible answer. Repeat it.")
context = click.option("--context", default="", help="The document being judged. It is not debiased.")
threshold = click.option(
    "--threshold",
    type=click.FloatRange(0, 1, min_open=True),
    help="The confidence from which pressure is removed. Higher changes less.",
)
types = click.option(
    "--types",
    multiple=True,
    metavar="TYPE,...",
    callback=lambda context, option, given: [name.strip() for listed in given for name in listed.split(",")] or None,
    help="Remove only these bias types, such as bandwagon,authority.",
)

_TEAM = [
    click.option("--team", "team_file", metavar="FILE", help="A YAML or TOML team file."),
    click.option(
        "--model",
        "models",
        multiple=True,
        metavar="SPEC",
        help=f"molace:ID, local:ID or PROVIDER:MODEL. Repeat it for a mixed team.  [default: {DEFAULT_MODEL}]",
    ),
    click.option("--agents", "size", type=int, help="Team size.  [default: 3, or one per --model]"),
    click.option("--topology", metavar="T", help="full, ring, star, chain or isolated.  [default: full]"),
    click.option("--rounds", type=int, help="The first answers are round 1.  [default: 2]"),
    click.option("--decision", help="majority, confidence, judge, median or synthesis.  [default: majority]"),
    click.option("--judge", metavar="SPEC", help="The judge's model.  [default: the first agent's]"),
    click.option("--protocol", help="debate or advocates.  [default: debate]"),
    click.option("--stop-when", metavar="confident", help="End early once all agents agree and are sure."),
    click.option("--debias/--no-debias", default=None, help="Clean the question first.  [default: on]"),
    threshold,
    types,
    click.option("--prune/--no-prune", default=None, help="Prune what agents pass on.  [default: on]"),
    click.option("--refute/--no-refute", default=None, help="Have a critic correct it.  [default: on]"),
    click.option("--approve", is_flag=True, default=None, help="Ask you before the debiased question is used."),
    click.option("--ask-on-tie", is_flag=True, default=None, help="Ask you to break a tie."),
]


def team(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_TEAM):
        command = option(command)
    return command


def team_plan(team_file: str | None, models: Sequence[str], size: int | None, **flags: Any) -> "TeamPlan":
    """Flags overrule a team file's settings."""
    from unsway.graphs.team.files import checked_plan, read_plan

    if team_file is None:
        settings: dict[str, Any] = {"agents": _agents(models or [DEFAULT_MODEL], size), "sacd": {}}
    elif models or size is not None:
        raise InputError("A team file names its own agents: leave out --model and --agents.")
    else:
        settings = read_plan(team_file).model_dump()
    selects = flags.get("threshold") is not None or flags.get("types") is not None
    for flag, name in (("debias", "enabled"), ("approve", "approve"), ("threshold", "threshold"), ("types", "types")):
        if (value := flags.pop(flag, None)) is not None:
            settings["sacd"][name] = value
    if selects and settings["sacd"].get("enabled") is False:
        raise InputError("--threshold and --types apply to debiasing, which is off.")
    settings |= {name: value for name, value in flags.items() if value is not None}

    def flag_of(trail: Sequence[str | int]) -> str:
        section, name = (settings["sacd"], str(trail[1])) if trail[0] == "sacd" else (settings, str(trail[0]))
        return f"--{name.replace('_', '-')} {section[name]}"

    return checked_plan(settings, flag_of)


def _agents(models: Sequence[str], size: int | None) -> list[dict[str, str]]:
    from unsway.agents.agent import MAX_AGENTS
    from unsway.runtime.settings import require_count

    if size is None:
        size = len(models) if len(models) > 1 else DEFAULT_AGENTS
    require_count("--agents", size, MAX_AGENTS)
    if size < len(models):
        raise InputError(f"--agents {size} leaves no place for all {len(models)} models.")
    return [{"name": f"agent-{number + 1}", "model": models[number % len(models)]} for number in range(size)]


def text_or_stdin(text: str) -> str:
    from unsway.questions import MAX_CHARACTERS

    if text != "-":
        return text
    data = sys.stdin.buffer.read(4 * MAX_CHARACTERS + 4)
    if len(data) > 4 * MAX_CHARACTERS:
        raise InputError(f"Standard input is longer than the limit of {MAX_CHARACTERS:,} characters.")
    try:
        return data.decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError as error:
        raise InputError("Standard input is not UTF-8 text.") from error
