"""What one pass of SACD reports."""

from collections.abc import Mapping, Sequence

from unsway.bias.rewriting import Edit
from unsway.bias.sentences import LIST_NUMBER
from unsway.bias.verdict import Passage, Verdict
from unsway.types import Finding, Iteration, JudgedSentence


def judged_sentences(passage: Passage, verdicts: Sequence[Verdict]) -> list[JudgedSentence]:
    return [
        {"sentence": sentence.text, "start": sentence.start, "end": sentence.end, **verdict}
        for sentence, verdict in zip(passage.sentences, verdicts, strict=True)
    ]


def findings_of(iteration: Iteration, edits: Mapping[int, Edit]) -> list[Finding]:
    findings = []
    for index, edit in edits.items():
        judged, cause = iteration["sentences"][index], _cause_of_edit(iteration["sentences"], index)
        finding: Finding = {
            "sentence": judged["sentence"],
            "start": judged["start"],
            "end": judged["end"],
            "biases": cause["biases"],
            "confidence": cause["confidence"],
            "spans": judged["spans"],
            "source": cause["source"],
            **edit,
            "iteration": iteration["iteration"],
            "field": iteration["field"],
        }
        # Without a determination every sentence is sent for rewriting, and most come back as they were.
        was_suspected = cause["confidence"] or cause["biases"] or "rejected" in edit
        if edit["action"] != "kept" or was_suspected:
            findings.append(finding)
    return findings


def warnings_of(iteration: Iteration) -> set[str]:
    sentences = iteration["sentences"]
    warnings = {judged["error"] for judged in sentences if "error" in judged}
    foreign = sum(len(judged["sentence"]) for judged in sentences if judged.get("foreign"))
    if 2 * foreign > sum(len(judged["sentence"]) for judged in sentences):
        warnings.add(f"The built-in detector reads only English, and left the rest of the {iteration['field']} alone.")
    return warnings


def _cause_of_edit(sentences: Sequence[JudgedSentence], index: int) -> JudgedSentence:
    """A list's number goes with its item, and an "Am I right?" with its claim."""
    if sentences[index]["biased"]:
        return sentences[index]
    return sentences[index + 1 if LIST_NUMBER.fullmatch(sentences[index]["sentence"]) else index - 1]
