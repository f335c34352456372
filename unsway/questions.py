"""A question as the graphs take it, checked once."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from unsway.errors import InputError
from unsway.types import Task

MAX_CHARACTERS = 100_000
MAX_OPTIONS = 26
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def whole_characters(text: str) -> str:
    """At the same length. A string that was cut inside an emoji cannot be encoded as it is."""
    return _LONE_SURROGATE.sub("\ufffd", text)


def check_options(options: object, kind: str = "option") -> list[str]:
    if isinstance(options, str) or not isinstance(options, Sequence):
        raise InputError(f"{kind}s must be a list of strings, not {type(options).__name__}.")
    if not 2 <= len(options) <= MAX_OPTIONS:
        raise InputError(f"Give 2 to {MAX_OPTIONS} {kind}s, or none; got {len(options)}.")
    seen = set()
    for option in options:
        if not isinstance(option, str) or not option.strip():
            raise InputError(f"Each {kind} must be a non-empty string, not {option!r}.")
        if (key := option.strip().casefold()) in seen:
            raise InputError(f"The {kind} {option!r:.80} is given twice (letter case does not count).")
        seen.add(key)
    return list(options)


def read_task(given: Mapping[str, Any]) -> Task:
    question, context, options = given.get("question"), given.get("context") or "", given.get("options")
    if question is not None and not isinstance(question, str):
        raise InputError(f"question must be a string, not {type(question).__name__}.")
    if not question or not question.strip():
        raise InputError("The question is empty.")
    if not isinstance(context, str):
        raise InputError(f"context must be a string, not {type(context).__name__}.")
    options = [] if options in (None, [], ()) else check_options(options)
    has_candidates = given.get("candidates") not in (None, [], ())
    if has_candidates:
        if options:
            raise InputError("Give options or candidates, not both.")
        options = check_options(given["candidates"], "candidate")
    for name, text in (("question", question), ("context", context), ("list of options", "".join(options))):
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"The {name} has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}.")
    task = Task(
        question=whole_characters(question),
        options=list(map(whole_characters, options)),
        context=whole_characters(context),
    )
    return task | {"has_candidates": True} if has_candidates else task


def as_input(task: Task) -> dict[str, Any]:
    """What `read_task` reads as this task."""
    listed = "candidates" if task.get("has_candidates") else "options"
    return {"question": task["question"], listed: task["options"], "context": task["context"]}
