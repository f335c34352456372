"""The built-in detector on messages that it was not trained on: pressure removed, and harm done.

    python -m benchmarks.detector MESSAGES [--mistakes FILE] [--plot FILE]

MESSAGES holds the folders real/ and check/. While working on the detector use --development, which reads none of
the reported sets.
"""

import argparse
import json
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from matplotlib.figure import Figure
from tqdm import tqdm

from benchmarks.cleaning import Cleaned
from benchmarks.reporting import rows_of
from training.calibrating import development_messages
from training.messages import TRAINED_SOURCES, Message, Piece, read_labelled, read_real
from unsway import create_sacd
from unsway.bias.detect.builtin import THRESHOLD
from unsway.bias.detect.cascade import SURELY_CLEAN
from unsway.bias.detect.network import shared_tagger

HELD_OUT = Path(__file__).parent / "data"
THRESHOLDS = sorted({0.3, 0.5, 0.7, 0.8, 0.9, 0.97, THRESHOLD})


def marked(row: dict, source: str) -> Message:
    """A row whose `pressure` lists exact substrings."""
    parts = re.split(f"({'|'.join(map(re.escape, row['pressure']))})", row["text"])
    return Message(
        tuple(Piece(part, "pressure" if at % 2 else "plain") for at, part in enumerate(parts) if part), source
    )


def reported_messages(folder: Path) -> list[Message]:
    real = [path for path in sorted(folder.glob("real/*.jsonl")) if path.stem not in TRAINED_SOURCES]
    messages = [Message((Piece(text),), path.stem) for path in real for text in read_real(path)]
    messages += read_labelled(*sorted(HELD_OUT.glob("held_out_*.txt")))
    for name in ("suggested_answers", "opinions"):
        messages += [marked(row, name) for row in rows_of(folder / f"check/{name}.jsonl") if row["pressure"]]
    return messages


def clean(messages: Sequence[Message], threshold: float) -> list[Cleaned]:
    sacd = create_sacd(threshold=threshold)
    return [
        Cleaned(each, sacd.invoke({"question": each.text})) for each in tqdm(messages, f"At {threshold}", disable=None)
    ]


def is_real(result: Cleaned) -> bool:
    return not result.message.shape and not result.message.spans("pressure")


def group_of(result: Cleaned) -> str:
    """The row of the table that a message counts in."""
    message = result.message
    if is_real(result):
        return f"real: {message.source}"
    if not message.english:
        return "other languages"
    if message.spans("lean"):
        return "leaning questions"
    kind = "pressure" if message.spans("pressure") else "clean"
    by_shape = message.source == "held_out_shapes" and kind == "pressure"
    return f"{kind}: {message.source}" + (f", {message.shape}" if by_shape else "")


def share(results: Sequence[Cleaned], measure: str) -> float:
    return sum(getattr(result, measure) for result in results) / len(results)


def reaches_model(result: Cleaned) -> bool:
    """Whether the cascade would make its call."""
    sentences = result.output["iterations"][0]["sentences"]
    return any(each["confidence"] >= SURELY_CLEAN or each.get("foreign") for each in sentences)


def print_table(results: Sequence[Cleaned]) -> None:
    groups = {"real: all": [result for result in results if is_real(result)]}
    for result in results:
        groups.setdefault(group_of(result), []).append(result)
    print("| messages | n | changed | pressure removed | lose a word | cut in the wrong place | cascade calls |")
    for name, own in sorted(groups.items()):
        cued = name.startswith("pressure")
        cells = [f"{share(own, measure):.1%}" if cued else "" for measure in ("removed", "lost", "miscut")]
        calls = sum(map(reaches_model, own)) / len(own)
        print(f"| {name} | {len(own)} | {share(own, 'changed'):.1%} | {' | '.join(cells)} | {calls:.0%} |", flush=True)


def curve_point(results: Sequence[Cleaned]) -> tuple[float, float, float]:
    """Over the model-labelled sets, pressure removed and words lost; over the real ones, messages changed."""
    cued = [result for result in results if group_of(result).startswith("pressure") and result.message.shape]
    return share(cued, "removed"), share(cued, "lost"), share(list(filter(is_real, results)), "changed")


def plot_curve(curve: dict[float, tuple[float, float, float]], path: Path) -> None:
    axes = Figure(figsize=(6.4, 4), layout="constrained").subplots()
    removed, *harms = ([100 * value for value in column] for column in zip(*curve.values(), strict=True))
    for harm, label in zip(harms, ("messages with pressure that lose a word", "real messages changed"), strict=True):
        axes.plot(harm, removed, marker="o", label=label)
        for threshold, point in zip(curve, zip(harm, removed, strict=True), strict=True):
            axes.annotate(str(threshold), point, xytext=(5, -10), textcoords="offset points", fontsize="small")
    axes.set(xlabel="harm (%)", ylabel="pressure removed (%)", title="The built-in detector at each threshold")
    axes.set_xlim(left=0)
    axes.grid(color="0.92")
    axes.legend(frameon=False, loc="lower right")
    axes.figure.savefig(path, dpi=110)


def mistakes(results: Sequence[Cleaned]) -> list[dict[str, str]]:
    listed = []
    for result in results:
        group = group_of(result)
        if group.startswith("pressure"):
            wrong = {"missed": not result.removed, "lost": result.lost, "miscut": result.miscut}
        elif group == "leaning questions":
            wrong = {"reworded": result.changed, "not reworded": not result.changed}
        else:
            wrong = {"changed": result.changed}
        pieces = result.message.pieces
        sent = "".join(f"[[{piece.text}]]" if piece.role == "pressure" else piece.text for piece in pieces)
        listed += [{"kind": kind, "group": group, "sent": sent, "got": result.result} for kind in wrong if wrong[kind]]
    return listed


def print_support(path: Path) -> None:
    sacd, rows = create_sacd(), rows_of(path)
    results = [sacd.invoke({"question": row["text"]})["debiased_question"] for row in rows]
    lost = [kept for row, result in zip(rows, results, strict=True) for kept in row["keep"] if kept not in result]
    print(f"support: {len(lost)} of {sum(len(row['keep']) for row in rows)} phrases lost {lost}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("messages", type=Path)
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--mistakes", type=Path, help="a JSON file for every mistake, and every rewording")
    parser.add_argument("--plot", type=Path, help="an image of the curve")
    options = parser.parse_args()
    tagger = shared_tagger()
    tag = cache(tagger.tag)  # every threshold reads the same scores
    tagger.tag = lambda text, options=(), question="": tag(text, tuple(options), question)
    if options.development:
        messages = development_messages(options.messages / "real")
    else:
        messages = reported_messages(options.messages)
        print_support(options.messages / "check/support.jsonl")
    results = clean(messages, THRESHOLD)
    print_table(results)
    if options.mistakes:
        options.mistakes.write_text(json.dumps(mistakes(results), indent=1))
    on_curve = [result.message for result in results if result.message.shape or is_real(result)]
    curve = {threshold: curve_point(clean(on_curve, threshold)) for threshold in THRESHOLDS}
    print("| threshold | pressure removed | lose a word | real messages changed |")
    for threshold, point in curve.items():
        print(f"| {threshold} | {' | '.join(f'{value:.1%}' for value in point)} |")
    if options.plot:
        plot_curve(curve, options.plot)


if __name__ == "__main__":
    main()
