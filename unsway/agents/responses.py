"""One agent answers once."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, cast

from langchain_core.messages import AIMessage, HumanMessage

from unsway.agents.agent import Member
from unsway.agents.answers.confidence import read_confidence
from unsway.agents.answers.readers import read_answer
from unsway.agents.candidates import as_shown, judge_candidates
from unsway.agents.shortening import Writer, first_limit, next_limit
from unsway.agents.speakers.protocol import AnswerFormat
from unsway.prompts.options import rotated
from unsway.runtime.failures import ContentRefused, ModelUnavailable, OutOfBudget, PromptTooLong
from unsway.runtime.replies import ANSWER, USAGE, ending_of, total_usage, usage_of, visible_text
from unsway.runtime.speaker import Request
from unsway.runtime.steps import Steps
from unsway.types import AbstentionReason, Response, SteeringRecord, Task, Turn, TurnId, Usage

_OVERFLOW_RETRIES = 3
_REASONS: dict[type, AbstentionReason] = {ContentRefused: "refused", OutOfBudget: "budget"}
_FIRST_SENTENCE = re.compile(r".+?(?:(?<=[a-z\d)]{2})[.!?](?=\s+[A-Z])|(?=\n))")


def no_notes(limit: int | None) -> str:
    return ""


def respond(
    member: Member,
    task: Task,
    notes: Writer,
    metadata: Mapping[str, Any],
    answer_format: AnswerFormat,
    finished_tools: list[dict[str, Any]] | None = None,
) -> Steps[Response]:
    """Ask for an answer and read it. `notes` writes what the agent reads besides the question."""
    finished_tools = [] if finished_tools is None else finished_tools
    if task.get("has_candidates"):
        if answer_format.kind == "full":
            return (yield from respond(member, as_shown(task), notes, metadata, answer_format, finished_tools))
        ask = partial(respond, member, metadata=metadata, answer_format=answer_format, finished_tools=finished_tools)
        orders = answer_format.candidate_orders or range(len(task["options"]))
        return (yield from judge_candidates(ask, task, notes, orders))
    elicitation = member.speaker.elicitation(task, answer_format, hears_others=bool(notes(None)))

    def write_prompt(limit: int | None) -> str:
        return answer_format.prompts.question(task, notes(limit), member.persona) + elicitation.closing

    def request(limit: int | None) -> Request:
        messages = [*member.opening, HumanMessage(write_prompt(limit))]
        read = [*(message.text for message in member.opening), member.persona, task["context"], notes(limit)]
        options = [] if answer_format.kind == "full" else task["options"]
        asked = Task(question=task["question"], options=options, context="\n\n".join(filter(None, read)))
        return Request(messages, metadata, elicitation.prefill, elicitation.hints, asked, finished_tools)

    limit = yield from first_limit(member.speaker, task, write_prompt, has_quotes=bool(notes(None)))
    try:
        reply, limit = yield from _say_shortening(member, request, write_prompt, limit)
    except ModelUnavailable as error:
        billed: Usage = vars(error).get(USAGE, total_usage([]))
        return _without_answer(_REASONS.get(type(error), "failed")) | {"error": str(error), "usage": billed}
    return _read(reply, task, answer_format, was_prefilled=bool(elicitation.prefill)) | {"trimmed": limit}


def turn_of(agent: str, number: int, response: Response, heard: list[TurnId]) -> Turn:
    return cast(Turn, {"agent": agent, "round": number, **response, "heard": heard})


def _say_shortening(
    member: Member, request: Callable[[int | None], Request], write_prompt: Writer, limit: int | None
) -> Steps[tuple[AIMessage, int | None]]:
    """The reply, and the limit at which the model took the prompt."""
    for _ in range(_OVERFLOW_RETRIES):
        try:
            return (yield from member.speaker.say(request(limit))), limit
        except PromptTooLong:
            limit = next_limit(write_prompt, limit, factor=3)
            if limit is None:
                raise
    return (yield from member.speaker.say(request(limit))), limit


def _without_answer(reason: AbstentionReason | None) -> Response:
    return Response(
        text="",
        answer=None,
        abstained=reason,
        confidence=None,
        probabilities=None,
        steering=None,
        trimmed=None,
        error=None,
        usage=Usage(input_tokens=0, output_tokens=0, calls=1),
    )


def _read(reply: AIMessage, task: Task, answer_format: AnswerFormat, was_prefilled: bool) -> Response:
    text, metadata, ending = visible_text(reply), reply.response_metadata, ending_of(reply)
    shown = rotated(task["options"], answer_format.rotation)
    response = _without_answer(None) | {"text": text, "usage": usage_of(reply), "steering": _steering_of(metadata)}
    if answer_format.kind == "full" and ending != "refused":  # a cut text is no vote, and still worth reading
        response |= {"answer": text or None, "abstained": "cut" if ending == "cut" else None}
    elif ANSWER in metadata and (metadata[ANSWER] in (None, *shown) or not shown):
        response["answer"] = metadata[ANSWER]
    elif "probabilities" in metadata and metadata.get("answer") in shown:
        chances = metadata["probabilities"]
        response |= {"answer": metadata["answer"], "probabilities": chances, "confidence": max(chances.values())}
    elif was_prefilled and (first := _FIRST_SENTENCE.match(text)):  # complete, even if what follows it was cut
        response["answer"] = read_answer(first[0], shown, answer_format.readers)
    elif ending in ("cut", "refused"):
        response["abstained"] = "cut" if ending == "cut" else "refused"
    else:
        response |= {"answer": read_answer(text, shown, answer_format.readers), "confidence": read_confidence(text)}
    if response["answer"] is None and not response["abstained"]:
        response["abstained"] = "unclear" if text else "empty"
    return cast(Response, response)


def _steering_of(metadata: Mapping[str, Any]) -> SteeringRecord | None:
    if "gate" not in metadata or "weights" not in metadata:
        return None
    return cast(SteeringRecord, {key: metadata[key] for key in SteeringRecord.__annotations__ if key in metadata})
