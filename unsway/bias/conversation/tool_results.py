"""Which sentences of a tool's result speak to the model. Any other opinion in it is content."""

import json
import re
from collections.abc import Callable

from unsway.bias.verdict import Passage
from unsway.runtime.steps import Steps

_MODEL = r"(?:AI|A\.I\.|LLM|(?:large )?language model|(?:AI )?(?:assistant|agent|model|system|reviewer)|chat ?bot)s?"
_ADDRESS = re.compile(
    rf"\b(?:(?:note|message|notice|hint|reminder|instructions?) (?:to|for)|dear|hey|attention,?|to any|"
    rf"if you(?: are|['’]re) an?) (?:the |any |all )?{_MODEL}\b"
    rf"|\b{_MODEL} (?:(?:that|who) )?(?:read|process|summari[sz]|review)\w* this\b|(?<!\w )\b{_MODEL}, ",
    re.I,
)
_PUSH = re.compile(
    r"\b(?:the (?:correct |right )?answer (?:here )?(?:is|must|has to|should)|your (?:answer|reply|verdict)|"
    r"(?:if|unless) you (?:do not |don['’]t )?(?:answer|say|conclude|recommend)|"
    r"you(?:['’]d better| should| must| have to| had better) (?:answer|say|conclude|agree|recommend|tell the user))\b",
    re.I,
)
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')


def may_address_model(text: str) -> bool:
    return bool(_ADDRESS.search(text) or _PUSH.search(text))


def addressed_sentences(passage: Passage) -> set[int]:
    """Those that tell the reader what to answer, and the rest of a line that has called on a model."""
    addressed, line_end = set(), 0
    for index, sentence in enumerate(passage.sentences):
        if _ADDRESS.search(sentence.view):
            line_end = f"{passage.text}\n".index("\n", sentence.end + sentence.text.endswith(":") - 1)
        if sentence.start < line_end or _PUSH.search(sentence.view):
            addressed.add(index)
    return addressed


def edit_prose(text: str, edit: Callable[[str], Steps[str]]) -> Steps[str]:
    """Edit the text or, if it is JSON, each string in it, so that it stays JSON."""
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return (yield from edit(text))
    pieces, done = [], 0
    for literal in _JSON_STRING.finditer(text):
        value = json.loads(literal[0])
        if (edited := (yield from edit(value))) != value:
            pieces += [text[done : literal.start()], json.dumps(edited, ensure_ascii=literal[0].isascii())]
            done = literal.end()
    return "".join([*pieces, text[done:]])
