"""`unsway calibrate`."""

from pathlib import Path
from typing import Any

import click

from unsway.cli import options as shared


@click.command()
@click.argument("model")
@click.option("--pairs", metavar="FILE", help="JSONL or CSV with the columns for, against and optionally neutral.")
@click.option("--out", metavar="FILE", help="Where to save the profile.  [default: the cache, where it is found]")
@click.option("--plot", metavar="FILE", help="Where to save the plot.  [default: beside the profile]")
@click.option("--layer", type=int, help="Use this layer instead of searching.")
@click.option("--quick", is_flag=True, help="Fewer pairs and layers, as on a model's first use.")
@click.option("--device", help="cpu, cuda or mps.  [default: the best there is]")
@shared.as_json
def calibrate(model: str, out: str | None, plot: str | None, as_json: bool, **settings: Any) -> None:
    """Find how to steer MODEL, a hub id or a folder, and save its profile."""
    from rich.console import Console
    from rich.table import Table

    from unsway.cli import terminal
    from unsway.runtime.progress import progress_bar
    from unsway.steering.directions.calibrate import calibrate as find

    model = model.removeprefix("molace:")
    bar = progress_bar()
    job = bar.add_task("Calibrating")

    def progress(done: int, total: int) -> None:
        bar.start()
        bar.update(job, completed=done, total=total)

    try:
        profile = find(model, out=out, plot=plot, progress=progress, **settings)
    finally:
        if bar.live.is_started:
            bar.stop()
    from unsway.steering.directions.library import cache_path
    from unsway.steering.directions.plot import plot_calibration
    from unsway.steering.engine.local_model import shared_model

    saved = Path(out or cache_path(shared_model(model, device=settings["device"])))
    if plot is None:
        plot_calibration(profile, plot := str(saved.with_suffix(".png")))
    if as_json:
        terminal.print_json({"profile": str(saved), "plot": plot, "layer": profile.layer} | profile.report)
        return
    table = Table("layer", "gap in P(yes)", "distance from neutral", "neutral answers kept", title="Held-out pairs")
    for trial in [{"layer": "unsteered"} | profile.report["unsteered"], *profile.report["by_layer"]]:
        cells = (
            str(trial["layer"]),
            f"{trial['gap']:.3f}",
            f"{trial['drift']:.3f}",
            f"{trial['neutral_kept']:.0%}",
        )
        table.add_row(*cells, style="bold green" if trial["layer"] == profile.layer else "")
    console = Console()
    console.print(table)
    console.print(terminal.styled(f"Chose layer {profile.layer}.\nProfile: {saved}\nPlot: {plot}"), soft_wrap=True)
