"""What follows a decision that is not sure enough, or tied: no answer, a person, or one stronger agent."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from langgraph.types import interrupt

from unsway.agents.agent import Member
from unsway.agents.responses import no_notes, respond, turn_of
from unsway.agents.speakers.protocol import AnswerFormat, format_for
from unsway.graphs.chat import with_conversation
from unsway.graphs.debate.budget import Budget
from unsway.graphs.debate.decision import decided, reasons_in
from unsway.graphs.debate.voting import Electorate
from unsway.graphs.state import DebateState, as_decided
from unsway.runtime.steps import Steps
from unsway.types import DecidedBy


@dataclass(frozen=True)
class Doubt:
    electorate: Electorate
    min_confidence: float | None
    when_unsure: Literal["ask"] | Member | None
    answer_format: AnswerFormat
    budget: Budget

    def withholding(
        self, decide: Callable[[DebateState], Steps[DebateState]], state: DebateState
    ) -> Steps[DebateState]:
        """A run that pauses for a person shows its state as its output, so a doubted answer is never put there."""
        outcome = yield from decide(state)
        if not self.is_unsure(outcome):
            return outcome
        return outcome | decided(None, "majority", as_decided(state)) | {"withheld": outcome["answer"]}

    def is_unsure(self, state: DebateState) -> bool:
        return self.min_confidence is not None and (state["confidence"] or 0) < self.min_confidence

    def escalate(self, state: DebateState) -> Steps[DebateState]:
        doubt = f"The team's confidence of {state['confidence'] or 0:.2f} is below {self.min_confidence:g}"
        if self.when_unsure == "ask":
            return self._settled(_ask_person("unsure", state), "person", state) | {
                "warnings": [f"{doubt}, so a person decided."]
            }
        if self.when_unsure is None:
            return {"warnings": [f"{doubt}, so there is no answer."]}
        if self.budget.calls_left(state) < 1:
            return {"stopped": "budget", "warnings": [f"{doubt}, and no budget was left for {self.when_unsure.name}."]}
        # It hears nobody, so the members' mistakes cannot sway it.
        name, number, task = self.when_unsure.name, state["round"] + 1, with_conversation(state["task"])
        metadata = {"role": "agent", "agent": name, "round": number}
        response = yield from respond(self.when_unsure, task, no_notes, metadata, format_for(task, self.answer_format))
        asked: DebateState = {
            "turns": [turn_of(name, number, response, heard=[])],
            "usage_by_agent": state["usage_by_agent"] | {name: response["usage"]},
            "not_asked": {other: why for other, why in state["not_asked"].items() if other != name},
        }
        if response["answer"] is None:
            cause = response["error"] or response["abstained"]
            return asked | {"warnings": [f"{doubt}, and {name} gave no answer ({cause})."]}
        settled = self._settled(response["answer"], "escalation", state) | asked
        return settled | {"rationale": reasons_in(response["text"]) or settled["rationale"] or response["text"]}

    def break_tie(self, state: DebateState) -> DebateState:
        return self._settled(_ask_person("tie", state), "person", state) | {"warnings": ["A person broke the tie."]}

    def _settled(self, answer: str, how: DecidedBy, state: DebateState) -> DebateState:
        counted = as_decided(state)
        return decided(answer, how, counted) | {"confidence": self.electorate.confidence(answer, counted)}


def _ask_person(kind: str, state: DebateState) -> str:
    """To an open question that the team is unsure of, the person may give an answer of their own."""
    task = state["task"]
    choices = task["options"] or list(state["votes"])
    is_open = kind == "unsure" and not task["options"]
    request: dict[str, object] = {
        "kind": kind,
        "question": task["question"],
        "votes": state["votes"],
        "choices": choices,
    }
    if kind == "unsure":
        request |= {"answer": state["withheld"], "confidence": state["confidence"], "is_open": is_open}
    while not (isinstance(answer := interrupt(request), str) and (answer in choices or (is_open and answer.strip()))):
        request = request | {"error": f"{answer!r:.80} is not one of the choices."}
    return answer
