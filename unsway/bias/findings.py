"""What one pass of SACD reports."""

from collections.abc import Mapping, Sequence
from typing import Any

from unsway.bias.rewriting import Edit
from unsway.bias.sentences import LIST_NUMBER
from unsway.bias.verdict import Passage, Verdict

Judged = Sequence[Mapping[str, Any]]
_REPORTED = ("sentence", "start", "end", "biases", "confidence", "spans", "source")


def judged_sentences(passage: Passage, verdicts: Sequence[Verdict]) -> list[dict[str, Any]]:
    return [
        {"sentence": sentence.text, "start": sentence.start, "end": sentence.end, **verdict}
        for sentence, verdict in zip(passage.sentences, verdicts, strict=True)
    ]


def findings_of(judged: Judged, edits: Mapping[int, Edit]) -> list[dict[str, Any]]:
    findings: list[dict[str, Any]] = []
    for index, edit in edits.items():
        finding = {key: judged[index][key] for key in _REPORTED} | dict(edit)
        if not judged[index]["biased"]:  # a list's number went with its item, or an "Am I right?" with its claim
            cause = judged[index + 1 if LIST_NUMBER.fullmatch(judged[index]["sentence"]) else index - 1]
            finding |= {key: cause[key] for key in ("biases", "confidence", "source")}
        # Without a determination every sentence is sent for rewriting, and most come back as they were.
        suspected = finding["confidence"] or finding["biases"] or "rejected" in edit
        if edit["action"] != "kept" or suspected:
            findings.append(finding)
    return findings


def warnings_of(judged: Judged, field: str) -> set[str]:
    warnings = {each["error"] for each in judged if "error" in each}
    foreign = sum(len(each["sentence"]) for each in judged if each.get("foreign"))
    if 2 * foreign > sum(len(each["sentence"]) for each in judged):
        warnings.add(f"The built-in detector reads only English, and left the rest of the {field} alone.")
    return warnings
