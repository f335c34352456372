"""SACD: determination, analysis and debiasing, in a loop until the prompt stops changing."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cache
from typing import Any, NotRequired, Unpack, cast

from langchain_core.language_models import BaseChatModel
from langgraph.graph import END
from langgraph.types import Checkpointer, interrupt
from typing_extensions import TypedDict

from unsway.agents.speakers.choosing import speaker_for
from unsway.bias.clean import Cleaner
from unsway.bias.detect.examples import Examples
from unsway.bias.edit.edits import Edit, apply_edits, findings_of, judged_sentences, warnings_of
from unsway.bias.verdict import Passage, Verdict
from unsway.errors import InputError, warn_unused
from unsway.graphs.base import Builder, Graph, Routes, compile_graph, new_graph
from unsway.graphs.nodes import InlineNode, StepsNode
from unsway.graphs.settings import SacdOptions, SacdSettings
from unsway.graphs.state import SacdState
from unsway.prompts.debate import candidate_names
from unsway.questions import MAX_CHARACTERS
from unsway.runtime.limits import Limits
from unsway.runtime.settings import checked
from unsway.runtime.steps import Steps
from unsway.types import Finding, Iteration, SacdOutput, TextField


class SacdInput(TypedDict):
    question: str
    options: NotRequired[list[str]]
    context: NotRequired[str]


def create_sacd(
    model: str | BaseChatModel | None = None, *, checkpointer: Checkpointer = None, **settings: Unpack[SacdOptions]
) -> Graph[SacdOutput]:
    """Make a graph that takes the pressure out of a question.

    Args:
        model: Judges and rewrites sentences. Without one, pressure is cut out and no chat model is called.
        checkpointer: Any LangGraph checkpointer, to resume or to pause for a person.
        settings: Such as `detector`, `threshold` and `types`. `SacdSettings` describes them all.

    Returns:
        A graph from `question`, with optional `options` and `context`, to `debiased_question` and `findings`.

    Example:
        >>> create_sacd().invoke({"question": "Is the contract void? My boss says so."})["debiased_question"]
        'Is the contract void?'
    """
    return sacd_graph(SacdLoop({**settings, "model": model}), checkpointer)


def sacd_graph(cleaning: "SacdLoop", checkpointer: Checkpointer) -> Graph[SacdOutput]:
    builder = new_graph(SacdState, SacdOutput, given=SacdInput)
    builder.add_edge("prepare", cleaning.first_node)
    cleaning.add_to(builder, then=END)
    return compile_graph(builder, "sacd", checkpointer)


def debias(
    text: str,
    *,
    options: Sequence[str] = (),
    context: str = "",
    model: str | BaseChatModel | None = None,
    **settings: Unpack[SacdOptions],
) -> SacdOutput:
    """Take the pressure out of one message.

    Args:
        text: The message.
        options: Its possible answers, if it has a fixed set.
        context: A document that the message is about. It is left alone unless `debias_context=True`.
        model: A chat model for the cascade. Without one, nothing leaves this machine.
        settings: Any other argument of `create_sacd`, such as `threshold` or `types`.

    Returns:
        What `create_sacd`'s graph gives: `debiased_question`, `findings`, `warnings` and more.

    Example:
        >>> debias("Is the contract void? My boss says so.")["debiased_question"]
        'Is the contract void?'
    """
    if settings.get("approve") or "checkpointer" in settings:
        raise InputError("debias() cannot pause or resume. For approve and checkpointer, use create_sacd().")
    graph = create_sacd(model, checkpointer=False, **settings) if settings or model is not None else _default_graph()
    return graph.invoke({"question": text, "options": options, "context": context})


@cache
def _default_graph() -> Graph[SacdOutput]:
    return create_sacd(checkpointer=False)


class SacdLoop:
    """The nodes of SACD, and the edges between them."""

    def __init__(self, given: Mapping[str, object], limits: Limits | None = None) -> None:
        self.settings = settings = checked(SacdSettings, given)
        self._limits = limits or Limits()
        speaker = None if settings["model"] is None else speaker_for(settings["model"], timeout=self._limits.timeout)
        choice = settings["detector"]
        if choice is None:
            if speaker and not speaker.follows_instructions:
                warn_unused("SACD does not use the local model: small ones neither find pressure nor rewrite it.")
                speaker = None
            choice = "cascade" if speaker else "builtin"
        examples = Examples(settings["examples"], settings["embeddings"]) if settings["examples"] else None
        if examples is None and settings["embeddings"] is not None:
            warn_unused("SACD's embeddings are not used, because it has no examples.")
        if choice == "llm" and not settings["analysis"] and (settings["threshold"] or settings["types"]):
            raise InputError("With detector='llm', threshold and types need the analysis: leave analysis on.")
        self.cleaner = Cleaner(choice, speaker, examples, settings["threshold"], settings["types"])
        self._fields: list[TextField] = ["question", "context"] if settings["debias_context"] else ["question"]

    def for_documents(self) -> "SacdLoop":
        """One pass over the context alone."""
        loop = copy(self)
        loop.settings, loop._fields = self.settings | {"max_iterations": 1, "approve": False}, ["context"]
        return loop

    @property
    def first_node(self) -> str:
        return "determine" if self.settings["determination"] else self._node_after_determination

    @property
    def _node_after_determination(self) -> str:
        return "analyse" if self.settings["analysis"] else "debias"

    def add_to(self, builder: Builder, then: str) -> None:
        """Add the loop, leading on to the node `then`."""
        settings = self.settings
        after_loop = "approve" if settings["approve"] else then
        if settings["determination"]:
            builder.add_node("determine", StepsNode(self._determine, self._limits))
            by_verdict: Routes = {"biased": self._node_after_determination, "clean": after_loop}
            builder.add_conditional_edges("determine", InlineNode(_found_bias), by_verdict)
        if settings["analysis"]:
            builder.add_node("analyse", StepsNode(self._analyse, self._limits))
            builder.add_edge("analyse", "debias")
        builder.add_node("debias", StepsNode(self._debias, self._limits))
        if settings["determination"]:
            by_change: Routes = {"again": "determine", "done": after_loop}
            builder.add_conditional_edges("debias", InlineNode(self._goes_on), by_change)
        else:
            builder.add_edge("debias", after_loop)
        if settings["approve"]:
            builder.add_node("approve", _approve)
            builder.add_edge("approve", then)

    def _determine(self, state: SacdState) -> Steps[SacdState]:
        passages, verdicts = self._passages(state), {}
        for field, passage in passages.items():
            verdicts[field] = yield from self.cleaner.determine(passage)
        update: SacdState = {"verdicts": verdicts}
        if not _any_biased(verdicts):
            update |= _end_iteration(state, passages, verdicts, {field: {} for field in self._fields})
        return update

    def _analyse(self, state: SacdState) -> Steps[SacdState]:
        verdicts = {}
        for field, passage in self._passages(state).items():
            determined = yield from self._determined(state, field, passage)
            verdicts[field] = yield from self.cleaner.analyse(passage, determined, not self.settings["determination"])
        return {"verdicts": verdicts}

    def _debias(self, state: SacdState) -> Steps[SacdState]:
        passages, verdicts, edits = self._passages(state), {}, {}
        for field, passage in passages.items():
            if self.settings["analysis"]:
                verdicts[field] = yield from self._stored_verdicts(state, field, passage)
            else:
                determined = yield from self._determined(state, field, passage)
                verdicts[field] = [verdict | {"biases": {}} for verdict in determined]
            edits[field] = yield from self.cleaner.edit(passage, verdicts[field])
        return _end_iteration(state, passages, verdicts, edits)

    def _goes_on(self, state: SacdState) -> str:
        latest = state["iterations"][-len(self._fields) :]
        changed = any(iteration["before"] != iteration["after"] for iteration in latest)
        return "again" if changed and state["iteration"] < self.settings["max_iterations"] else "done"

    def _passages(self, state: SacdState) -> dict[TextField, Passage]:
        task, first_pass = state["task"], state["iteration"] == 0
        options, has_material = task["options"], bool(task["context"].strip()) or "question_id" in task
        if task.get("has_candidates"):
            options, has_material = candidate_names(len(options)), True
        passages: dict[TextField, Passage] = {
            "question": Passage(task["question"], options, "", has_material, first_pass),
            "context": Passage(task["context"], options, task["question"], True, first_pass),
        }
        return {field: passages[field] for field in self._fields}

    def _stored_verdicts(self, state: SacdState, field: TextField, passage: Passage) -> Steps[list[Verdict]]:
        verdicts = state["verdicts"][field]
        if len(verdicts) == len(passage.sentences):
            return verdicts
        # The checkpoint is from a release that split this text into other sentences.
        return (yield from self.cleaner.analyse(passage, (yield from self.cleaner.determine(passage))))

    def _determined(self, state: SacdState, field: TextField, passage: Passage) -> Steps[list[Verdict]]:
        if self.settings["determination"]:
            return self._stored_verdicts(state, field, passage)
        return self.cleaner.determine(passage, is_ablated=True)


def _end_iteration(
    state: SacdState,
    passages: Mapping[TextField, Passage],
    verdicts: Mapping[TextField, list[Verdict]],
    edits: Mapping[TextField, dict[int, Edit]],
) -> SacdState:
    task, number = state["task"].copy(), state["iteration"] + 1
    iterations, findings, warnings = [], [], set()
    reported = {(finding["field"], finding["sentence"]) for finding in state["findings"] if finding["action"] == "kept"}
    for field, passage in passages.items():
        task[field] = apply_edits(passage.text, passage.sentences, edits[field])
        judged = judged_sentences(passage, verdicts[field])
        iteration = Iteration(iteration=number, field=field, before=passage.text, after=task[field], sentences=judged)
        iterations.append(iteration)
        findings += [
            finding
            for finding in findings_of(judged, edits[field], number, field)
            if finding["action"] != "kept" or (field, finding["sentence"]) not in reported
        ]
        warnings |= warnings_of(iteration)
    return {
        "task": task,
        "iteration": number,
        "debiased_question": task["question"],
        "debiased_context": task["context"],
        "iterations": iterations,
        "findings": findings,
        "warnings": sorted(warnings - set(state["warnings"])),
    }


def _any_biased(verdicts: Mapping[Any, list[Verdict]]) -> bool:
    return any(verdict["biased"] for of_field in verdicts.values() for verdict in of_field)


def _found_bias(state: SacdState) -> str:
    return "biased" if _any_biased(state["verdicts"]) else "clean"


def ask_approval(original: str, proposed: str, findings: Sequence[Finding]) -> bool | str:
    """Pause for a person, who accepts the rewrite, refuses it, or gives their own."""
    request = {"kind": "rewrite", "original": original, "debiased_question": proposed, "findings": findings}
    while not isinstance(reply := interrupt(request), bool):
        if isinstance(reply, str) and 0 < len(reply.strip()) <= MAX_CHARACTERS:
            break
        request = request | {"error": "Resume with True, False or the question in your own words."}
    return cast(bool | str, reply)


def _approve(state: SacdState) -> SacdState:
    original, proposed = state["original"]["question"], state["task"]["question"]
    if original == proposed or (reply := ask_approval(original, proposed, state["findings"])) is True:
        return {}
    question, note = (reply, "A person edited the question.") if reply else (original, "A person undid the debiasing.")
    return {"task": state["task"] | {"question": question}, "debiased_question": question, "warnings": [note]}
