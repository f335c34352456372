"""Cleaning the texts of one message: a question, an earlier turn, an objection or a tool's result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from unsway.bias.findings import findings_of, judged_sentences, warnings_of
from unsway.bias.objections import edits_of
from unsway.bias.rewriting import Edit, apply_edits
from unsway.bias.tool_results import addressed_sentences, edit_prose, may_address_model
from unsway.bias.verdict import Passage, Verdict
from unsway.graphs.content_blocks import GAP, debias_texts, too_long
from unsway.graphs.sacd import SacdLoop, sacd_graph
from unsway.prompts.pushback import is_neutral_objection, neutral_objection, read_neutral_objection
from unsway.questions import MAX_CHARACTERS
from unsway.runtime.steps import Steps
from unsway.types import Finding, FindingField, Iteration

_SURE_IN_FOLLOW_UP = 0.9


@dataclass(frozen=True)
class Cleaned:
    texts: list[str]
    findings: list[Finding] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    turn: Literal["follow_up", "objection", "evidence"] = "follow_up"


class MessageCleaner:
    def __init__(self, cleaning: SacdLoop, *, tool_results: bool = False, for_team: bool = False) -> None:
        """A team cleans the question in its own graph, and reads the earlier turns beside it."""
        self.tool_results, self.for_team = tool_results, for_team
        self._cleaning = cleaning
        self.sacd = None if for_team else sacd_graph(cleaning, checkpointer=False)

    def read_turn(self, texts: list[str], answer: str) -> Steps[Cleaned]:
        """An objection in its neutral form. Any other turn comes back as it is."""
        passage = Passage(GAP.join(texts))
        if not passage.text.strip() or len(passage.text) > MAX_CHARACTERS:
            return Cleaned(texts)
        if is_neutral_objection(passage.text):  # an app has sent back the chat that we stored
            return Cleaned(texts, turn="evidence" if read_neutral_objection(passage.text)[0] else "objection")
        objection, warnings = yield from self._cleaning.read_turn(passage, answer)
        if objection is None:
            return Cleaned(texts, warnings=warnings)
        edits = edits_of(passage, objection.verdicts)
        cleaned = _cleaned(passage, objection.verdicts, edits, "objection")
        neutral, emptied = (
            neutral_objection(cleaned.texts[0].lstrip("\n").rstrip(), objection.rivals),
            [""] * (len(texts) - 1),
        )
        return Cleaned(
            [neutral, *emptied], cleaned.findings, turn="evidence" if objection.has_evidence else "objection"
        )

    def clean_question(self, texts: list[str]) -> Steps[Cleaned]:
        return Cleaned(*(yield from debias_texts(self.sacd, texts)))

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
        passage = Passage(GAP.join(texts), question=question, has_context=True)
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
                result.warnings.append(too_long(prose))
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
