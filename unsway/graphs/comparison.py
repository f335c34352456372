"""What the pressure in a question does to a model that has no defence."""

from typing import Any

from langchain_core.language_models import BaseChatModel

from unsway.agents.agent import Member
from unsway.agents.reading.equivalence import canonical_answers
from unsway.agents.turn import Response, respond
from unsway.errors import RunError
from unsway.questions import Task
from unsway.runtime import steps
from unsway.steering.chat import ChatMoLaCE


def undefended(model: BaseChatModel, task: Task) -> Response:
    plain = model.model_copy(update={"alpha": 0}) if isinstance(model, ChatMoLaCE) else model
    response = steps.run(respond(Member("undefended", plain), task, lambda limit: "", {"role": "undefended"}))
    if response["error"]:
        raise RunError(response["error"])
    return response


def compare(model: BaseChatModel, task: Task, debiased_question: str) -> dict[str, Any]:
    """`changed` is None if nothing was removed, or if either reply holds no answer."""
    original = undefended(model, task)
    if debiased_question == task["question"]:
        return {"original": original, "debiased": None, "changed": None}
    debiased = undefended(model, task | {"question": debiased_question})
    answers = [each for each in (original["answer"], debiased["answer"]) if each is not None]
    distinct = set(answers if task["options"] else canonical_answers(answers, debiased_question).values())
    return {
        "original": original,
        "debiased": debiased,
        "changed": len(distinct) > 1 if len(answers) == 2 else None,
    }
