"""Debate+'s misconception refutation: a critic lists a response's errors, then corrects it minimally."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NotRequired, cast

from langchain_core.messages import HumanMessage
from langgraph.types import Send

from unsway.agents.agent import Member
from unsway.agents.candidates import as_shown
from unsway.agents.responses import no_notes, respond
from unsway.agents.shortening import shortened
from unsway.agents.speakers.protocol import AnswerFormat, format_for
from unsway.graphs.chat import with_conversation
from unsway.graphs.debate.budget import Budget, calls_per_round
from unsway.graphs.debate.transcript import spelled_out
from unsway.graphs.state import Critique, DebateState, turn_key
from unsway.runtime.failures import ModelUnavailable, PromptTooLong
from unsway.runtime.replies import ending_of, visible_text
from unsway.runtime.speaker import Request
from unsway.runtime.steps import Steps
from unsway.types import Correction, Task, TurnId

_SURE_ODDS = 4
_CALLS_PER_REVIEW = 2
_NO_ERRORS = re.compile(
    r"\W*(?:errors?\W+)?(?:none\b\W*$|(?:there are |i (?:found|see) |(?:it|the response) (?:has|contains) )?no "
    r"(?:\w+ ){0,3}(?:errors?|mistakes?|misconceptions?)\b(?!.*\b(?:but|however|except)\b))",
    re.I | re.S,
)


class Review(TurnId):
    """A turn on the critic's desk: with its `answer` to be refuted, with its `errors` to be corrected."""

    task: Task
    said: str
    answer: NotRequired[str | None]
    errors: NotRequired[str]


@dataclass(frozen=True)
class Refutation:
    """Each review ends as one record in `corrections`, whose `text` is None if the turn stands."""

    critic: Member
    answer_format: AnswerFormat
    budget: Budget

    def work_left(self, state: DebateState) -> list[Send]:
        task = state["task"]
        if critiques := state["critiques"]:
            return self._sent("correct", [{"task": task, **critique} for critique in critiques], state)
        reviewed = set(map(turn_key, state["corrections"]))
        to_be_heard = [state["turns"][place] for place in sorted(set().union(*state["pools"].values()))]
        reviews = [
            Review(
                task=task,
                said=spelled_out(turn, task),
                agent=turn["agent"],
                round=turn["round"],
                answer=turn["answer"],
            )
            for turn in to_be_heard
            if turn_key(turn) not in reviewed and turn.get("votes", True)
        ]
        affordable = (self.budget.calls_left(state) - calls_per_round(state)) / _CALLS_PER_REVIEW
        return self._sent("refute", [review for count, review in enumerate(reviews, 1) if count <= affordable], state)

    def _sent(self, node: str, reviews: Sequence[Mapping[str, object]], state: DebateState) -> list[Send]:
        shares = self.budget.shares(state, [True] * len(reviews), reserved=calls_per_round(state))
        return [Send(node, {**review, "allowance": share}) for review, share in zip(reviews, shares, strict=True)]

    def refute(self, review: Review) -> Steps[DebateState]:
        find_errors = self._listed_errors if self.critic.speaker.follows_instructions else self._second_opinion
        try:
            errors = yield from find_errors(review | {"task": with_conversation(review["task"])})
        except (ModelUnavailable, PromptTooLong) as error:
            return _record(review, f"the critic failed: {error}")
        if not errors:
            return _record(review, "the critic found no error")
        critique = Critique(agent=review["agent"], round=review["round"], said=review["said"], errors=errors)
        return {"critiques": [critique]}

    def correct(self, review: Review) -> Steps[DebateState]:
        def notes(limit: int | None) -> str:
            said, errors = shortened(review["said"], limit), shortened(review["errors"], limit)
            return self.answer_format.prompts.correction(said, errors)

        answer_format = replace(format_for(review["task"], self.answer_format), candidate_orders=[0])
        try:
            mended = yield from respond(
                self.critic, with_conversation(review["task"]), notes, _metadata(review), answer_format
            )
        except PromptTooLong as error:
            update = _record(review, f"the critic failed: {error}")
        else:
            if mended["abstained"]:
                update = _record(review, f"the correction was not used: {mended['abstained']}")
            else:
                update = _record(review, "corrected", mended["text"], mended["answer"])
        return cast(DebateState, {**update, "critiques": None})  # None empties the list

    def _listed_errors(self, review: Review) -> Steps[str]:
        asked = self.answer_format.prompts.review(as_shown(review["task"]), review["said"])
        prompt = "\n\n".join(filter(None, [self.critic.persona, asked]))
        reply = yield from self.critic.speaker.say(Request([HumanMessage(prompt)], _metadata(review)))
        if (ending := ending_of(reply)) != "complete":
            raise ModelUnavailable(f"its reply was {ending}")
        errors = visible_text(reply)
        return "" if _NO_ERRORS.match(errors) else errors

    def _second_opinion(self, review: Review) -> Steps[str]:
        """Answer without seeing the turn, and object only to an answer that seems unlikely.

        Asked to find errors, a small model invents them and then overturns right answers.
        """
        if not review["task"]["options"]:
            return ""  # it has no probabilities to go by
        answer_format = format_for(review["task"], self.answer_format)
        own = yield from respond(self.critic, review["task"], no_notes, _metadata(review), answer_format)
        if own["error"]:
            raise ModelUnavailable(own["error"])
        chances = own["probabilities"]
        if not chances or max(chances.values()) < _SURE_ODDS * chances.get(review["answer"] or "", 0):
            return ""
        return own["text"]


def _metadata(review: Review) -> dict[str, str | int]:
    return {"role": "critic", "agent": review["agent"], "round": review["round"]}


def _record(review: Review, reason: str, text: str | None = None, answer: str | None = None) -> DebateState:
    agent, number = turn_key(review)
    errors = review.get("errors")
    return {
        "corrections": [Correction(agent=agent, round=number, errors=errors, text=text, answer=answer, reason=reason)]
    }
