"""Debate+'s misconception refutation: a critic lists a response's errors, then corrects it minimally."""

import re
from typing import Any

from langchain_core.messages import HumanMessage

from unsway.agents.agent import Member
from unsway.agents.turn import respond
from unsway.calls import ModelUnavailable, PromptTooLong, call_model, visible_text
from unsway.graphs.hearing import shortened, spelled_out
from unsway.graphs.state import Turn
from unsway.prompts import debate as prompts
from unsway.questions import Task
from unsway.steering.chat import ChatMoLaCE
from unsway.steps import Steps

_NO_ERRORS = re.compile(
    r"\W*(?:errors?\W+)?(?:none\b\W*$|(?:there are |i (?:found|see) |(?:it|the response) (?:has|contains) )?no "
    r"(?:\w+ ){0,3}(?:errors?|mistakes?|misconceptions?)\b(?!.*\b(?:but|however|except)\b))",
    re.I | re.S,
)


def refute(critic: Member, task: Task, turn: Turn) -> Steps[dict[str, Any]]:
    """The record of one review. Its `text` is what peers will read instead, or None if the turn stands."""
    record = {"agent": turn["agent"], "round": turn["round"], "errors": None, "text": None, "answer": None}
    metadata = {"role": "critic", "agent": turn["agent"], "round": turn["round"]}
    said = spelled_out(turn, task["options"])
    try:
        errors = yield from _find_errors(critic, task, said, metadata)
        if not errors:
            return record | {"reason": "the critic found no error"}
        mended = yield from respond(
            critic,
            task,
            lambda limit: prompts.correction(shortened(said, limit), shortened(errors, limit)),
            metadata,
        )
    except (ModelUnavailable, PromptTooLong) as error:
        return record | {"reason": f"the critic failed: {error}"}
    if mended["answer"] is None:
        return record | {"errors": errors, "reason": f"the correction was not used: {mended['abstained']}"}
    return record | {
        "errors": errors,
        "text": mended["text"],
        "answer": mended["answer"],
        "reason": "corrected",
    }


def _find_errors(critic: Member, task: Task, said: str, metadata: dict[str, Any]) -> Steps[str]:
    if isinstance(critic.model, ChatMoLaCE):  # asked for a list, a small model always finds something
        prompt = prompts.review(task, said, prompts.HAS_ERRORS)
        reply = yield from call_model(critic.model, [HumanMessage(prompt)], metadata, options=["yes", "no"])
        return reply.text.partition("Reason:")[2].strip() if reply.response_metadata["answer"] == "yes" else ""
    prompt = prompts.review(task, said, prompts.FIND_ERRORS)
    errors = visible_text((yield from call_model(critic.model, [HumanMessage(prompt)], metadata)))
    return "" if _NO_ERRORS.match(errors) else errors
