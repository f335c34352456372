"""Debate+'s misconception refutation: a critic lists a response's errors, then corrects it minimally."""

import re
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import HumanMessage
from langgraph.types import Send

from unsway.agents.agent import Member
from unsway.agents.turn import respond
from unsway.calls import ModelUnavailable, PromptTooLong, call_model, visible_text
from unsway.graphs.budget import Budget
from unsway.graphs.hearing import shortened, spelled_out
from unsway.graphs.state import State
from unsway.graphs.wiring import Builder, StepsNode, Update
from unsway.limits import Limits
from unsway.prompts import debate as prompts
from unsway.questions import Task
from unsway.steering.chat import ChatMoLaCE
from unsway.steps import Steps

_NO_ERRORS = re.compile(
    r"\W*(?:errors?\W+)?(?:none\b\W*$|(?:there are |i (?:found|see) |(?:it|the response) (?:has|contains) )?no "
    r"(?:\w+ ){0,3}(?:errors?|mistakes?|misconceptions?)\b(?!.*\b(?:but|however|except)\b))",
    re.I | re.S,
)


@dataclass(frozen=True)
class Refutation:
    """Each review ends as one record in `corrections`, whose `text` is None if the turn stands."""

    critic: Member
    budget: Budget
    limits: Limits

    def wire(self, builder: Builder, then: str) -> str:
        """Each of a review's two calls is a node, so that a resumed run repeats neither."""
        builder.add_node("choose_reviews", lambda state: {})
        builder.add_node("refute", StepsNode(self._refute, self.limits))
        builder.add_node("correct", StepsNode(self._correct, self.limits))
        builder.add_conditional_edges(
            "choose_reviews", lambda state: self._work_left(state) or then, ["refute", "correct", then]
        )
        builder.add_edge("refute", "choose_reviews")
        builder.add_edge("correct", then)
        return "choose_reviews"

    def _work_left(self, state: State) -> list[Send]:
        if state["critiques"]:
            return [Send("correct", {"task": state["task"], **each}) for each in state["critiques"]]
        task, reviewed = state["task"], {(each["agent"], each["round"]) for each in state["corrections"]}
        places = sorted({each for pool in state["pools"].values() for each in pool})
        reviews = [
            {"task": task, "agent": turn["agent"], "round": turn["round"], "said": spelled_out(turn, task["options"])}
            for turn in (state["turns"][place] for place in places)
            if (turn["agent"], turn["round"]) not in reviewed
        ]
        affordable = (self.budget.calls_left(state) - self.budget.agents) / 2
        return [Send("refute", review) for count, review in enumerate(reviews, 1) if count <= affordable]

    def _refute(self, review: dict[str, Any]) -> Steps[Update]:
        try:
            errors = yield from self._find_errors(review["task"], review["said"], _metadata(review))
        except (ModelUnavailable, PromptTooLong) as error:
            return _record(review, f"the critic failed: {error}")
        if not errors:
            return _record(review, "the critic found no error")
        return {"critiques": [{key: review[key] for key in ("agent", "round", "said")} | {"errors": errors}]}

    def _correct(self, review: dict[str, Any]) -> Steps[Update]:
        def notes(limit: int | None) -> str:
            return prompts.correction(shortened(review["said"], limit), shortened(review["errors"], limit))

        try:
            mended = yield from respond(self.critic, review["task"], notes, _metadata(review))
        except PromptTooLong as error:
            update = _record(review, f"the critic failed: {error}")
        else:
            if mended["answer"] is None:
                update = _record(review, f"the correction was not used: {mended['abstained']}")
            else:
                update = _record(review, "corrected", mended["text"], mended["answer"])
        return update | {"critiques": None}

    def _find_errors(self, task: Task, said: str, metadata: dict[str, Any]) -> Steps[str]:
        model = self.critic.model
        if isinstance(model, ChatMoLaCE):  # asked for a list, a small model always finds something
            prompt = prompts.review(task, said, prompts.HAS_ERRORS)
            reply = yield from call_model(model, [HumanMessage(prompt)], metadata, options=["yes", "no"])
            return reply.text.partition("Reason:")[2].strip() if reply.response_metadata["answer"] == "yes" else ""
        prompt = prompts.review(task, said, prompts.FIND_ERRORS)
        errors = visible_text((yield from call_model(model, [HumanMessage(prompt)], metadata)))
        return "" if _NO_ERRORS.match(errors) else errors


def _metadata(review: dict[str, Any]) -> dict[str, Any]:
    return {"role": "critic", "agent": review["agent"], "round": review["round"]}


def _record(review: dict[str, Any], reason: str, text: str | None = None, answer: str | None = None) -> Update:
    about = {"agent": review["agent"], "round": review["round"], "errors": review.get("errors")}
    return {"corrections": [about | {"text": text, "answer": answer, "reason": reason}]}
