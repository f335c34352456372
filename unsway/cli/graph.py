"""`unsway graph`."""

from pathlib import Path
from typing import Any

import click

from unsway.cli import options as shared
from unsway.errors import InputError

_IMAGES = (".png", ".svg", ".pdf")


@click.command()
@click.argument("which", type=click.Choice(["team", "debate", "sacd", "topology"]), default="team")
@shared.team
@click.option(
    "--out", metavar="FILE", help="A .png, .svg or .pdf image, or .mmd for Mermaid.  [default: print Mermaid]"
)
def graph(which: str, out: str | None, **team: Any) -> None:
    """Draw a graph, or who hears whom. Needs no network, and sets up no model."""
    from unsway import ScriptedChatModel, create_sacd
    from unsway.graphs.base import edges_of
    from unsway.graphs.debate.topologies import neighbours
    from unsway.graphs.team.code import CodePlan
    from unsway.storage.files import require_writable, write_whole
    from unsway.traces import drawing

    suffix = Path(out or "").suffix.lower()
    if out is not None:
        if suffix not in (*_IMAGES, ".mmd"):
            raise InputError(f"--out must end in {', '.join(_IMAGES)} or .mmd.")
        require_writable(out)
    if which == "debate":
        team["debias"] = False
    plan = shared.team_plan(**team)
    recipe = plan.recipe if isinstance(plan, CodePlan) else plan.recipe_with(ScriptedChatModel(replies=""))
    built = create_sacd(approve=recipe.asks_approval) if which == "sacd" else recipe.build()
    hears = neighbours(recipe.settings.get("topology", "full"), [agent.name for agent in recipe.agents])
    if out and suffix in _IMAGES:
        if which == "topology":
            drawing.draw_topology(hears, out)
        else:
            drawing.draw_graph([(source, target) for source, target in edges_of(built.builder)], out)
        return
    mermaid = drawing.topology_mermaid(hears) if which == "topology" else built.get_graph().draw_mermaid()
    write_whole(out, mermaid + "\n") if out else click.echo(mermaid)
