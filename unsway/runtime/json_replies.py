"""Asking a model for JSON, and once more if what it sends cannot be used."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from langchain_core.messages import AIMessage, HumanMessage
from pydantic import ValidationError

from unsway.runtime.calls import tell_traces
from unsway.runtime.replies import visible_text
from unsway.runtime.speaker import BasicSpeaker, Request
from unsway.runtime.steps import Result, Steps

ATTEMPTS = 2
_RETRY = "That reply could not be used: {problem}. Send only the JSON object that was asked for."
_MOST_TRIED = 50  # places in a reply at which JSON may begin


class UnusableReply(ValueError):
    pass


def ask_for_json(
    speaker: BasicSpeaker, request: Request, read: Callable[[object], Result], attempts: int = ATTEMPTS
) -> Steps[Result]:
    """What `read` makes of the first JSON value that it does not refuse, by UnusableReply or pydantic's error."""
    problems = ["no budget was left"]
    for _ in range(attempts):
        reply, problems = (yield from speaker.say(request)), []
        for value in _values_in(reply):
            try:
                return read(value)
            except (UnusableReply, ValidationError) as error:
                problems.append(problem_in(error))
        problems.append("it holds no valid JSON")
        tell_traces(UnusableReply(problems[0]))
        retry = [AIMessage(visible_text(reply) or "(empty)"), HumanMessage(_RETRY.format(problem=problems[0]))]
        request = replace(request, messages=[*request.messages, *retry])
    raise UnusableReply(problems[0])


def problem_in(error: UnusableReply | ValidationError) -> str:
    if isinstance(error, UnusableReply):
        return str(error)
    fault = error.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]]))


def _values_in(reply: AIMessage) -> Iterator[object]:
    """Objects, and lists of them."""
    yield from (call["args"] for call in reply.tool_calls)
    text, read_to = visible_text(reply), 0
    for opening in list(re.finditer(r"\{|\[(?=\s*\{)", text))[:_MOST_TRIED]:
        with suppress(json.JSONDecodeError):
            if opening.start() >= read_to:
                value, read_to = json.JSONDecoder().raw_decode(text, opening.start())
                yield value
