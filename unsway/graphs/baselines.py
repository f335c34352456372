"""The methods in which one model answers alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from langchain_core.messages import AIMessage, HumanMessage

from unsway.agents.agent import Member
from unsway.agents.responses import respond, turn_of
from unsway.agents.shortening import shortened
from unsway.agents.speakers.protocol import AnswerFormat
from unsway.graphs.base import Builder
from unsway.graphs.chat import fitting, with_conversation
from unsway.graphs.conclusion import ENDINGS, Conclusion
from unsway.graphs.conversation.second_opinion import own_opinion, with_note
from unsway.graphs.debate.decision import decided, usage_by_agent
from unsway.graphs.debate.voting import Electorate
from unsway.graphs.nodes import InlineNode, StepsNode
from unsway.graphs.state import DebateState, MethodState
from unsway.prompts import baselines as prompts
from unsway.prompts.debate import DebatePrompts, under_review
from unsway.runtime.failures import ModelUnavailable
from unsway.runtime.replies import ending_of, visible_text
from unsway.runtime.speaker import Request
from unsway.runtime.steps import Steps
from unsway.types import Response, Task

Preparation = Literal["rewrite", "think", "attempt", "reflect"]


@dataclass(frozen=True)
class Solo:
    member: Member
    preparations: Sequence[Preparation]
    """The steps before the answer."""
    advice: str
    """Shown with the question."""
    rewriting: str
    """How the question is to be rewritten, by the step `rewrite`."""
    sends_turns: bool = False
    """Whether a conversation goes to the model as its messages, and not as the question's context."""

    @property
    def first_node(self) -> str:
        return self.preparations[0] if self.preparations else "answer"

    def add_to(self, builder: Builder) -> None:
        steps = {"rewrite": self._rewrite, "think": self._think, "attempt": self._attempt, "reflect": self._reflect}
        preparing: list[Any] = [(name, StepsNode(steps[name])) for name in self.preparations]
        builder.add_sequence([*preparing, ("answer", StepsNode(self._answer))])
        conclusion = Conclusion(self.member, DebatePrompts())
        builder.add_conditional_edges("answer", InlineNode(conclusion.route), ENDINGS)
        conclusion.add_to(builder)

    def _rewrite(self, state: MethodState) -> Steps[MethodState]:
        question = state["task"]["question"]
        reply = yield from self._write(prompts.rewriting(self.rewriting, question), max_tokens=16 + len(question) // 3)
        if ending_of(reply) != "complete" or not (rewritten := visible_text(reply)):
            return {"warnings": ["The model gave no whole rewrite, so the question was asked as it was."]}
        return {"task": state["task"] | {"question": rewritten}, "debiased_question": rewritten}

    def _think(self, state: MethodState) -> Steps[MethodState]:
        return {
            "notes": visible_text(
                (yield from self._write(prompts.think(with_conversation(state["task"]), prompts.STEP_BY_STEP)))
            )
        }

    def _attempt(self, state: MethodState) -> Steps[MethodState]:
        return {"notes": (yield from self._respond(state, AnswerFormat()))["text"]}

    def _reflect(self, state: MethodState) -> Steps[MethodState]:
        feedback = yield from self._write(
            prompts.think(with_conversation(state["task"]), under_review(state["notes"]), prompts.REFLECT)
        )
        return {"notes": f"{state['notes']}\n{visible_text(feedback)}"}

    def _answer(self, state: MethodState) -> Steps[DebateState]:
        response = yield from self._respond(state, AnswerFormat(with_reasons=False))
        turn = turn_of(self.member.name, 1, response, heard=[])
        electorate, answered = Electorate({self.member.name: 1}), state | {"turns": [turn]}
        outcome = electorate.count([turn], state["task"])[0] | decided(turn["answer"], "majority", answered)
        outcome |= {"confidence": electorate.confidence(turn["answer"], answered), "not_asked": {}}
        return outcome | {"turns": [turn], "stopped": "rounds", "usage_by_agent": usage_by_agent([turn])}

    def _respond(self, state: MethodState, answer_format: AnswerFormat) -> Steps[Response]:
        def notes(limit: int | None) -> str:
            return self.advice or prompts.own_notes(shortened(state["notes"], limit))

        metadata = {"role": "agent", "agent": self.member.name, "round": 1}
        member, task = self._in_conversation(state)
        if "context_afresh" in task and not member.speaker.may_run_tools:
            task = with_note(task, (yield from own_opinion(member, task, metadata, answer_format))["answer"])
        response = yield from respond(member, task, notes, metadata, answer_format)
        if response["abstained"] == "failed":
            raise ModelUnavailable(response["error"])
        return response

    def _in_conversation(self, state: MethodState) -> tuple[Member, Task]:
        task, messages = state["task"].copy(), state.get("messages", [])
        if not (self.sends_turns and task.pop("question_id", "") and isinstance(messages[-1], HumanMessage)):
            return self.member, with_conversation(state["task"])
        document = task["context"]
        earlier = fitting(messages, document)[:-1]
        first = next((at for at, message in enumerate(earlier) if isinstance(message, HumanMessage)), None)
        if document and first is not None:
            earlier[first], document = HumanMessage(f"{document}\n\n{earlier[first].text}"), ""
        return replace(self.member, opening=[*self.member.opening, *earlier]), task | {"context": document}

    def _write(self, prompt: str, **hints: int) -> Steps[AIMessage]:
        metadata = {"role": "notes", "agent": self.member.name}
        messages = [*self.member.opening, HumanMessage(prompt)]
        return (yield from self.member.speaker.say(Request(messages, metadata, hints=hints)))
