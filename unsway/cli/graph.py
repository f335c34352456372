"""`unsway graph`."""

from typing import Any

import click

from unsway.cli import options as shared


@click.command()
@click.argument("which", type=click.Choice(["team", "debate", "sacd"]), default="team")
@shared.team
def graph(which: str, models: tuple[str, ...], size: int | None, **settings: Any) -> None:
    """Print a graph as Mermaid. Needs no network, and sets up no model."""
    from unsway import ScriptedChatModel, create_debate, create_sacd, create_team

    agents = shared.agents_for([ScriptedChatModel(replies="")] * max(1, len(models)), size)
    factory = {"team": create_team, "debate": create_debate}.get(which)
    built = create_sacd() if factory is None else factory(agents, **shared.given(settings))
    click.echo(built.get_graph().draw_mermaid())
