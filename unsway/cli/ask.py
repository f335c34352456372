"""`unsway ask` and `unsway resume`."""

from typing import Any

import click

from unsway.cli import options as shared
from unsway.errors import first_line

_checkpoints = click.option(
    "--checkpoints", metavar="FILE|URL", help="A SQLite file or a postgresql:// URL.  [default: in your cache]"
)
_trace = click.option("--trace", metavar="FILE", help="Save a trace for `unsway view`.")


@click.command()
@click.argument("question")
@shared.answer_options
@click.option("--candidate", "candidates", multiple=True, metavar="TEXT", help="A text to judge. Repeat it.")
@shared.context
@shared.team
@click.option("--max-calls", type=int, help="Make no more model calls than this.")
@click.option("--max-total-tokens", type=int, help="Likewise for tokens.")
@click.option("--timeout", type=float, help="Seconds for one attempt at a call.  [default: 900 if remote]")
@click.option("--compare", is_flag=True, help="Also ask the undefended model, with and without the pressure.")
@click.option("--thread", metavar="ID", help="Name the run and keep it. The same command then resumes it.")
@_checkpoints
@_trace
@shared.as_json
def ask(
    question: str,
    options: tuple[str, ...],
    candidates: tuple[str, ...],
    context: str,
    compare: bool,
    thread: str | None,
    checkpoints: str | None,
    trace: str | None,
    as_json: bool,
    **team: Any,
) -> None:
    """Put QUESTION (or - for standard input) to a debiased team."""
    from unsway.questions import read_task

    given = {"options": options, "candidates": candidates, "context": context}
    task = read_task({"question": shared.text_or_stdin(question), **given})
    plan = shared.team_plan(**team)

    from unsway.cli import terminal
    from unsway.cli.durable import run_durably
    from unsway.graphs import comparison
    from unsway.runtime.redaction import redact

    console = terminal.narration_console(as_json)
    output = run_durably(thread, checkpoints, trace, console, (plan, task))
    if compare:
        debiased = output.get("debiased_question", task["question"])
        try:
            with console.status("Asking the undefended model"):
                output["comparison"] = comparison.compare(plan.recipe.agents[0].model, task, debiased)
        except (Exception, KeyboardInterrupt) as error:  # the team's answer is finished, and must not be lost
            output["comparison"] = None
            output["warnings"].append(f"The comparison failed: {redact(first_line(error))}")
        else:
            terminal.show_comparison(console, output["comparison"])
    terminal.print_json(output) if as_json else terminal.show_vote(console, output)


@click.command()
@click.argument("thread")
@_checkpoints
@_trace
@shared.as_json
def resume(thread: str, checkpoints: str | None, trace: str | None, as_json: bool) -> None:
    """Go on with a run that was interrupted or failed. No finished call is repeated."""
    from unsway.cli import terminal
    from unsway.cli.durable import run_durably

    console = terminal.narration_console(as_json)
    output = run_durably(thread, checkpoints, trace, console)
    terminal.print_json(output) if as_json else terminal.show_vote(console, output)
