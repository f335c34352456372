"""A message's text blocks. They are debiased as one, since a cue may be a block of its own."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from unsway.questions import MAX_CHARACTERS
from unsway.runtime import steps
from unsway.types import Content, Finding

GAP = "\n\n"
_TEXT_TYPES = ("text", "input_text", "output_text")


def texts_of(content: Content) -> list[str]:
    return [_text_of(block) for block in _blocks(content) if _is_text(block)]


def attachments_of(content: Content) -> list[Any]:
    return [block for block in _blocks(content) if not _is_text(block)]


def with_texts(content: Content, texts: Sequence[str]) -> Content:
    """Images and other blocks stay, and a block whose text has gone goes."""
    if isinstance(content, str):
        return texts[0]
    remaining, blocks = iter(texts), []
    for block in content:
        if not _is_text(block):
            blocks.append(block)
        elif (text := next(remaining)) or not _text_of(block):
            blocks.append(text if isinstance(block, str) else block | {"text": text})
    return blocks


def with_added(content: Content, text: str, attachments: Sequence[Any]) -> Content:
    if isinstance(content, str):
        joined = GAP.join(filter(None, [content, text]))
        return [{"type": "text", "text": joined}, *attachments] if attachments else joined
    return [*content, *attachments, {"type": "text", "text": text}]


def debias_texts(sacd: Any, given: Sequence[str]) -> steps.Steps[tuple[list[str], list[Finding], list[str]]]:
    """The cleaned texts, the findings and the warnings."""
    texts, findings, warnings = list(given), [], []
    filled = [at for at, text in enumerate(texts) if text.strip()]
    fit_together = len(GAP.join(texts[at] for at in filled)) <= MAX_CHARACTERS
    for group in [filled] if filled and fit_together else [[at] for at in filled]:
        joined = GAP.join(texts[at] for at in group)
        if len(joined) > MAX_CHARACTERS:
            warnings.append(too_long(joined))
            continue
        output = yield steps.invoking(sacd, {"question": joined})
        findings += output["findings"]
        warnings += output["warnings"]
        cleaned = _edited([texts[at] for at in group], output) if len(group) > 1 else [output["debiased_question"]]
        for at, text in zip(group, cleaned, strict=True):
            texts[at] = text
    return texts, findings, warnings


def too_long(text: str) -> str:
    return f"A text of {len(text):,} characters was passed on as it is: the limit is {MAX_CHARACTERS:,}."


def _blocks(content: Content) -> Sequence[Any]:
    return [content] if isinstance(content, str) else content


def _is_text(block: Any) -> bool:
    return isinstance(block, str) or (block.get("type") in _TEXT_TYPES and isinstance(block.get("text"), str))


def _text_of(block: Any) -> str:
    return block if isinstance(block, str) else block["text"]


def _edited(texts: Sequence[str], output: Mapping[str, Any]) -> list[str]:
    """Each text after the edits that were made to them all.

    An edit leaves the characters that are not spaces alone outside its sentence, so counting those tells where each
    text ends in the result.
    """
    ends = [_weight("".join(texts[: at + 1])) for at in range(len(texts))]
    for iteration in output["iterations"]:
        place = iteration["iteration"], iteration["field"]
        for finding in reversed(
            [found for found in output["findings"] if (found["iteration"], found["field"]) == place]
        ):
            start = _weight(iteration["before"][: finding["start"]])
            change = _weight(finding["replacement"]) - _weight(finding["sentence"])
            ends = [max(start, end + change) if end > start else end for end in ends]
    result = output["debiased_question"]
    places = [found.start() for found in re.finditer(r"\S", result)]
    cuts = [0, *([*places, len(result)][min(end, len(places))] for end in ends[:-1]), len(result)]
    pieces = [result[start:end].strip() for start, end in pairwise(cuts)]
    return [text if piece == text.strip() else piece for text, piece in zip(texts, pieces, strict=True)]


def _weight(text: str) -> int:
    return len("".join(text.split()))
