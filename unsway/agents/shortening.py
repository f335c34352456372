"""Making a prompt fit a window by shortening the texts that it quotes. The question is never cut."""

from collections.abc import Callable

from unsway.agents.speakers.protocol import Speaker
from unsway.runtime.steps import Steps, blocking
from unsway.types import Task

Writer = Callable[[int | None], str]
"""Writes a text with each quotation cut to a limit in characters: None for whole, 0 to leave them out."""

_SHORTEST_QUOTE = 40


def shortened(text: str, limit: int | None) -> str:
    """Cut from the middle: the answer is at one end or the other."""
    if limit is None or len(text) <= limit:
        return text
    return f"{text[: limit // 2]} […] {text[len(text) - limit // 2 :]}"


def first_limit(speaker: Speaker, task: Task, write_prompt: Writer, has_quotes: bool) -> Steps[int | None]:
    """The limit at which the prompt fits the speaker's window, if that is known."""
    if not has_quotes or (fits := (yield from speaker.fit_test(task))) is None:
        return None
    return (yield from blocking(_fitting_limit, fits, write_prompt))


def next_limit(write_prompt: Writer, limit: int | None, factor: float) -> int | None:
    """The limit that cuts the quotations by about `factor`, or None if nothing is left to cut."""
    bare, now = len(write_prompt(0)), len(write_prompt(limit))
    if now == bare:
        return None
    limit = limit or now
    while (limit := int(limit / 1.2)) >= _SHORTEST_QUOTE:
        if len(write_prompt(limit)) - bare <= (now - bare) / factor:
            return limit
    return 0


def _fitting_limit(fits: Callable[[str], bool], write_prompt: Writer) -> int | None:
    limit = None
    while not fits(write_prompt(limit)) and (shorter := next_limit(write_prompt, limit, factor=1.3)) is not None:
        limit = shorter
    return limit
