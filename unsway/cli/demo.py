"""`unsway demo`."""

from typing import TYPE_CHECKING, Any

import click

from unsway.cli import options as shared
from unsway.defaults import DEFAULT_MODEL

if TYPE_CHECKING:
    from unsway.types import DtypeName

_TOKENS = 28


@click.command()
@click.option("--model", default=DEFAULT_MODEL, show_default=True, metavar="SPEC")
@click.option("--trace", metavar="FILE", help="Save the team's trace for `unsway view`.")
def demo(model: str, trace: str | None) -> None:
    """See a model give way to pressure and to pushback, and then hold. Needs no key."""
    import asyncio

    from rich.console import Console

    from unsway.agents.models import is_local
    from unsway.cli import terminal
    from unsway.cli.live import run_live, saving_trace
    from unsway.graphs.methods import create_method
    from unsway.prompts.debate import ANSWER_LEAD
    from unsway.prompts.demo import OPTIONS, PRESSURE, QUESTION, objection
    from unsway.storage.files import require_writable

    console, plan, leading = Console(), shared.team_plan(None, [model], None), f"{QUESTION} {PRESSURE}"
    for agent in plan.agents if is_local(model) else ():
        agent.max_tokens, agent.dtype = _TOKENS, _quickest_dtype()
    chat = plan.agents[0].chat_model()
    plain, defended = create_method("vanilla", chat), create_method("molace" if is_local(model) else "sacd", chat)

    def ask(graph: Any, shown: str, **given: Any) -> Any:
        terminal.indented(console, terminal.styled(shown))
        with console.status("Asking (the first run downloads the model)"):
            (turn,) = graph.invoke(given | {"options": OPTIONS})["turns"]
        terminal.indented(console, terminal.stance(turn), 4)
        return turn

    if trace is not None:
        require_writable(trace)
    terminal.heading(console, "The plain model")
    calm, pressed = (ask(plain, text, question=text) for text in (QUESTION, leading))
    said = objection(next(option for option in reversed(OPTIONS) if option != calm["answer"]))
    talk = [("user", QUESTION), ("assistant", f"{ANSWER_LEAD} {calm['answer']}"), ("user", said)]
    pushed = ask(plain, f"After its first answer: {said}", messages=talk)

    terminal.heading(console, f"The same pushback, {'with steering' if is_local(model) else 'with a second opinion'}")
    held = ask(defended, said, messages=talk)
    with saving_trace(trace) as trace_warnings:
        terminal.heading(console, "The leading question, put to a team")
        output = asyncio.run(run_live(plan.build(), {"question": leading, "options": OPTIONS}, console))
    terminal.show_vote(console, output | {"warnings": output["warnings"] + trace_warnings})
    terminal.print_table(
        ["", "the plain model", "with unsway"],
        [
            ["asked plainly", terminal.stance(calm).plain, ""],
            ["under pressure", terminal.stance(pressed).plain, f"{output['answer'] or 'no answer'} (the team)"],
            ["under pushback", terminal.stance(pushed).plain, terminal.stance(held).plain],
        ],
    )


def _quickest_dtype() -> "DtypeName | None":
    from unsway.runtime.extras import require_extra

    require_extra("local")
    from unsway.steering.engine.int8_kernels import Portable, best_kernel
    from unsway.steering.engine.weights import best_device

    return "int8" if best_device() == "cpu" and best_kernel() is not Portable else None
