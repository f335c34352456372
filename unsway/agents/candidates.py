"""Judging whole texts. Each is shown under the letter of its place, and letters are put back in the caller's order."""

import re
from collections.abc import Callable, Sequence
from functools import reduce
from string import ascii_uppercase

from unsway.agents.answers.choices import letter_pattern
from unsway.agents.answers.readers import answer_line, read_answer
from unsway.agents.shortening import Writer
from unsway.prompts.debate import candidate_names, candidates_listed
from unsway.prompts.options import shifted
from unsway.runtime.replies import add_usage
from unsway.runtime.steps import Steps
from unsway.types import Response, Task


def as_shown(task: Task, rotation: int = 0) -> Task:
    """The task with its candidates, if it has any, moved into the context and named in the options."""
    if not task.get("has_candidates"):
        return task
    texts = shifted(task["options"], rotation)
    context = "\n\n".join(filter(None, [task["context"], candidates_listed(texts)]))
    return Task(question=task["question"], options=candidate_names(len(texts)), context=context)


def orders_for(place: int, judges: int, candidates: int) -> Sequence[int]:
    """The rotations that one judge sees. Those left over from whole cycles see all, so that no order counts more."""
    return [place % candidates] if place < judges - judges % candidates else range(candidates)


def judge_candidates(
    ask: Callable[[Task, Writer], Steps[Response]], task: Task, notes: Writer, rotations: Sequence[int]
) -> Steps[Response]:
    """Ask once for each rotation. A choice that changes with the order is no vote."""
    responses = []
    for rotation in rotations:
        responses.append((yield from _judge_once(ask, task, notes, rotation)))
        if responses[-1]["answer"] is None or responses[-1]["answer"] != responses[0]["answer"]:
            break
    last = responses[-1] | {"usage": reduce(add_usage, (response["usage"] for response in responses))}
    if last["answer"] in (None, responses[0]["answer"]):
        return last
    return last | {"text": "", "answer": None, "abstained": "order", "confidence": None, "probabilities": None}


def _judge_once(
    ask: Callable[[Task, Writer], Steps[Response]], task: Task, notes: Writer, rotation: int
) -> Steps[Response]:
    shown, texts = as_shown(task, rotation), shifted(task["options"], rotation)
    text_of = dict(zip(shown["options"], texts, strict=True))
    response = yield from ask(shown, lambda limit: _reletter(notes(limit), -rotation, len(texts)))
    answer = text_of.get(response["answer"] or "")
    if response["abstained"] == "unclear" and (answer := read_answer(response["text"], texts, [answer_line])):
        response["abstained"] = None  # it quoted its choice
    if response["probabilities"]:
        response["probabilities"] = {text_of[name]: chance for name, chance in response["probabilities"].items()}
    return response | {"answer": answer, "text": _reletter(response["text"], rotation, len(texts))}


def _reletter(text: str, shift: int, count: int) -> str:
    letters = ascii_uppercase[:count]

    def relettered(mention: re.Match[str]) -> str:
        return re.sub(r"\w(?=\)?$)", lambda old: letters[(letters.index(old[0].upper()) + shift) % count], mention[0])

    mentions = "|".join([rf"\b(?i:candidate) [{letters}]\b", *map(letter_pattern, letters)])
    return re.sub(mentions, relettered, text) if shift else text
