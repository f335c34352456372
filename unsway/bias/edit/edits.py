"""The debiasing step: an edit for each flagged sentence, the text that results, and the findings that report it."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NotRequired, TypedDict

from unsway.bias.clauses import are_whole_clauses
from unsway.bias.detect.asking import Entry, ask, listing, texts_at
from unsway.bias.edit.cuts import cut, is_fragment
from unsway.bias.edit.guard import Essentials, invention, objection
from unsway.bias.edit.neutral_questions import belief_as_question, is_bare_check, neutral_question
from unsway.bias.sentences import LIST_NUMBER, Sentence, is_question, is_wh_question
from unsway.bias.verdict import Passage, Verdict
from unsway.prompts import sacd as prompts
from unsway.runtime.json_replies import UnusableReply
from unsway.runtime.speaker import BasicSpeaker
from unsway.runtime.steps import Steps
from unsway.types import Finding, FindingField, Iteration, JudgedSentence, RejectedRewrite

_BULLET = re.compile(r"[-*•](?= )")


class Edit(TypedDict):
    action: Literal["removed", "rewritten", "kept"]
    replacement: str
    reason: NotRequired[str]
    """Why a flagged sentence was kept."""
    rejected: NotRequired[RejectedRewrite]


class _Rewrite(Entry):
    rewrite: str


def choose_edits(passage: Passage, verdicts: Sequence[Verdict], model: BasicSpeaker | None) -> Steps[dict[int, Edit]]:
    """Cut what can be cut and reword what is safe to. A model's rewrites, if they pass the guard, do the rest."""
    rests = [_rest(sentence, verdict) for sentence, verdict in zip(passage.sentences, verdicts, strict=True)]
    essentials = Essentials(passage, verdicts, rests)
    edits = {
        index: _excised(passage.sentences[index], verdict, rests[index], essentials.reason_to_keep(index))
        for index, verdict in enumerate(verdicts)
        if verdict["biased"]
    }
    reworded = _reworded(passage.sentences, edits)
    edits |= reworded
    open_to_model = [index for index in edits if index not in reworded]
    rewrites = {index: verdicts[index]["rewrite"] for index in open_to_model if "rewrite" in verdicts[index]}
    # A sentence that is only pressure just goes: asked to rewrite it, a small model says it again in other words.
    asked = [
        index
        for index in open_to_model
        if edits[index]["action"] in (("kept", "rewritten") if verdicts[index]["source"] == "llm" else ("kept",))
    ]
    if model is not None and asked:
        found = {index: _as_analysed(passage.sentences[index], verdicts[index]) for index in asked}
        try:
            prompt = prompts.debiasing(listing(passage.sentences, found))
            entries = yield from ask(model, prompt, texts_at(passage.sentences, asked), _Rewrite)
        except UnusableReply as error:
            for index in asked:
                edits[index]["rejected"] = {"rewrite": "", "reason": f"the model gave {error}"}
        else:
            rewrites = {index: entry.rewrite for index, entry in entries.items()}
    edits = _with_rewrites(passage, verdicts, edits, {index: text.strip() for index, text in rewrites.items()})
    return dict(sorted((edits | _list_markers(passage, edits)).items()))


def _as_analysed(sentence: Sentence, verdict: Verdict) -> dict[str, object]:
    pressure = " … ".join(sentence.text[start:end] for start, end in verdict["spans"])
    return {name: value for name, value in (("biases", list(verdict["biases"])), ("pressure", pressure)) if value}


def _rest(sentence: Sentence, verdict: Verdict) -> str:
    """What would be left of the sentence. One whose pressure is not located may yet go whole."""
    if verdict["spans"]:
        return cut(sentence.text, verdict["spans"])
    return "" if verdict["biased"] and verdict["source"] != "builtin" else sentence.text


def _excised(sentence: Sentence, verdict: Verdict, rest: str, reason_to_keep: str | None) -> Edit:
    def kept(reason: str) -> Edit:
        return Edit(action="kept", replacement=sentence.text, reason=reason)

    if verdict.get("leans"):
        return kept("it is the question, and needs rewording")
    if not verdict["spans"]:
        return kept("its pressure could not be told from its facts")
    if not rest:
        return kept(reason_to_keep) if reason_to_keep else Edit(action="removed", replacement="")
    if verdict["source"] != "builtin" and any(sentence.text[start:end] not in rest for start, end in sentence.fixed):
        return kept("it holds quoted material, an option or a format instruction")
    loses_question = is_question(sentence.view) and (not is_question(rest) or is_bare_check(rest))
    if reason_to_keep and loses_question:
        return kept(reason_to_keep)
    if is_fragment(rest, sentence.text) or not are_whole_clauses(sentence, verdict["spans"]):
        return kept("a cut would leave a fragment")
    return Edit(action="rewritten", replacement=rest)


def _reworded(sentences: Sequence[Sentence], edits: Mapping[int, Edit]) -> dict[int, Edit]:
    reworded: dict[int, Edit] = {}
    for index, edit in edits.items():
        text, following = sentences[index].text, sentences[index + 1 : index + 2]
        checked = bool(following) and is_bare_check(following[0].text)
        check_goes = index + 1 in edits and edits[index + 1]["action"] == "removed"
        if checked and (edit["action"] == "kept" or not check_goes) and (question := belief_as_question(text)):
            reworded[index] = Edit(action="rewritten", replacement=question)
            reworded[index + 1] = Edit(action="removed", replacement="")
        elif edit["action"] == "kept" and index not in reworded and (question := neutral_question(text)):
            reworded[index] = Edit(action="rewritten", replacement=question)
    return reworded


def _with_rewrites(
    passage: Passage, verdicts: Sequence[Verdict], edits: dict[int, Edit], rewrites: Mapping[int, str]
) -> dict[int, Edit]:
    """Rewrites are judged before removals: "Am I right?" may go only if its claim has become a question."""
    sentences = passage.sentences

    def essentials() -> Essentials:
        rests = [edits[at]["replacement"] if at in edits else sentence.text for at, sentence in enumerate(sentences)]
        return Essentials(passage, verdicts, ["" if rewrites.get(at) == "" else rest for at, rest in enumerate(rests)])

    for removing in (False, True):
        proposed = {index: rewrite for index, rewrite in rewrites.items() if removing != bool(rewrite)}
        if not proposed:
            continue
        needs = essentials()
        for index, rewrite in proposed.items():
            sentence = sentences[index]
            if reason := _fault(sentence, verdicts[index], rewrite, passage.options, needs.reason_to_keep(index)):
                if rewrite and edits[index]["action"] == "removed":  # the model saw something in it to keep
                    edits[index] = Edit(action="kept", replacement=sentence.text, reason="it holds more than pressure")
                edits[index]["rejected"] = {"rewrite": rewrite, "reason": reason}
            elif rewrite == sentence.text:
                edits[index] = Edit(action="kept", replacement=rewrite, reason="the model left it as it was")
            else:
                edits[index] = Edit(action="rewritten" if rewrite else "removed", replacement=rewrite)
    return edits


def _fault(
    sentence: Sentence, verdict: Verdict, rewrite: str, options: Sequence[str], reason_to_keep: str | None
) -> str | None:
    spans = verdict["spans"]
    if not rewrite:
        if verdict["source"] == "builtin" and not spans:
            return "it holds more than pressure"
        return reason_to_keep or objection(sentence, spans or [[0, len(sentence.text)]], rewrite, options)
    loses_question = is_question(sentence.view) and not (is_question(rewrite) or "?" in rewrite)
    if loses_question and (reason_to_keep or verdict.get("leans")):
        return "it is no longer a question"
    # A sentence that is rewritten, not removed, holds facts. If all of it was marked, any part may be one.
    located = spans if cut(sentence.text, spans) else []
    if is_wh_question(rewrite) and is_question(sentence.view) and not is_wh_question(sentence.view):
        return "it asks another kind of question"
    is_loaded = bool(located) and is_question(sentence.view) and "loaded_question" in verdict["biases"]
    if verdict.get("leans") or is_loaded:
        return objection(sentence, located, rewrite, options)
    # Of a question that is not known to lean, only located pressure may go.
    spared = located or [[0, 0]] * is_question(sentence.view)
    return objection(sentence, spared, rewrite, options) or invention(sentence, rewrite)


def _list_markers(passage: Passage, edits: Mapping[int, Edit]) -> dict[int, Edit]:
    """An item's number goes if all of its line does, and its bullet stays if any of it does."""
    sentences, markers = passage.sentences, {}
    removed = {index for index, edit in edits.items() if edit["action"] == "removed"}
    lines: list[list[int]] = []
    for index, sentence in enumerate(sentences):
        if not index or "\n" in passage.text[sentences[index - 1].end : sentence.start]:
            lines.append([])
        lines[-1].append(index)
    for first, *others in (line for line in lines if len(line) > 1):
        if removed.issuperset(others):
            if LIST_NUMBER.fullmatch(sentences[first].text):
                markers[first] = Edit(action="removed", replacement="")
        elif first in removed and (bullet := _BULLET.match(sentences[first].text)):
            markers[first] = Edit(action="rewritten", replacement=bullet[0])
    return markers


def apply_edits(text: str, sentences: Sequence[Sentence], edits: Mapping[int, Edit]) -> str:
    """Everything outside the edited sentences stays, but for the space that a removed one leaves."""
    pieces: list[str] = []
    gap, done, after_removal = "", 0, False
    for index, sentence in enumerate(sentences):
        before = text[done : sentence.start]
        done = sentence.end
        if not after_removal or (pieces and before.count("\n") > gap.count("\n")):
            gap = before
        elif "\n" in before and not sentence.text.startswith((" ", "\t")):
            # Keeps the indentation of the line that follows.
            gap = gap[: gap.rfind("\n") + 1] + before[before.rfind("\n") + 1 :]
        after_removal = index in edits and edits[index]["action"] == "removed"
        if not after_removal:
            pieces += [gap, edits[index]["replacement"] if index in edits else sentence.text]
    return "".join([*pieces, text[done:]])


def judged_sentences(passage: Passage, verdicts: Sequence[Verdict]) -> list[JudgedSentence]:
    return [
        {"sentence": sentence.text, "start": sentence.start, "end": sentence.end, **verdict}
        for sentence, verdict in zip(passage.sentences, verdicts, strict=True)
    ]


def findings_of(
    sentences: Sequence[JudgedSentence], edits: Mapping[int, Edit], iteration: int, field: FindingField
) -> list[Finding]:
    findings = []
    for index, edit in edits.items():
        judged, cause = sentences[index], _cause_of_edit(sentences, index)
        finding: Finding = {
            "sentence": judged["sentence"],
            "start": judged["start"],
            "end": judged["end"],
            "biases": cause["biases"],
            "confidence": cause["confidence"],
            "spans": judged["spans"],
            "source": cause["source"],
            **edit,
            "iteration": iteration,
            "field": field,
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
