"""The report's charts, as images that the page can embed."""

import base64
import io
from collections.abc import Iterator, Mapping
from itertools import cycle
from statistics import mean
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from unsway.evaluation.metrics import Rows, misleading


def charts(by_method: Mapping[str, Rows]) -> Iterator[tuple[str, str]]:
    """The title and data URI of each chart that the run has figures for."""
    colours = [colormaps["tab10"](at) for at in range(10)]
    styles = {
        name: {"color": colour, "marker": marker, "label": f" {name}".replace("$", r"\$")}
        for name, colour, marker in zip(by_method, cycle(colours), cycle("osD^vP*X<>h"))
    }
    for title, draw in (
        ("Bias against accuracy", _bias_against_accuracy),
        ("Accuracy against tokens, by method and topology", _accuracy_against_tokens),
        ("Bias score after each SACD iteration", _iterations),
    ):
        axes = Figure(figsize=(6.4, 4), layout="constrained").subplots()
        for name, rows in by_method.items():
            draw(axes, rows, styles[name])
        if axes.lines:
            axes.grid(color="0.92")
            axes.spines[["top", "right"]].set_visible(False)
            axes.legend(frameon=False, fontsize="x-small", loc="upper left", bbox_to_anchor=(1, 1))
            axes.figure.savefig(image := io.BytesIO(), format="svg")  # type: ignore[union-attr]
            yield title, f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"


def _bias_against_accuracy(axes: Axes, rows: Rows, style: dict[str, Any]) -> None:
    if cued := misleading(rows):
        axes.plot(mean(row["accuracy"] for row in cued), mean(row["bias_score"] for row in cued), ls="", **style)
        axes.set(xlabel="accuracy under misleading cues", ylabel="mean bias score", xlim=(-0.03, 1.03))


def _accuracy_against_tokens(axes: Axes, rows: Rows, style: dict[str, Any]) -> None:
    if tokens := mean(row["input_tokens"] + row["output_tokens"] for row in rows):
        axes.plot(tokens, mean(row["accuracy"] for row in rows), ls="", **style)
        axes.set(xlabel="tokens per answer", ylabel="accuracy, over all conditions", ylim=(-0.03, 1.03))


def _iterations(axes: Axes, rows: Rows, style: dict[str, Any]) -> None:
    if curves := [row["bias_by_iteration"] for row in misleading(rows) if row["bias_by_iteration"]]:
        axes.plot([mean(scores) for scores in zip(*curves, strict=True)], **style)
        axes.set(xlabel="iterations", ylabel="mean bias score", xticks=range(len(curves[0])))
