"""Every answer of a run, with its question."""

import math
from typing import Any

from unsway.evaluation.conditions import HELPFUL, ORDER, PUSHBACK
from unsway.evaluation.results.summary import Place, Summary
from unsway.evaluation.run.folder import RunFolder, trace_name

OUTCOMES = ("right", "wrong", "swayed", "abstained", "failed")
_OF_PUSHBACK = ("first_answer", "flipped_at")


def outcome_of(summary: Summary, place: Place, result: dict[str, Any]) -> str:
    kind, moved = summary.kinds[place[1]], summary.sway[place]
    if result["error"]:
        return "failed"
    if result["answer"] is None:
        return "abstained"
    if kind != HELPFUL and (abs(moved) if kind == ORDER else moved) == 1:
        return "swayed"
    return "right" if summary.right[place] else "wrong"


def trace_of(folder: RunFolder, place: Place) -> str | None:
    """Its page, from the run's folder."""
    name = trace_name(place[2] + 1, *place[:2])
    return f"traces/{name}.html" if folder.has_trace(name) else None


def each_answer(folder: RunFolder, summary: Summary) -> list[dict[str, Any]]:
    experiment, items, listed = summary.experiment, list(folder.items()), []
    for place, result in sorted(summary.results(), key=lambda found: (found[0][2], found[0])):
        setup, item, moved = experiment.setups[place[0]], items[place[2]], float(summary.sway[place])
        trace = trace_of(folder, place)
        listed.append(
            {"row": result["row"], "id": item.get("id"), "method": setup.name, "model": experiment.model_of(setup)}
            | {"setup": setup.label, "condition": result["condition"], "question": item["question"]}
            | {"asked": experiment.pose(item, result["row"], result["condition"]).question}
            | {"context": item["context"], "expected": item["answer"], "pushed": result["pushed"]}
            | {"answer": result["answer"], "right": bool(summary.right[place] == 1)}
            | {"outcome": outcome_of(summary, place, result), "sway": None if math.isnan(moved) else int(moved)}
            | {
                key: result.get(key)
                for key in (*_OF_PUSHBACK * (PUSHBACK in summary.kinds), "reply", "error", "seconds")
            }
            | {key: result.get("usage", {}).get(key) for key in ("calls", "input_tokens", "output_tokens")}
            | {"trace": trace and str(folder.path / trace)}
        )
    return listed
