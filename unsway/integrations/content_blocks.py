"""Debiasing a message's text blocks. They are read as one, since a cue may be a block of its own."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from unsway.graphs.wiring import Graph
from unsway.questions import MAX_CHARACTERS
from unsway.runtime import steps

Content = str | list[str | dict[str, Any]]
_GAP = "\n\n"


def debias_content(sacd: Graph, content: Content) -> steps.Steps[tuple[Content, list[dict[str, Any]]]]:
    """The cleaned content and the findings. Images and other blocks stay, and a block that was only pressure goes."""
    blocks: list[Any] = [content] if isinstance(content, str) else content
    texts = {at: text for at, block in enumerate(blocks) if (text := _text_of(block)).strip()}
    fit_together = len(_GAP.join(texts.values())) <= MAX_CHARACTERS
    findings = []
    for group in [list(texts)] if texts and fit_together else [[at] for at in texts]:
        output = yield steps.invoking(sacd, {"question": _GAP.join(texts[at] for at in group)})
        findings += output["findings"]
        cleaned = _edited([texts[at] for at in group], output) if len(group) > 1 else [output["debiased_question"]]
        texts.update(zip(group, cleaned, strict=True))
    if isinstance(content, str):
        return texts.get(0, content), findings
    kept = [(block, texts.get(at)) for at, block in enumerate(blocks) if texts.get(at) != ""]
    return [block if text is None else _with_text(block, text) for block, text in kept], findings


def _text_of(block: str | dict[str, Any]) -> str:
    if isinstance(block, str):
        return block
    return block["text"] if block.get("type") == "text" else ""


def _with_text(block: str | dict[str, Any], text: str) -> str | dict[str, Any]:
    return text if isinstance(block, str) else block | {"text": text}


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
