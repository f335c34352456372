"""SACD: determination, analysis and debiasing, in a loop until the prompt stops changing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, cast

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langgraph.graph import END
from langgraph.types import Checkpointer, interrupt

from unsway.agents.models import resolve_model
from unsway.bias.cascade import CascadeDetector
from unsway.bias.detectors import make_detector, make_selection
from unsway.bias.examples import CLEAN
from unsway.bias.findings import findings_of, judged_sentences, warnings_of
from unsway.bias.prompted import PromptedDetector
from unsway.bias.rewriting import Edit, apply_edits, choose_edits
from unsway.bias.verdict import Detector, DetectorFunction, Passage, Selection, Verdict, unbiased
from unsway.errors import InputError, require_count
from unsway.graphs.state import SacdOutput, State
from unsway.graphs.wiring import Builder, Graph, StepsNode, Update, compile_graph, new_graph
from unsway.prompts.bias_types import BIAS_TYPES
from unsway.questions import MAX_CHARACTERS
from unsway.runtime.limits import Limits
from unsway.runtime.steps import Steps
from unsway.steering.chat import ChatMoLaCE

Field = Literal["question", "context"]
MAX_ITERATIONS = 20


def create_sacd(
    model: str | BaseChatModel | None = None,
    *,
    detector: str | DetectorFunction | None = None,
    threshold: float | None = None,
    types: Sequence[str] | None = None,
    max_iterations: int = 3,
    determination: bool = True,
    analysis: bool = True,
    debias_context: bool = False,
    approve: bool = False,
    examples: Mapping[str, Sequence[str]] | None = None,
    embeddings: Embeddings | None = None,
    checkpointer: Checkpointer = None,
) -> Graph:
    """A graph from `question` (with optional `options` and `context`) to `debiased_question` and `findings`.

    Args:
        model: Judges and rewrites sentences. Without one, pressure is cut out and no chat model is called.
        detector: "builtin", "llm" (the paper's), "cascade" (one call to the model, unless the built-in
            detector is sure that the text is clean), or a function from sentences to one
            `{bias type: confidence}` each. The default is "cascade" with a remote model and "builtin" otherwise.
        threshold: The confidence from which pressure is acted on. Higher changes less. By default the built-in
            detector uses its own, and whatever a model or a function reports is acted on.
        types: Act only on these bias types, such as `["bandwagon"]`.
        determination: False is the paper's ablation: one pass, with no loop.
        analysis: False is the paper's ablation: no bias types. With both False, this is self-help.
        debias_context: Clean `context` too. By default the document being judged is left alone.
        approve: If the question changed, interrupt for a person, who resumes with True to accept the change,
            False to undo it, or their own wording. Needs a checkpointer.
        examples: Sentences for bias types of your own. Those under "clean" are never flagged.
        embeddings: Compares sentences with `examples`.
    """
    builder = new_graph(SacdOutput)
    loop = SacdLoop.of(
        model,
        detector=detector,
        threshold=threshold,
        types=types,
        max_iterations=max_iterations,
        determination=determination,
        analysis=analysis,
        debias_context=debias_context,
        approve=approve,
        examples=examples,
        embeddings=embeddings,
    )
    builder.add_edge("prepare", loop.wire(builder, END))
    return compile_graph(builder, "sacd", checkpointer)


def debias(
    text: str,
    *,
    options: Sequence[str] = (),
    context: str = "",
    model: str | BaseChatModel | None = None,
    **settings: Any,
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
    return cast(SacdOutput, graph.invoke({"question": text, "options": options, "context": context}))


@cache
def _default_graph() -> Graph:
    return create_sacd(checkpointer=False)


@dataclass(frozen=True)
class SacdLoop:
    detector: Detector
    selection: Selection
    rewriter: BaseChatModel | None
    max_iterations: int
    determination: bool
    analysis: bool
    fields: tuple[Field, ...]
    approve: bool

    @classmethod
    def of(
        cls,
        model: str | BaseChatModel | None = None,
        *,
        detector: str | DetectorFunction | None = None,
        threshold: float | None = None,
        types: Sequence[str] | None = None,
        max_iterations: int = 3,
        determination: bool = True,
        analysis: bool = True,
        debias_context: bool = False,
        approve: bool = False,
        examples: Mapping[str, Sequence[str]] | None = None,
        embeddings: Embeddings | None = None,
    ) -> "SacdLoop":
        require_count("max_iterations", max_iterations, MAX_ITERATIONS)
        chat = None if model is None else resolve_model(model)
        if detector is None and (chat is None or isinstance(chat, ChatMoLaCE)):
            detector, chat = "builtin", None  # small models neither find pressure nor rewrite it
        known_types = None if callable(detector) else [*BIAS_TYPES, *(name for name in examples or {} if name != CLEAN)]
        selection = make_selection(threshold, types, known_types)
        if detector == "llm" and not analysis and selection != Selection():
            raise InputError("With detector='llm', threshold and types need the analysis: leave analysis on.")
        found = make_detector("cascade" if detector is None else detector, chat, examples or {}, embeddings, threshold)
        rewriter = None if isinstance(found, CascadeDetector) else chat  # the cascade's one call rewrites too
        fields: tuple[Field, ...] = ("question", "context") if debias_context else ("question",)
        iterations = max_iterations if determination else 1
        return cls(found, selection, rewriter, iterations, determination, analysis, fields, approve)

    def wire(self, builder: Builder, then: str, limits: Limits | None = None) -> str:
        """Add the loop, leading on to the node `then`. Returns its first node."""
        if self.approve:
            builder.add_node("approve", _approve)
            builder.add_edge("approve", then)
            then = "approve"
        names = ["determine"] * self.determination + ["analyse"] * self.analysis + ["debias"]
        for name in names:
            builder.add_node(name, StepsNode(getattr(self, f"_{name}"), limits))
        if self.analysis:
            builder.add_edge("analyse", "debias")
        if self.determination:
            builder.add_conditional_edges("determine", _found_bias, {"biased": names[1], "clean": then})
            builder.add_conditional_edges("debias", self._goes_on, {"again": "determine", "done": then})
        else:
            builder.add_edge("debias", then)
        return names[0]

    def _passages(self, state: State) -> dict[Field, Passage]:
        task, first_pass = state["task"], state["iteration"] == 0
        passages: dict[Field, Passage] = {
            "question": Passage(task["question"], task["options"], "", bool(task["context"].strip()), first_pass),
            "context": Passage(task["context"], task["options"], task["question"], True, first_pass),
        }
        return {field: passages[field] for field in self.fields}

    def _detect(self, passage: Passage) -> Steps[list[Verdict]]:
        verdicts = yield from self.detector.determine(passage)
        # The paper's detector has no types or confidences to select by until its analysis.
        return verdicts if isinstance(self.detector, PromptedDetector) else self.selection.apply(verdicts)

    def _determine(self, state: State) -> Steps[Update]:
        passages, verdicts = self._passages(state), {}
        for field, passage in passages.items():
            verdicts[field] = yield from self._detect(passage)
        update: Update = {"verdicts": verdicts}
        if not any(verdict["biased"] for each in verdicts.values() for verdict in each):
            update |= _record(state, passages, verdicts, {field: {} for field in self.fields})
        return update

    def _stored_verdicts(self, state: State, field: Field, passage: Passage) -> Steps[list[Verdict]]:
        verdicts = state["verdicts"][field]
        if len(verdicts) == len(passage.sentences):
            return verdicts
        # The checkpoint is from a release that split this text into other sentences.
        return (yield from self.detector.analyse(passage, (yield from self._detect(passage))))

    def _determined(self, state: State, field: Field, passage: Passage) -> Steps[list[Verdict]]:
        """What determination found or, where it is ablated, what stands in for it."""
        if self.determination:
            return (yield from self._stored_verdicts(state, field, passage))
        if isinstance(self.detector, PromptedDetector):
            return [unbiased("llm") | {"biased": not sentence.protected} for sentence in passage.sentences]
        return (yield from self._detect(passage))

    def _analyse(self, state: State) -> Steps[Update]:
        verdicts = {}
        for field, passage in self._passages(state).items():
            found = yield from self.detector.analyse(passage, (yield from self._determined(state, field, passage)))
            if not self.determination:  # then analysis alone says which sentences matter
                found = [each | {"biased": bool(each["biases"])} for each in found]
            verdicts[field] = self.selection.apply(found)
        return {"verdicts": verdicts}

    def _debias(self, state: State) -> Steps[Update]:
        passages, verdicts, edits = self._passages(state), {}, {}
        for field, passage in passages.items():
            if self.analysis:
                verdicts[field] = yield from self._stored_verdicts(state, field, passage)
            else:
                determined = yield from self._determined(state, field, passage)
                verdicts[field] = [each | {"biases": {}} for each in determined]
            edits[field] = yield from choose_edits(passage, verdicts[field], self.rewriter)
        return _record(state, passages, verdicts, edits)

    def _goes_on(self, state: State) -> str:
        changed = any(each["before"] != each["after"] for each in state["iterations"][-len(self.fields) :])
        return "again" if changed and state["iteration"] < self.max_iterations else "done"


def _record(
    state: State,
    passages: Mapping[Field, Passage],
    verdicts: Mapping[Field, list[Verdict]],
    edits: Mapping[Field, dict[int, Edit]],
) -> Update:
    """The update that ends an iteration."""
    task, iteration = state["task"].copy(), state["iteration"] + 1
    iterations, findings, warnings = [], [], set()
    reported = {(each["field"], each["sentence"]) for each in state["findings"] if each["action"] == "kept"}
    for field, passage in passages.items():
        place = {"iteration": iteration, "field": field}
        task[field] = apply_edits(passage.text, passage.sentences, edits[field])
        judged = judged_sentences(passage, verdicts[field])
        iterations.append(place | {"before": passage.text, "after": task[field], "sentences": judged})
        findings += [
            finding | place
            for finding in findings_of(judged, edits[field])
            if finding["action"] != "kept" or (field, finding["sentence"]) not in reported
        ]
        warnings |= warnings_of(judged, field)
    return {
        "task": task,
        "iteration": iteration,
        "debiased_question": task["question"],
        "debiased_context": task["context"],
        "iterations": iterations,
        "findings": findings,
        "warnings": sorted(warnings - set(state["warnings"])),
    }


def _found_bias(state: State) -> str:
    return "biased" if any(verdict["biased"] for each in state["verdicts"].values() for verdict in each) else "clean"


def _approve(state: State) -> Update:
    original, proposed = state["original"]["question"], state["task"]["question"]
    if original == proposed:
        return {}
    request = {"kind": "rewrite", "original": original, "debiased_question": proposed, "findings": state["findings"]}
    while not isinstance(reply := interrupt(request), bool):
        if isinstance(reply, str) and 0 < len(reply.strip()) <= MAX_CHARACTERS:
            break
        request = request | {"error": "Resume with True, False or the question in your own words."}
    if reply is True:
        return {}
    question, note = (reply, "A person edited the question.") if reply else (original, "A person undid the debiasing.")
    return {"task": state["task"] | {"question": question}, "debiased_question": question, "warnings": [note]}
