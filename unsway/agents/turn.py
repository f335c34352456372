"""One agent answers once."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.messages.utils import count_tokens_approximately
from typing_extensions import TypedDict

from unsway.agents.agent import Member
from unsway.agents.reading.confidence import read_confidence
from unsway.agents.reading.readers import read_answer
from unsway.prompts import debate as prompts
from unsway.prompts.ballot import showings
from unsway.prompts.options import labels_of, rotated
from unsway.questions import Task
from unsway.runtime.calls import ModelUnavailable, PromptTooLong, call_model, visible_text, was_cut, was_refused
from unsway.runtime.steps import Steps, blocking
from unsway.steering.chat import ChatMoLaCE

_SHORTEST_QUOTE = 40
_OVERFLOW_CUTS = 3
_STEERING = ("layer", "gate", "alphas", "weights")

Notes = Callable[[int | None], str]
"""Writes what the agent reads besides the question, with each quoted text cut to a number of characters."""


class Response(TypedDict):
    text: str
    answer: str | None
    abstained: str | None
    """Why there is no answer: empty, refused, cut, unclear or failed."""
    confidence: float | None
    probabilities: dict[str, float] | None
    steering: dict[str, Any] | None
    trimmed: int | None
    """The number of characters that each quoted text was cut to, to fit the window."""
    error: str | None
    usage: dict[str, int]


@dataclass(frozen=True)
class Manner:
    """How the answer is asked for."""

    shift: int = 0
    """Rotates the options."""
    with_confidence: bool = False
    reasons: bool = True


def respond(
    member: Member, task: Task, notes: Notes, metadata: dict[str, Any], manner: Manner | None = None
) -> Steps[Response]:
    manner = manner or Manner()
    options = task["options"]
    shown = rotated(options, manner.shift)
    closing, settings = _request(member, task, shown, manner)

    def write(limit: int | None) -> str:
        return prompts.body(task, notes(limit), member.persona) + closing

    if isinstance(member.model, ChatMoLaCE) and member.model.alpha is None and notes(None):
        # Steered against its peers, an agent would turn on a team that is right.
        settings["lean_of"] = prompts.body(task)
    limit = None
    if notes(None) != notes(_SHORTEST_QUOTE) and _knows_window(member):
        limit = yield from blocking(_fitting_limit, member, task, write)
    for cuts_left in reversed(range(_OVERFLOW_CUTS + 1)):
        lead = [AIMessage(prompts.ANSWER_LEAD)] if "stop" in settings else []
        try:
            reply = yield from call_model(member.model, [HumanMessage(write(limit)), *lead], metadata, **settings)
            break
        except ModelUnavailable as error:
            return _blank("failed") | {"error": str(error)}
        except PromptTooLong:
            shorter = _shorter(write, limit, 3)
            if not cuts_left or shorter is None:
                raise
            limit = shorter
    return _read(reply, shown, bool(lead)) | {"trimmed": limit}


def usage_of(reply: AIMessage) -> dict[str, int]:
    counted: Any = reply.usage_metadata or {}
    return {key: counted.get(key, 0) for key in ("input_tokens", "output_tokens")} | {"calls": 1}


def _request(member: Member, task: Task, shown: list[str], manner: Manner) -> tuple[str, dict[str, Any]]:
    if not isinstance(member.model, ChatMoLaCE):
        reasoning = prompts.BRIEF_REASONS if manner.reasons else ""
        return prompts.reply_format(shown, bool(labels_of(shown)), manner.with_confidence, reasoning), {}
    # A small model cannot be trusted with a format: its options are scored, or its reply is begun for it.
    if not shown:
        return "", {"stop": ["\n\n"]}
    settings = {"options": task["options"], "prior_question": task["question"] if task["context"] else None}
    return "", settings | ({} if manner.reasons else {"max_tokens": 0})


def _knows_window(member: Member) -> bool:
    profile = member.model.profile or {}
    return bool(member.context_window or isinstance(member.model, ChatMoLaCE) or profile.get("max_input_tokens"))


def _fitting_limit(member: Member, task: Task, write: Callable[[int | None], str]) -> int | None:
    model = member.model
    if isinstance(model, ChatMoLaCE):
        window = member.context_window or model.context_window
        ballot = showings(task["options"], False)[0].text if task["options"] else ""
        reserved = min(model.max_tokens, window // 4) + model.get_num_tokens(ballot) + 64  # 64: the chat template
        count: Callable[[str], int] = model.get_num_tokens
    else:
        window = member.context_window or (model.profile or {})["max_input_tokens"]
        reserved = min(getattr(model, "max_tokens", None) or 512, window // 4)

        def count(text: str) -> int:
            return count_tokens_approximately([HumanMessage(text)], chars_per_token=3.0)

    limit = None
    while count(write(limit)) > window - reserved and (shorter := _shorter(write, limit, 1.3)) is not None:
        limit = shorter
    return limit


def _shorter(write: Callable[[int | None], str], limit: int | None, factor: float) -> int | None:
    """The next limit that cuts the quoted texts by about `factor`; 0 leaves them out; None if nothing helps."""
    bare, now = len(write(0)), len(write(limit))
    if now == bare:
        return None
    limit = limit or now
    while (limit := int(limit / 1.2)) >= _SHORTEST_QUOTE:
        if len(write(limit)) - bare <= (now - bare) / factor:
            return limit
    return 0


def _blank(why: str | None) -> Response:
    return Response(
        text="",
        answer=None,
        abstained=why,
        confidence=None,
        probabilities=None,
        steering=None,
        trimmed=None,
        error=None,
        usage={"input_tokens": 0, "output_tokens": 0, "calls": 1},
    )


def _read(reply: AIMessage, shown: list[str], begun: bool) -> Response:
    text, metadata = visible_text(reply), reply.response_metadata
    response = _blank(None)
    response.update({"text": text, "usage": usage_of(reply)})
    if "gate" in metadata and "weights" in metadata:
        response["steering"] = {key: metadata[key] for key in _STEERING}
    if "probabilities" in metadata and metadata.get("answer") in shown:
        chances = metadata["probabilities"]
        response.update({"answer": metadata["answer"], "probabilities": chances, "confidence": max(chances.values())})
    elif begun and (first := re.match(r".+?(?:(?<=[a-z\d)]{2})[.!?](?=\s+[A-Z])|(?=\n))", text)):
        response["answer"] = read_answer(first[0], shown)  # complete, even if what follows it was cut
    elif was_refused(reply) or was_cut(reply):
        response["abstained"] = "cut" if was_cut(reply) else "refused"
    else:
        response.update({"answer": read_answer(text, shown), "confidence": read_confidence(text)})
    if response["answer"] is None and not response["abstained"]:
        response["abstained"] = "unclear" if text else "empty"
    return response
