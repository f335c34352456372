"""Debate+'s misconception refutation: a critic lists a response's errors, then corrects it minimally."""

import re
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import HumanMessage
from langgraph.types import Send

from unsway.agents.agent import Member
from unsway.agents.turn import respond
from unsway.graphs.debate.budget import Budget
from unsway.graphs.debate.transcript import shortened, spelled_out
from unsway.graphs.state import State
from unsway.graphs.wiring import Builder, Quick, StepsNode, Update
from unsway.prompts import debate as prompts
from unsway.runtime.calls import ModelUnavailable, PromptTooLong, call_model, visible_text
from unsway.runtime.limits import Limits
from unsway.runtime.steps import Steps
from unsway.steering.chat import ChatMoLaCE

_SURE_ODDS = 4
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
        builder.add_node("choose_reviews", Quick())
        builder.add_node("refute", StepsNode(self._refute, self.limits))
        builder.add_node("correct", StepsNode(self._correct, self.limits))
        builder.add_conditional_edges(
            "choose_reviews", Quick(lambda state: self._work_left(state) or then), ["refute", "correct", then]
        )
        builder.add_edge("refute", "choose_reviews")
        builder.add_edge("correct", then)
        return "choose_reviews"

    def _work_left(self, state: State) -> list[Send]:
        if state["critiques"]:
            return [Send("correct", {"task": state["task"], **each}) for each in state["critiques"]]
        task, reviewed = state["task"], {(each["agent"], each["round"]) for each in state["corrections"]}
        places = sorted({each for pool in state["pools"].values() for each in pool})
        reviews: list[dict[str, Any]] = [
            {"task": task, "said": spelled_out(turn, task["options"])}
            | {"agent": turn["agent"], "round": turn["round"], "answer": turn["answer"]}
            for turn in (state["turns"][place] for place in places)
            if (turn["agent"], turn["round"]) not in reviewed
        ]
        affordable = (self.budget.calls_left(state) - self.budget.agents) / 2
        return [Send("refute", review) for count, review in enumerate(reviews, 1) if count <= affordable]

    def _refute(self, review: dict[str, Any]) -> Steps[Update]:
        try:
            errors = yield from self._find_errors(review)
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

    def _find_errors(self, review: dict[str, Any]) -> Steps[str]:
        if isinstance(self.critic.model, ChatMoLaCE):
            return (yield from self._second_opinion(review))
        prompt = prompts.review(review["task"], review["said"])
        errors = visible_text((yield from call_model(self.critic.model, [HumanMessage(prompt)], _metadata(review))))
        return "" if _NO_ERRORS.match(errors) else errors

    def _second_opinion(self, review: dict[str, Any]) -> Steps[str]:
        """Asked to find errors, a small model invents them and then overturns right answers.

        So it answers without seeing the turn, and objects only to an answer that it finds unlikely.
        """
        own = yield from respond(self.critic, review["task"], lambda limit: "", _metadata(review))
        if own["error"]:
            raise ModelUnavailable(own["error"])
        chances = own["probabilities"]
        if not chances or chances[own["answer"] or ""] < _SURE_ODDS * chances.get(review["answer"], 0):
            return ""
        return own["text"]


def _metadata(review: dict[str, Any]) -> dict[str, Any]:
    return {"role": "critic", "agent": review["agent"], "round": review["round"]}


def _record(review: dict[str, Any], reason: str, text: str | None = None, answer: str | None = None) -> Update:
    about = {"agent": review["agent"], "round": review["round"], "errors": review.get("errors")}
    return {"corrections": [about | {"text": text, "answer": answer, "reason": reason}]}
