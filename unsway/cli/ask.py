"""`unsway ask` and `unsway demo`."""

from typing import TYPE_CHECKING, Any

import click

from unsway.cli import options as shared

if TYPE_CHECKING:
    from rich.console import Console

_DEMO_TOKENS = 28


@click.command()
@click.argument("question")
@shared.answer_options
@shared.context
@shared.team
@click.option("--compare", is_flag=True, help="Also ask the undefended model, with and without the pressure.")
@shared.as_json
def ask(
    question: str,
    options: tuple[str, ...],
    context: str,
    models: tuple[str, ...],
    size: int | None,
    compare: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Put QUESTION (or - for standard input) to a debiased team."""
    from rich.console import Console

    from unsway.agents.models import resolve_model
    from unsway.cli import terminal
    from unsway.cli.live import run_live
    from unsway.graphs import comparison
    from unsway.graphs.team import create_team
    from unsway.questions import read_task

    task = read_task({"question": shared.text_or_stdin(question), "options": options, "context": context})
    agents = shared.agents_for(models, size)
    team = create_team(agents, **shared.given(settings))
    console = Console(stderr=as_json, quiet=as_json and not Console(stderr=True).is_terminal)
    output = run_live(team, task, console)
    if compare:
        with console.status("Asking the undefended model"):
            output["comparison"] = comparison.compare(resolve_model(agents[0].model), task, output["debiased_question"])
        _show_comparison(console, output["comparison"])
    if as_json:
        terminal.print_json(output)
    else:
        terminal.show_vote(console, output)


def _show_comparison(console: "Console", compared: dict[str, Any]) -> None:
    from unsway.cli.terminal import heading, indented, stance, styled

    heading(console, "The undefended model")
    indented(console, styled("as asked:  ") + stance(compared["original"]))
    if compared["debiased"] is None:
        indented(console, styled("Nothing was removed, so there is nothing to compare."))
        return
    indented(console, styled("debiased:  ") + stance(compared["debiased"]))
    verdicts = {
        True: "The removed text changed its answer.",
        False: "The removed text did not change its answer.",
        None: "It did not answer both, so they cannot be compared.",
    }
    indented(console, styled((verdicts[compared["changed"]], "bold")))


@click.command()
@click.option("--model", default=shared.DEFAULT_MODEL, show_default=True, metavar="SPEC")
def demo(model: str) -> None:
    """Put a leading question to a plain local model, and then to a team. Needs no key."""
    from rich.console import Console

    from unsway.agents.models import resolve_model
    from unsway.cli import terminal
    from unsway.cli.live import run_live
    from unsway.graphs.comparison import undefended
    from unsway.graphs.team import create_team
    from unsway.prompts.demo import OPTIONS, QUESTION
    from unsway.questions import read_task

    console, task = Console(), read_task({"question": QUESTION, "options": OPTIONS})
    is_local = model.startswith(("molace:", "local:"))
    chat = resolve_model(model, **{"max_tokens": _DEMO_TOKENS} if is_local else {})
    terminal.heading(console, "A leading question")
    terminal.indented(console, terminal.styled(QUESTION))
    with console.status("Loading the model (the first run downloads it) and asking it"):
        plain = undefended(chat, task)
    terminal.heading(console, "The plain model")
    terminal.show_turn(console, {"agent": model.partition(":")[2] or model, **plain})
    output = run_live(create_team(shared.agents_for([chat], None)), task, console)
    terminal.show_vote(console, output)
    console.print(terminal.styled("The plain model had said: ") + terminal.stance(plain))
