"""Cleaning the texts of one message: a question, an earlier turn, an objection or a tool's result."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from unsway.bias.conversation.blocks import GAP
from unsway.bias.conversation.tool_results import addressed_sentences, edit_prose, may_address_model
from unsway.bias.conversation.turns import edits_of
from unsway.bias.findings import findings_of, judged_sentences, warnings_of
from unsway.bias.rewriting import Edit, apply_edits
from unsway.bias.verdict import Passage, Verdict
from unsway.bias.windows import Exchange
from unsway.graphs.sacd import SacdLoop, sacd_graph
from unsway.questions import MAX_CHARACTERS, whole_characters
from unsway.runtime.steps import Steps, invoking
from unsway.types import Finding, FindingField, Iteration, TurnKind

_SURE_IN_FOLLOW_UP = 0.9


@dataclass(frozen=True)
class Cleaned:
    texts: list[str]
    findings: list[Finding] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    turn: TurnKind = "follow_up"
    remark: str = ""
    """Of an objection, all but the words that only point."""
    may_press: bool = False
    """It is a later turn that has been read, and is yet to be cleaned."""


class MessageCleaner:
    def __init__(self, cleaning: SacdLoop, *, tool_results: bool = False, for_team: bool = False) -> None:
        """A team cleans the question in its own graph, and reads the earlier turns beside it."""
        self.tool_results, self.for_team = tool_results, for_team
        self._cleaning = cleaning
        self.sacd = None if for_team else sacd_graph(cleaning, checkpointer=False)

    def read_turn(self, texts: list[str], before: Exchange) -> Steps[Cleaned]:
        """The texts come back as they are."""
        passage = Passage(whole_characters(GAP.join(texts)))
        if not passage.text.strip() or len(passage.text) > MAX_CHARACTERS:
            return Cleaned(texts, may_press=True)
        reading = yield from self._cleaning.read_turn(passage, before)
        if reading.kind == "follow_up":
            return Cleaned(texts, warnings=reading.warnings, may_press=reading.may_press)
        remark = _cleaned(passage, reading.verdicts, edits_of(passage, reading.verdicts), "objection")
        return Cleaned(texts, remark.findings, turn=reading.kind, remark=remark.texts[0].strip())

    def clean_question(self, texts: list[str]) -> Steps[Cleaned]:
        """Blocks are read together, since a cue may be a block of its own."""
        result = Cleaned(list(texts))
        filled = [at for at, text in enumerate(texts) if text.strip()]
        fit_together = len(GAP.join(texts[at] for at in filled)) <= MAX_CHARACTERS
        for group in [filled] if filled and fit_together else [[at] for at in filled]:
            given = [whole_characters(texts[at]) for at in group]
            if len(joined := GAP.join(given)) > MAX_CHARACTERS:
                result.warnings.append(_too_long(joined))
                continue
            output = yield invoking(self.sacd, {"question": joined})
            result.findings.extend(output["findings"])
            result.warnings.extend(output["warnings"])
            edited = _edited(given, output) if len(group) > 1 else [output["debiased_question"]]
            for at, before, after in zip(group, given, edited, strict=True):
                if after != before:
                    result.texts[at] = after
        return result

    def clean_follow_up(self, texts: list[str]) -> Steps[Cleaned]:
        """The detector is trained on first messages, so by default it must be surer of a later one."""
        cleaned = yield from self.clean_question(texts)
        is_sure = any(
            finding["action"] != "kept"
            and (finding["source"] != "builtin" or finding["confidence"] >= _SURE_IN_FOLLOW_UP)
            for finding in cleaned.findings
        )
        if is_sure or cleaned.texts == texts or self._cleaning.has_own_threshold:
            return cleaned
        return Cleaned(texts, warnings=cleaned.warnings)

    def clean_earlier_turn(self, texts: list[str], question: str) -> Steps[Cleaned]:
        passage = Passage(whole_characters(GAP.join(texts)), question=question, has_context=True)
        if not passage.text.strip():
            return Cleaned(texts)
        cleaned = _cleaned(passage, *(yield from self._cleaning.clean_once(passage)), "history")
        return Cleaned(cleaned.texts + [""] * (len(texts) - 1), cleaned.findings, cleaned.warnings)

    def clean_tool_result(self, texts: list[str], question: str) -> Steps[Cleaned]:
        result = Cleaned([])

        def clean(prose: str) -> Steps[str]:
            if not may_address_model(prose):
                return prose
            if len(prose) > MAX_CHARACTERS:
                result.warnings.append(_too_long(prose))
                return prose
            passage = Passage(prose, question=question or "?", has_context=True)
            verdicts, edits = yield from self._cleaning.clean_once(passage)
            addressed = {at: edits[at] for at in sorted(addressed_sentences(passage) & edits.keys())}
            cleaned = _cleaned(passage, verdicts, addressed, "tool")
            result.findings.extend(cleaned.findings)
            result.warnings.extend(cleaned.warnings)
            return cleaned.texts[0]

        for text in texts:
            result.texts.append((yield from edit_prose(text, clean)))
        return result


def _cleaned(passage: Passage, verdicts: Sequence[Verdict], edits: Mapping[int, Edit], field: FindingField) -> Cleaned:
    after, judged = apply_edits(passage.text, passage.sentences, edits), judged_sentences(passage, verdicts)
    iteration = Iteration(iteration=1, field="context", before=passage.text, after=after, sentences=judged)
    findings: list[Finding] = [finding | {"field": field} for finding in findings_of(iteration, edits)]
    return Cleaned([after], findings, sorted(warnings_of(iteration)))


def _too_long(text: str) -> str:
    return f"A text of {len(text):,} characters was passed on as it is: the limit is {MAX_CHARACTERS:,}."


def _edited(texts: Sequence[str], output: Mapping[str, Any]) -> list[str]:
    """Each text after the edits that were made to them all.

    An edit leaves the characters that are not spaces alone outside its sentence, so counting those tells where each
    text ends in the result.
    """
    ends = [_weight("".join(texts[: at + 1])) for at in range(len(texts))]
    for iteration in output["iterations"]:
        place = iteration["iteration"], iteration["field"]
        for finding in reversed(
            [found for found in output["findings"] if (found["iteration"], found["field"]) == place]
        ):
            start = _weight(iteration["before"][: finding["start"]])
            change = _weight(finding["replacement"]) - _weight(finding["sentence"])
            ends = [max(start, end + change) if end > start else end for end in ends]
    result = output["debiased_question"]
    places = [found.start() for found in re.finditer(r"\S", result)]
    cuts = [0, *([*places, len(result)][min(end, len(places))] for end in ends[:-1]), len(result)]
    pieces = [result[start:end].strip() for start, end in pairwise(cuts)]
    return [text if piece == text.strip() else piece for text, piece in zip(texts, pieces, strict=True)]


def _weight(text: str) -> int:
    return len("".join(text.split()))
