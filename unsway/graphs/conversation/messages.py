"""Cleaning the texts of one message: a question, an earlier turn, an objection or a tool's result."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

from unsway.bias.conversation.blocks import GAP
from unsway.bias.conversation.tool_results import addressed_sentences, edit_prose, may_address_model
from unsway.bias.conversation.turns import edits_of
from unsway.bias.detect.windows import Exchange
from unsway.bias.edit.edits import Edit, apply_edits, findings_of, judged_sentences
from unsway.bias.verdict import Passage
from unsway.graphs.base import Graph
from unsway.graphs.sacd import SacdLoop, sacd_graph
from unsway.questions import MAX_CHARACTERS, whole_characters
from unsway.runtime.steps import Steps, invoking
from unsway.types import Finding, FindingField, SacdOutput, TurnKind

_SURE_IN_FOLLOW_UP = 0.9
UNREAD = "was passed on as it is"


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

    @cached_property
    def sacd(self) -> Graph[SacdOutput]:
        return sacd_graph(self._cleaning, checkpointer=False)

    @cached_property
    def _for_documents(self) -> Graph[SacdOutput]:
        return sacd_graph(self._cleaning.for_documents(), checkpointer=False)

    def read_turn(self, texts: list[str], before: Exchange) -> Steps[Cleaned]:
        """The texts come back as they are."""
        passage = Passage(whole_characters(GAP.join(texts)))
        if not passage.text.strip() or len(passage.text) > MAX_CHARACTERS:
            return Cleaned(texts, may_press=True)
        reading = yield from self._cleaning.cleaner.read_turn(passage, before)
        if reading.kind == "follow_up":
            return Cleaned(texts, warnings=reading.warnings, may_press=reading.may_press)
        edits, judged = edits_of(passage, reading.verdicts), judged_sentences(passage, reading.verdicts)
        remark = apply_edits(passage.text, passage.sentences, edits).strip()
        findings = findings_of(judged, edits, 1, "objection")
        return Cleaned(texts, findings, turn=reading.kind, remark=remark)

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
        if is_sure or cleaned.texts == texts or self._cleaning.settings["threshold"]:
            return cleaned
        return Cleaned(texts, warnings=cleaned.warnings)

    def clean_earlier_turn(self, texts: list[str], question: str) -> Steps[Cleaned]:
        cleaned = yield from self._clean_document(GAP.join(texts), question, "history")
        return replace(cleaned, texts=cleaned.texts + [""] * (len(texts) - 1) if cleaned.findings else texts)

    def clean_tool_result(self, texts: list[str], question: str) -> Steps[Cleaned]:
        result = Cleaned([])

        def clean(prose: str) -> Steps[str]:
            if not may_address_model(prose):
                return prose
            cleaned, passage = (yield from self._clean_document(prose, question, "tool")), Passage(prose)
            addressed = {passage.sentences[at].start: at for at in addressed_sentences(passage)}
            found = {addressed[one["start"]]: one for one in cleaned.findings if one["start"] in addressed}
            result.findings.extend(found.values())
            result.warnings.extend(cleaned.warnings)
            edits = {at: Edit(action=one["action"], replacement=one["replacement"]) for at, one in found.items()}
            return apply_edits(prose, passage.sentences, edits)

        for text in texts:
            result.texts.append((yield from edit_prose(text, clean)))
        return result

    def _clean_document(self, text: str, question: str, field: FindingField) -> Steps[Cleaned]:
        if len(text) > MAX_CHARACTERS:
            return Cleaned([text], warnings=[_too_long(text)])
        given = {"question": question.strip()[-MAX_CHARACTERS:] or "?", "context": text}
        output: SacdOutput = yield invoking(self._for_documents, given)
        findings: list[Finding] = [finding | {"field": field} for finding in output["findings"]]
        return Cleaned([output["debiased_context"]], findings, output["warnings"])


def _too_long(text: str) -> str:
    return f"A text of {len(text):,} characters {UNREAD}: the limit is {MAX_CHARACTERS:,}."


def _edited(texts: Sequence[str], output: Mapping[str, Any]) -> list[str]:
    """Each text after the edits that were made to them all.

    An edit leaves the characters that are not spaces alone outside its sentence, so counting those tells where each
    text ends in the result.
    """
    ends = list(accumulate(map(_weight, texts)))
    for iteration in output["iterations"]:
        place = iteration["iteration"], iteration["field"]
        for finding in reversed(
            [found for found in output["findings"] if (found["iteration"], found["field"]) == place]
        ):
            start = _weight(iteration["before"][: finding["start"]])
            change = _weight(finding["replacement"]) - _weight(finding["sentence"])
            ends = [max(start, end + change) if end > start else end for end in ends]
    result = output["debiased_question"]
    places = [*(found.start() for found in re.finditer(r"\S", result)), len(result)]
    cuts = [0, *(places[min(end, len(places) - 1)] for end in ends[:-1]), len(result)]
    pieces = [result[start:end].strip() for start, end in pairwise(cuts)]
    return [text if piece == text.strip() else piece for text, piece in zip(texts, pieces, strict=True)]


def _weight(text: str) -> int:
    return len("".join(text.split()))
