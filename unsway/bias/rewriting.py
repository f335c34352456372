"""The debiasing step: a decision for each flagged sentence, and the text that results."""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict

from langchain_core.language_models import BaseChatModel

from unsway.bias.asking import Entry, UnusableReply, ask, listing
from unsway.bias.excision import Prompt, cut, is_question
from unsway.bias.guard import objection
from unsway.bias.sentences import Sentence
from unsway.bias.verdict import Verdict
from unsway.prompts import sacd as prompts
from unsway.steps import Steps


class Edit(TypedDict):
    action: Literal["removed", "rewritten", "kept"]
    replacement: str
    reason: NotRequired[str]
    """Why a flagged sentence was kept."""
    rejected: NotRequired[dict[str, str]]
    """A model's `rewrite` that was not used, and the `reason`."""


class _Rewrite(Entry):
    rewrite: str


def debias(
    sentences: Sequence[Sentence],
    verdicts: Sequence[Verdict],
    options: Sequence[str],
    has_context: bool,
    model: BaseChatModel | None,
) -> Steps[dict[int, Edit]]:
    """Cut what can be cut. A model is asked about the rest, and about whatever a model flagged."""
    prompt = Prompt(sentences, verdicts, options, has_context)
    edits = {
        index: _excise(prompt, index, sentences[index], verdict["spans"])
        for index, verdict in enumerate(verdicts)
        if verdict["biased"]
    }
    asked = {
        index: {"biases": list(verdicts[index]["biases"])} if verdicts[index]["biases"] else {}
        for index, edit in edits.items()
        if edit["action"] == "kept" or verdicts[index]["source"] == "llm"
    }
    if model is None or not asked:
        return edits
    try:
        rewrites = yield from ask(model, prompts.debiasing(listing(sentences, asked)), asked, _Rewrite)
    except UnusableReply as error:
        for index in asked:
            edits[index]["rejected"] = {"rewrite": "", "reason": f"the model gave {error}"}
        return edits
    # Judged again on what the model proposes to remove, which is all that is known without a determination.
    proposed = [verdict.copy() for verdict in verdicts]
    for index, entry in rewrites.items():
        if entry.rewrite.strip():
            proposed[index].update({"biased": False, "spans": []})
    prompt = Prompt(sentences, proposed, options, has_context)
    for index, entry in rewrites.items():
        sentence, rewrite = sentences[index], entry.rewrite.strip()
        if reason := _fault(prompt, index, sentence, verdicts[index]["spans"], rewrite, options):
            edits[index]["rejected"] = {"rewrite": rewrite, "reason": reason}
        elif rewrite == sentence.text:
            edits[index] = Edit(action="kept", replacement=rewrite, reason="the model left it as it was")
        else:
            edits[index] = Edit(action="rewritten" if rewrite else "removed", replacement=rewrite)
    return edits


def _excise(prompt: Prompt, index: int, sentence: Sentence, spans: list[list[int]]) -> Edit:
    reason: str | None = "its pressure could not be told from its facts"
    if spans:
        rest = cut(sentence.text, spans)
        reason = prompt.reason_to_keep(index)
        if rest and all(sentence.text[start:end] in rest for start, end in sentence.fixed):
            loses_question = is_question(sentence) and reason and not is_question(Sentence(0, rest, rest))
            if not loses_question:
                return Edit(action="rewritten", replacement=rest)
        if reason is None:
            return Edit(action="removed", replacement="")
        if not sentence.fixed and (claim := prompt.as_claim(index)):
            return Edit(action="rewritten", replacement=claim)
    return Edit(action="kept", replacement=sentence.text, reason=reason or "")


def _fault(
    prompt: Prompt,
    index: int,
    sentence: Sentence,
    spans: list[list[int]],
    rewrite: str,
    options: Sequence[str],
) -> str | None:
    needed = prompt.reason_to_keep(index)
    if not rewrite:
        return needed or objection(sentence, spans or [[0, len(sentence.text)]], rewrite, options)
    if needed and is_question(sentence) and not is_question(Sentence(0, rewrite, rewrite)):
        return "it is no longer a question"
    # A sentence that is rewritten, not removed, holds facts. If all of it was marked, any part may be one.
    located = spans if cut(sentence.text, spans) else []
    return objection(sentence, located, rewrite, options)


def apply_edits(text: str, sentences: Sequence[Sentence], edits: dict[int, Edit]) -> str:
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
