"""SACD: determination, analysis and debiasing, in a loop until the prompt stops changing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langgraph.graph import END
from langgraph.types import Checkpointer, interrupt

from unsway.agents.models import resolve_model
from unsway.bias.detectors import make_detector
from unsway.bias.prompted import PromptedDetector
from unsway.bias.rewriting import Edit, apply_edits, debias
from unsway.bias.sentences import Sentence, split_sentences
from unsway.bias.verdict import Detector, DetectorFunction, Verdict, unbiased
from unsway.errors import require_count
from unsway.graphs.state import SacdOutput, State
from unsway.graphs.wiring import Builder, Graph, StepsNode, Update, compile_graph, new_graph
from unsway.limits import Limits
from unsway.questions import MOST_CHARACTERS
from unsway.steering.chat import ChatMoLaCE
from unsway.steps import Steps

Field = Literal["question", "context"]
MOST_ITERATIONS = 20


def create_sacd(
    model: str | BaseChatModel | None = None,
    *,
    detector: str | DetectorFunction | None = None,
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
        detector: "builtin", "llm" (the paper's), "cascade" (the model is asked about doubtful sentences
            only), or a function from sentences to one `{bias type: confidence}` each. The default is
            "cascade" with a remote model and "builtin" otherwise.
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


@dataclass(frozen=True)
class SacdLoop:
    detector: Detector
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
        max_iterations: int = 3,
        determination: bool = True,
        analysis: bool = True,
        debias_context: bool = False,
        approve: bool = False,
        examples: Mapping[str, Sequence[str]] | None = None,
        embeddings: Embeddings | None = None,
    ) -> "SacdLoop":
        require_count("max_iterations", max_iterations, MOST_ITERATIONS)
        chat = None if model is None else resolve_model(model)
        if detector is None and (chat is None or isinstance(chat, ChatMoLaCE)):
            detector, chat = "builtin", None  # small models neither find pressure nor rewrite it
        found = make_detector("cascade" if detector is None else detector, chat, examples or {}, embeddings)
        fields: tuple[Field, ...] = ("question", "context") if debias_context else ("question",)
        return cls(found, chat, max_iterations if determination else 1, determination, analysis, fields, approve)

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

    def _sentences(self, state: State) -> Iterator[tuple[Field, list[Sentence]]]:
        return ((field, split_sentences(state["task"][field], state["task"]["options"])) for field in self.fields)

    def _determine(self, state: State) -> Steps[Update]:
        verdicts = {}
        for field, sentences in self._sentences(state):
            verdicts[field] = yield from self.detector.determine(sentences)
        update: Update = {"verdicts": verdicts}
        if not any(verdict["biased"] for each in verdicts.values() for verdict in each):
            update |= self._record(state, verdicts, {field: {} for field in self.fields})
        return update

    def _verdicts(self, state: State, field: Field, sentences: list[Sentence]) -> Steps[list[Verdict]]:
        """What determination found or, where it is ablated, what stands in for it."""
        if self.determination:
            return state["verdicts"][field]
        if isinstance(self.detector, PromptedDetector):
            return [unbiased("llm") | {"biased": not sentence.protected} for sentence in sentences]
        return (yield from self.detector.determine(sentences))

    def _analyse(self, state: State) -> Steps[Update]:
        verdicts = {}
        for field, sentences in self._sentences(state):
            found = yield from self.detector.analyse(sentences, (yield from self._verdicts(state, field, sentences)))
            if not self.determination:  # then analysis alone says which sentences matter
                found = [each | {"biased": bool(each["biases"])} for each in found]
            verdicts[field] = found
        return {"verdicts": verdicts}

    def _debias(self, state: State) -> Steps[Update]:
        verdicts, edits = {}, {}
        for field, sentences in self._sentences(state):
            if self.analysis:
                verdicts[field] = state["verdicts"][field]
            else:
                verdicts[field] = [
                    each | {"biases": {}} for each in (yield from self._verdicts(state, field, sentences))
                ]
            beside = field == "context" or bool(state["task"]["context"].strip())
            edits[field] = yield from debias(
                sentences, verdicts[field], state["task"]["options"], beside, self.rewriter
            )
        return self._record(state, verdicts, edits)

    def _record(
        self, state: State, verdicts: Mapping[Field, list[Verdict]], edits: Mapping[Field, dict[int, Edit]]
    ) -> Update:
        task, iteration = state["task"].copy(), state["iteration"] + 1
        iterations, findings = [], []
        reported = {(each["field"], each["sentence"]) for each in state["findings"] if each["action"] == "kept"}
        for field, sentences in self._sentences(state):
            place = {"iteration": iteration, "field": field}
            judged: list[dict[str, Any]] = [
                {"sentence": each.text, "start": each.start, "end": each.end, **verdict}
                for each, verdict in zip(sentences, verdicts[field], strict=True)
            ]
            before, task[field] = task[field], apply_edits(task[field], sentences, edits[field])
            iterations.append(place | {"before": before, "after": task[field], "sentences": judged})
            for index, edit in edits[field].items():
                unsuspected = not judged[index]["confidence"] and not judged[index]["biases"] and "rejected" not in edit
                if edit["action"] != "kept" or not (unsuspected or (field, judged[index]["sentence"]) in reported):
                    findings.append({key: judged[index][key] for key in _FINDING} | place | dict(edit))
        errors = {verdict["error"] for each in verdicts.values() for verdict in each if "error" in verdict}
        return {
            "task": task,
            "iteration": iteration,
            "debiased_question": task["question"],
            "debiased_context": task["context"],
            "iterations": iterations,
            "findings": findings,
            "warnings": sorted(errors - set(state["warnings"])),
        }

    def _goes_on(self, state: State) -> str:
        changed = any(each["before"] != each["after"] for each in state["iterations"][-len(self.fields) :])
        return "again" if changed and state["iteration"] < self.max_iterations else "done"


_FINDING = ("sentence", "start", "end", "biases", "confidence", "spans", "source")


def _found_bias(state: State) -> str:
    return "biased" if any(verdict["biased"] for each in state["verdicts"].values() for verdict in each) else "clean"


def _approve(state: State) -> Update:
    original, proposed = state["original"]["question"], state["task"]["question"]
    if original == proposed:
        return {}
    request = {"kind": "rewrite", "original": original, "debiased_question": proposed, "findings": state["findings"]}
    while not isinstance(reply := interrupt(request), bool):
        if isinstance(reply, str) and 0 < len(reply.strip()) <= MOST_CHARACTERS:
            break
        request = request | {"error": "Resume with True, False or the question in your own words."}
    if reply is True:
        return {}
    question, note = (reply, "A person edited the question.") if reply else (original, "A person undid the debiasing.")
    return {"task": state["task"] | {"question": question}, "debiased_question": question, "warnings": [note]}
