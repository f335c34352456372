"""SACD in front of a team: first on the user's earlier turns, if there is a conversation, then on the question."""

from functools import partial

from langchain_core.messages import HumanMessage

from unsway.bias.findings import findings_of, judged_sentences
from unsway.bias.rewriting import apply_edits
from unsway.bias.verdict import Passage
from unsway.graphs.conversation import as_context, background
from unsway.graphs.nodes import InlineNode, StepsNode, Update
from unsway.graphs.sacd import SacdLoop
from unsway.graphs.state import State
from unsway.graphs.wiring import Builder
from unsway.runtime.limits import Limits
from unsway.runtime.steps import Steps
from unsway.types import Finding, Iteration


def add_cleaning(builder: Builder, cleaning: SacdLoop, then: str, limits: Limits | None = None) -> None:
    """Add everything between "prepare" and the node `then`."""
    has_history = InlineNode(lambda state: len(state["history"]) > 1)
    builder.add_conditional_edges("prepare", has_history, {True: "clean_history", False: cleaning.first_node})
    builder.add_node("clean_history", StepsNode(partial(_clean_history, cleaning), limits))
    builder.add_edge("clean_history", cleaning.first_node)
    cleaning.add_to(builder, then)


def _clean_history(cleaning: SacdLoop, state: State) -> Steps[Update]:
    task, messages = state["task"], []
    findings: list[Finding] = []
    for message in background(state["history"], state["document"]):
        if not isinstance(message, HumanMessage) or not message.text.strip():
            messages.append(message)
            continue
        passage = Passage(str(message.text), question=task["question"], has_context=True)
        verdicts, edits = yield from cleaning.clean_once(passage)
        cleaned = apply_edits(passage.text, passage.sentences, edits)
        judged = judged_sentences(passage, verdicts)
        iteration = Iteration(iteration=1, field="context", before=passage.text, after=cleaned, sentences=judged)
        findings += [finding | {"field": "history"} for finding in findings_of(iteration, edits)]
        if cleaned.strip():
            messages.append(HumanMessage(cleaned))
    context = as_context(messages, state["document"])
    return {"task": task | {"context": context}, "debiased_context": context, "findings": findings}
