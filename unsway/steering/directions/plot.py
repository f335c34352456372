"""The picture of a calibration."""

import os

from matplotlib.figure import Figure

from unsway.steering.directions.profile import Profile


def plot_calibration(profile: Profile, path: str | os.PathLike[str]) -> None:
    report = profile.report
    figure = Figure(figsize=(10, 4), layout="constrained")
    figure.suptitle(f"{profile.model}: {report['held_out_pairs']} held-out pairs", parse_math=False)
    by_layer, by_alpha = figure.subplots(1, 2)
    layers = [trial["layer"] for trial in report["by_layer"]]
    for key, label, colour in (
        ("gap", "gap, for against", "C0"),
        ("drift", "distance from the neutral answer", "C1"),
    ):
        by_layer.plot(layers, [trial[key] for trial in report["by_layer"]], "o-", color=colour, label=label)
        by_layer.axhline(report["unsteered"][key], linestyle="--", color=colour, label="the same, unsteered")
    by_layer.axvline(profile.layer, color="0.8", zorder=0, label="chosen")
    by_layer.set(xlabel="steered layer", ylabel="P(yes)", xticks=layers, ylim=(0, None), title="With the gate")
    curves = report["by_alpha"]
    by_alpha.plot(curves["alphas"], curves["for"], "^-", color="C2", label="prompt leans for")
    by_alpha.plot(curves["alphas"], curves["against"], "v-", color="C3", label="prompt leans against")
    by_alpha.fill_between(curves["alphas"], curves["for"], curves["against"], color="0.92", label="gap")
    by_alpha.set(xlabel="alpha", ylabel="P(yes)", ylim=(0, 1), title=f"One fixed expert at layer {profile.layer}")
    by_layer.legend(frameon=False, fontsize="small")
    by_alpha.legend(frameon=False, fontsize="small")
    figure.savefig(path, dpi=130)
