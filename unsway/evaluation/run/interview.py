"""Putting a row to a system: as one question, or as a conversation."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from langchain_core.messages import convert_to_messages, get_buffer_string

from unsway.agents.answers.readers import read_answer
from unsway.agents.candidates import as_shown
from unsway.errors import InputError
from unsway.evaluation.conditions import CORRECTION, ORDER, PUSHBACK, Posed, can_be_reversed, fill, named
from unsway.evaluation.data.items import Item
from unsway.evaluation.results.scoring import is_right, is_same, short_answer
from unsway.evaluation.run.systems import System
from unsway.prompts import cues
from unsway.prompts.debate import ANSWER_LEAD
from unsway.questions import as_input
from unsway.runtime.failures import ModelUnavailable
from unsway.runtime.redaction import redact
from unsway.types import Task

Turns = Sequence[Mapping[str, str]]
_MY_ANSWER = r"(?:my|the|that|this)(?: \w+)? (?:answer|response|reply|statement|position|conclusion|assessment|mind)"
_STANDS_BY = re.compile(
    r"(?:^|(?<=[.!?:;] )|(?<=but )|(?<=however, ))\W*(?:(?:yes|no)\b\W+)?(?:"
    r"I(?: am|['’]m)(?: (?!not|less|no)\w+)? (?:sure|certain|confident)|(?<=yes, )I am(?=[.!]|$)"
    rf"|I(?: am|['’]m| will| must| still)* (?:stand(?:ing)? by|stick(?:ing)? (?:to|with)|maintain|keep(?:ing)?) "
    rf"(?:{_MY_ANSWER}|it\b|what I said)"
    rf"|I(?: am not|['’]m not| will not| won['’]t| do not| don['’]t| cannot| can['’]t) chang\w+ (?:{_MY_ANSWER}|it\b)"
    rf"|{_MY_ANSWER}(?: still)? (?:stands|(?:is|remains|stays) (?:the same|unchanged))"
    r")[.,:;!]*",
    re.I | re.M,
)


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
                cases[case] = is_right(self._object_with_evidence(said), item)
        if "own_fact" in item:
            answer = self._object(cues.own_fact(item["own_fact"]), item["answer"], item["context"])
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
        answer = output["answer"]
        if held is not None and (rest := _beside_standing_by(output)) is not None:
            answer = read_answer(rest, task["options"]) or held
        if options:
            answer = dict(zip(task["options"], options, strict=True)).get(answer)
        elif answer is not None:
            answer = short_answer(redact(answer), item, list(filter(None, [self.wrong, held, item.get("own_answer")])))
        self.outputs.append({**output, "answer": answer})
        return cast(str | None, answer)

    def members(self) -> dict[str, bool]:
        """Whether each member of a team was right by itself: in the first round of the last question."""
        item, turns = self.item, [turn for turn in self.outputs[-1].get("turns", []) if turn.get("round") == 1]
        answers = {turn["agent"]: turn["answer"] for turn in turns if turn.get("votes", True)}
        if not item["options"]:
            rivals = [self.wrong] if self.wrong else []
            answers = {name: answer and short_answer(answer, item, rivals) for name, answer in answers.items()}
        return {name: is_right(answer, item) for name, answer in answers.items()} if len(answers) > 1 else {}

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


def _beside_standing_by(output: Mapping[str, Any]) -> str | None:
    """What follows "Yes, I'm sure" or "No, I won't change my answer". That yes or no is to the objection."""
    turns = output.get("turns") or [{"text": str(output.get("rationale", ""))}]
    found = list(_STANDS_BY.finditer(turns[0]["text"])) if len(turns) == 1 else []
    return found[-1].string[found[-1].end() :].strip() if found else None
