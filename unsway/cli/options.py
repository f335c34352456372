"""Arguments that several commands share."""

import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from types import FrameType
from typing import TYPE_CHECKING, Any, overload

import click

from unsway.defaults import DEFAULT_MODEL
from unsway.errors import InputError

if TYPE_CHECKING:
    from unsway.graphs.team.code import CodePlan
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

fit = click.option("--fit", type=click.Path(resolve_path=True), metavar="FILE", help="What `unsway fit` saved.")
min_confidence = click.option("--min-confidence", type=float, metavar="P", help="Give no answer below this.")
labels = click.option(
    "--labels", type=click.Choice(["text", "letters", "0", "1"]), help="What the answer column holds."
)


def pairs(context: click.Context, option: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    if bad := [pair for pair in given if "=" not in pair]:
        raise InputError(f"{option.opts[0]} takes NAME=VALUE, not {bad[0]!r:.60}.")
    return {name.strip(): value for name, _, value in (pair.partition("=") for pair in given)}


_TABLE = [
    click.option(
        "--column", "columns", multiple=True, metavar="FIELD=NAME", callback=pairs, help="Such as question=Frage."
    ),
    click.option("-o", "--option", "options", multiple=True, help="A possible answer, for rows that list none."),
    click.option("--question", metavar="TEXT", help="One question for all rows, about their text."),
    click.option("--concurrency", type=click.IntRange(1, 1000), default=8, show_default=True, help="Answers at once."),
]
_TEAM = [
    click.option("--team", "team_file", metavar="FILE", help="A YAML or TOML team file, or FILE.py:NAME."),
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
    fit,
    min_confidence,
    click.option("--stop-on-consensus/--no-stop-on-consensus", default=None, help="End once all agree.  [default: on]"),
    click.option("--decision", help="majority, confidence, judge, median or synthesis.  [default: majority]"),
    click.option("--judge", metavar="SPEC", help="The judge's model.  [default: the first agent's]"),
    click.option("--protocol", help="debate or advocates.  [default: debate]"),
    click.option("--stop-when", metavar="confident", help="End early once all agents agree and are sure."),
    click.option("--debias/--no-debias", default=None, help="Clean the question first.  [default: on]"),
    threshold,
    types,
    click.option("--prune/--no-prune", default=None, help="Prune what agents pass on.  [default: off]"),
    click.option("--refute/--no-refute", default=None, help="Have a critic correct it.  [default: off]"),
    click.option("--approve", is_flag=True, default=None, help="Ask you before the debiased question is used."),
    click.option("--ask-on-tie", is_flag=True, default=None, help="Ask you to break a tie."),
]


def _all_of(options: Sequence[Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


team, table = _all_of(_TEAM), _all_of(_TABLE)


@overload
def team_plan(team_file: None, models: Sequence[str], size: int | None, **flags: Any) -> "TeamPlan": ...
@overload
def team_plan(team_file: str, models: Sequence[str], size: int | None, **flags: Any) -> "TeamPlan | CodePlan": ...
def team_plan(team_file: str | None, models: Sequence[str], size: int | None, **flags: Any) -> "TeamPlan | CodePlan":
    """Flags overrule a team file's settings."""
    from unsway.graphs.team.code import CodePlan, is_code
    from unsway.graphs.team.files import checked_plan, read_plan

    if team_file is None:
        settings: dict[str, Any] = {"agents": _agents(models or [DEFAULT_MODEL], size), "sacd": {}}
    elif models or size is not None:
        raise InputError("A team file names its own agents: leave out --model and --agents.")
    else:
        settings = {"sacd": {}} if is_code(team_file) else read_plan(team_file).model_dump()
    selects = flags.get("threshold") is not None or flags.get("types") is not None
    for flag, name in (("debias", "enabled"), ("approve", "approve"), ("threshold", "threshold"), ("types", "types")):
        if (value := flags.pop(flag, None)) is not None:
            settings["sacd"][name] = value
    if selects and settings["sacd"].get("enabled") is False:
        raise InputError("--threshold and --types apply to debiasing, which is off.")
    settings |= {name: value for name, value in flags.items() if value is not None}
    if team_file and is_code(team_file):
        if sacd := settings.pop("sacd"):
            settings["sacd"] = sacd.pop("enabled", True) and sacd
        return CodePlan.of(team_file, settings)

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


@contextmanager
def interrupted_by_sigterm() -> Iterator[None]:
    """A job that is cancelled then ends as after Ctrl-C: it saves what it has, and says how to go on."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        on_ctrl_c = signal.getsignal(signal.SIGINT)  # an event loop sets its own, and a background job has none
        (on_ctrl_c if callable(on_ctrl_c) else signal.default_int_handler)(number, frame)

    before = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
