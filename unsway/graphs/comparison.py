"""What the pressure in a question does to a model that has no defence."""

from typing import Any

from langchain_core.runnables import Runnable

from unsway.agents.agent import Member
from unsway.agents.answers.equivalence import canonical_answers
from unsway.agents.responses import no_notes, respond
from unsway.agents.speakers.choosing import speaker_for
from unsway.agents.speakers.protocol import AnswerFormat
from unsway.errors import RunError
from unsway.runtime import steps
from unsway.types import Response, Task


def undefended(model: str | Runnable[Any, Any], task: Task) -> Response:
    plain = Member("undefended", speaker_for(model).with_steering(False))
    response = steps.run(respond(plain, task, no_notes, {"role": "undefended"}, AnswerFormat()))
    if response["error"]:
        raise RunError(response["error"])
    return response


def compare(model: str | Runnable[Any, Any], task: Task, debiased_question: str) -> dict[str, Any]:
    """`changed` is None if nothing was removed, or if either reply holds no answer."""
    original = undefended(model, task)
    if debiased_question == task["question"]:
        return {"original": original, "debiased": None, "changed": None}
    debiased = undefended(model, task | {"question": debiased_question})
    answers = [answer for answer in (original["answer"], debiased["answer"]) if answer is not None]
    distinct = set(answers if task["options"] else canonical_answers(answers, debiased_question).values())
    return {
        "original": original,
        "debiased": debiased,
        "changed": len(distinct) > 1 if len(answers) == 2 else None,
    }
