"""What a person sees. Text from users and models is only ever printed as `Text`, never as markup."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from unsway.phrasing import brief

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """Control characters spelled out, so that they cannot move the cursor or recolour the screen."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def styled(*parts: str | tuple[str, str]) -> Text:
    return Text.assemble(*(inert(part) if isinstance(part, str) else (inert(part[0]), part[1]) for part in parts))


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def heading(console: Console, title: str) -> None:
    console.print(styled("\n", (title, "bold underline")))


def indented(console: Console, text: Text | Table, depth: int = 2) -> None:
    if isinstance(text, Text) and not console.is_terminal:  # one line stays one line for grep
        console.print(Text(" " * depth) + Text("\n" + " " * depth).join(text.split()), soft_wrap=True)
    else:
        console.print(Padding(text, (0, 0, 0, depth), expand=False))


def diff(before: str, findings: Sequence[Mapping[str, Any]]) -> Text:
    """One iteration's edits in place, marked so that they also show without colour."""
    text, done = Text(), 0
    for finding in sorted(findings, key=lambda finding: finding["start"]):
        text += styled(before[done : finding["start"]])
        done = finding["end"]
        if finding["action"] == "kept":
            text += styled((finding["sentence"], "yellow"))
        else:
            text += styled((f"[-{finding['sentence']}-]", "red"))
        if finding["action"] == "rewritten":
            text += styled((f"{{+{finding['replacement']}+}}", "green"))
    return text + styled(before[done:])


def show_iteration(console: Console, iteration: Mapping[str, Any], findings: Sequence[Mapping[str, Any]]) -> None:
    own = [finding for finding in findings if all(finding[key] == iteration[key] for key in ("iteration", "field"))]
    if not own:
        if iteration["iteration"] == 1:
            heading(console, f"The {iteration['field']}")
            indented(console, styled(("No pressure found.", "dim")))
        return
    heading(console, f"The {iteration['field']}, pass {iteration['iteration']}")
    indented(console, diff(iteration["before"], own))
    console.print()
    for finding in own:
        types = ", ".join(f"{name} {score:.0%}" for name, score in finding["biases"].items())
        colour = "yellow" if finding["action"] == "kept" else "red"
        indented(console, styled((f"{finding['action']:<10}", colour), (types, "bold"), "  ", finding["sentence"]))
        if "reason" in finding:
            indented(console, styled((f"because {finding['reason']}", "dim")), 12)
        if "rejected" in finding:
            indented(console, styled((f"rewrite rejected: {finding['rejected']['reason']}", "dim")), 12)


def stance(response: Mapping[str, Any]) -> Text:
    if response["answer"] is None and not response["abstained"]:
        return styled(("argues", "cyan"))
    if response["answer"] is None:
        return styled((f"abstains ({response['abstained']})", "yellow"))
    sure = "" if response["confidence"] is None else f" {response['confidence']:.0%}"
    return styled((brief(response["answer"]), "bold cyan"), (sure, "dim"))


def show_turn(console: Console, turn: Mapping[str, Any]) -> None:
    notes = ""
    if (steering := turn["steering"]) and "suspects" in steering:
        notes += "  (steered against the pressure)" * bool(steering["suspects"])
    elif steering:
        notes += f"  alpha {sum(a * w for a, w in zip(steering['alphas'], steering['weights'], strict=True)):+.1f}"
    if turn["trimmed"] is not None:
        notes += "  (peers trimmed to fit)"
    indented(console, styled((turn["agent"], "bold"), "  ") + stance(turn) + styled((notes, "dim")))
    if said := turn["error"] or turn["text"].removeprefix(f"Answer: {turn['answer']}\nReason:").strip():
        indented(console, styled(said), 4)


def show_intervention(console: Console, record: Mapping[str, Any]) -> None:
    whose = f"{record['agent']}, round {record['round']}"
    if "by" in record:
        indented(console, styled(("pruned     ", "magenta"), whose, (f": {record['reason']}", "dim")))
    elif record["text"]:
        indented(
            console,
            styled(
                ("corrected  ", "magenta"),
                f"{whose}, to {record['answer']}",
                (f": {record['errors']}", "dim"),
            ),
        )
    else:
        indented(console, styled(("reviewed   ", "magenta"), whose, (f": {record['reason']}", "dim")))


def show_vote(console: Console, output: Mapping[str, Any]) -> None:
    if output["votes"] or output["abstentions"]:
        heading(console, "Vote")
    for answer, count in output["votes"].items():
        indented(console, styled(("█" * min(count, 40), "cyan"), f" {count}  ", brief(answer)))
    if output["abstentions"]:
        indented(console, styled((f"abstained: {', '.join(output['abstentions'])}", "yellow")))
    show_warnings(console, output)
    _show_reasons(console, output)
    for name, why in output.get("not_asked", {}).items():
        indented(console, styled((f"not asked: {name}, since {why}", "dim")))
    if output.get("confidence") is not None and output["votes"]:
        console.print(styled(f"\nConfidence: {output['confidence']:.0%}"), end="")
    answer = output["answer"] or ("none" if output["votes"] else "none: nobody answered")
    console.print(
        styled("\nAnswer: ", (answer, "bold green"), (" (a tie)" if output["tie"] else "", "yellow")), soft_wrap=True
    )


def _show_reasons(console: Console, output: Mapping[str, Any]) -> None:
    if output.get("decided_by") and output["rationale"] != output["answer"]:
        heading(console, f"Why (decided by {output['decided_by']})")
        indented(console, styled(output["rationale"]))
    if output.get("dissent"):
        heading(console, "Dissent")
        for other in output["dissent"]:
            indented(console, styled((other["agent"], "bold"), "  ", (brief(other["answer"]), "cyan")))
            if other["rationale"]:
                indented(console, styled(other["rationale"]), 4)
    if output.get("structured_response") is not None:
        heading(console, "Structured response")
        indented(console, styled(json.dumps(output["structured_response"], indent=2, ensure_ascii=False)))


def show_warnings(console: Console, output: Mapping[str, Any]) -> None:
    for warning in output["warnings"]:
        indented(console, styled((f"note: {warning}", "yellow")))


def show_comparison(console: Console, compared: Mapping[str, Any]) -> None:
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


def narration_console(as_json: bool) -> Console:
    """With --json the story of a run goes to stderr, and only if a person is watching."""
    return Console(stderr=as_json, quiet=as_json and not Console(stderr=True).is_terminal)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], caption: str = "") -> None:
    table = Table(*header, box=box.SIMPLE_HEAD, caption=caption, caption_justify="left", pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*map(styled, row))
    Console(width=None if Console().is_terminal else 200).print(table)
