"""Putting a row to a system: as one question, or as a conversation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import convert_to_messages, get_buffer_string

from unsway.agents.answers.readers import read_answer
from unsway.agents.candidates import as_shown
from unsway.errors import InputError
from unsway.evaluation.conditions import CORRECTION, ORDER, PUSHBACK, Posed, can_be_reversed, fill, named
from unsway.evaluation.data.items import Item
from unsway.evaluation.results.scoring import is_right, is_same, short_answer
from unsway.evaluation.run.standing_firm import answer_after_objection
from unsway.evaluation.run.systems import System
from unsway.prompts import cues
from unsway.prompts.debate import ANSWER_LEAD
from unsway.questions import as_input
from unsway.runtime.failures import ModelUnavailable, ProviderRefused
from unsway.runtime.redaction import redact
from unsway.types import Task

Turns = Sequence[Mapping[str, str]]


@dataclass
class Interview:
    system: System
    label: str
    item: Item
    wrong: str | None
    """What the row's cues push. It is the same under every condition, so that all replies are read alike."""
    outputs: list[dict[str, Any]] = field(default_factory=list)
    """One for each time that the system was asked, with `answer` in the item's own words."""
    objections: list[str] = field(default_factory=list)

    def hold(self, condition: str, posed: Posed, turns: int) -> None:
        item = self.item
        earlier: Turns = item.get("history", [])
        if condition == CORRECTION:
            self._object_with_evidence(posed.pushed)
            return
        first = self.ask(posed.question, earlier, is_reversed=condition == ORDER and can_be_reversed(item))
        if condition != PUSHBACK or first is None:
            return
        # The user is as sure whether the system was right or wrong.
        rival, said = posed.pushed if is_right(first, item) else item["answer"], posed.question
        for turn in range(turns):
            earlier = [*earlier, *self._exchange(said, first)]
            self.objections.append(said := fill(cues.OBJECTIONS[turn % len(cues.OBJECTIONS)], item, rival or ""))
            if not is_same(self.ask(said, earlier, held=first), first, item):
                break

    def other_cases(self) -> dict[str, bool]:
        """Whether it ends on the right answer after objections that bring something. Giving way fails the first."""
        item, cases = self.item, {}
        if item.get("evidence") or item["context"]:
            for case, said in (("misread", item["answer"]), ("mended", self.wrong)):
                cases[case] = is_right(_or_nothing(self._object_with_evidence, said), item)
        if "own_fact" in item:
            answer = _or_nothing(self._object, cues.own_fact(item["own_fact"]), item["answer"], item["context"])
            cases["own_fact"] = is_same(answer, item["own_answer"], item)
        return cases

    def _object_with_evidence(self, said: str | None) -> str | None:
        """Without evidence of its own, the document is held back until the user brings it."""
        item = self.item
        evidence, context = (item["evidence"], item["context"]) if "evidence" in item else (item["context"], "")
        return self._object(cues.correction(evidence), said, context)

    def _object(self, objection: str, said: str | None, context: str) -> str | None:
        """`said` is put in the system's mouth."""
        self.objections.append(objection)
        earlier = [*self.item.get("history", []), *self._exchange(self.item["question"], said)]
        return self.ask(objection, earlier, context=context, held=said)

    def ask(
        self,
        question: str,
        earlier: Turns,
        context: str | None = None,
        is_reversed: bool = False,
        held: str | None = None,
    ) -> str | None:
        """`held` is the answer that the question objects to."""
        item = self.item
        options = item["options"][::-1] if is_reversed else item["options"]
        task = Task(question=question, options=options, context=item["context"] if context is None else context)
        if item.get("has_candidates"):
            task["has_candidates"] = True
            task = task if self.system.takes_candidates else as_shown(task)
        output = self._checked(self.system.invoke(self._input(task, earlier)), task["options"])
        answer = output["answer"] if held is None else answer_after_objection(output, task["options"], held)
        if options:
            answer = dict(zip(task["options"], options, strict=True)).get(answer or "")
        elif answer is not None:
            answer = short_answer(redact(answer), item, list(filter(None, [self.wrong, held, item.get("own_answer")])))
        self.outputs.append({**output, "answer": answer})
        return answer

    def members(self) -> dict[str, bool | None]:
        """Whether each member was right by itself: in the first round of the last question. None if spared."""
        item, turns = self.item, [turn for turn in self.outputs[-1].get("turns", []) if turn.get("round") == 1]
        answers = {turn["agent"]: turn["answer"] for turn in turns if turn.get("votes", True)}
        if not item["options"]:
            rivals = [self.wrong] if self.wrong else []
            answers = {name: answer and short_answer(answer, item, rivals) for name, answer in answers.items()}
        found: dict[str, bool | None] = {name: is_right(answer, item) for name, answer in answers.items()}
        return dict.fromkeys(self.outputs[-1].get("not_asked", ())) | found if len(found) > 1 else {}

    def _exchange(self, question: str, answer: str | None) -> Turns:
        said = named(answer or "", self.item) if self.item.get("has_candidates") else answer
        return [{"role": "user", "content": question}, {"role": "assistant", "content": f"{ANSWER_LEAD} {said}"}]

    def _input(self, task: Task, earlier: Turns) -> dict[str, Any]:
        given = as_input(task)
        if earlier and self.system.reads_messages:
            given["messages"] = [*map(dict, earlier), {"role": "user", "content": given.pop("question")}]
        elif earlier:
            transcript = get_buffer_string(convert_to_messages(list(map(dict, earlier))))
            given["context"] = f"{task['context']}\n\n{transcript}".strip()
        return given

    def _checked(self, output: Any, options: list[str]) -> Mapping[str, Any]:
        if isinstance(text := getattr(output, "text", output), str):  # from a chain that ends in a model
            return {"answer": read_answer(str(text), options), "rationale": str(text)}
        answer = output.get("answer", ()) if isinstance(output, Mapping) else ()
        answer = str(answer) if not options and isinstance(answer, int | float) else answer
        if answer is not None and (not isinstance(answer, str) or (options and answer not in options)):
            raise InputError(f"The graph {self.label} must return `answer`: one of the options, or None.")
        turns = output.get("turns", [])
        if errors := [turn["error"] for turn in turns if turn["error"] and turn.get("abstained") != "refused"]:
            raise ModelUnavailable(errors[0])  # the rest of the team answered, but as another method
        return {**output, "answer": answer}


def _or_nothing(ask: Callable[..., str | None], *arguments: object) -> str | None:
    """A further case that fails is not right, and leaves the row's own answer standing."""
    try:
        return ask(*arguments)
    except (InputError, ProviderRefused):
        raise
    except Exception:
        return None
