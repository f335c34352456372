"""Arguments that several commands share."""

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from unsway.errors import InputError

if TYPE_CHECKING:
    from unsway.agents.agent import Agent

DEFAULT_MODEL = "molace:HuggingFaceTB/SmolLM2-1.7B-Instruct"
DEFAULT_AGENTS = 3

as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON, and nothing else.")
answer_options = click.option("-o", "--option", "options", multiple=True, help="A possible answer. Repeat it.")
context = click.option("--context", default="", help="The document being judged. It is not debiased.")

_TEAM = [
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
    click.option("--decision", help="majority, confidence or judge.  [default: majority]"),
    click.option("--prune/--no-prune", default=None, help="Prune what agents pass on.  [default: on]"),
    click.option("--refute/--no-refute", default=None, help="Have a critic correct it.  [default: on]"),
]


def team(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_TEAM):
        command = option(command)
    return command


def given(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def agents_for(models: Sequence[Any], size: int | None) -> list["Agent"]:
    from unsway.agents.agent import MOST_AGENTS, Agent
    from unsway.errors import require_count

    models = models or [DEFAULT_MODEL]
    if size is None:
        size = len(models) if len(models) > 1 else DEFAULT_AGENTS
    require_count("--agents", size, MOST_AGENTS)
    if size < len(models):
        raise InputError(f"--agents {size} leaves no place for all {len(models)} models.")
    return [Agent(f"agent-{number + 1}", models[number % len(models)]) for number in range(size)]


def text_or_stdin(text: str) -> str:
    from unsway.questions import MOST_CHARACTERS

    if text != "-":
        return text
    data = sys.stdin.buffer.read(4 * MOST_CHARACTERS + 4)
    if len(data) > 4 * MOST_CHARACTERS:
        raise InputError(f"Standard input is longer than the limit of {MOST_CHARACTERS:,} characters.")
    try:
        return data.decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError as error:
        raise InputError("Standard input is not UTF-8 text.") from error
