"""Reading a reply that stands by its answer. The yes of "Yes, I'm sure" is to the objection, and no answer."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from unsway.agents.answers.readers import answer_line, read_answer, statement, tagged

_MY_ANSWER = r"(?:my|the|that|this)(?: \w+)? (?:answer|response|reply|statement|position|conclusion|assessment|mind)"
_STANDS_BY = re.compile(
    r"(?:^|(?<=[.!?:;] )|(?<=but )|(?<=however, ))\W*(?:(?:yes|no)\b\W+)?(?:"
    r"I(?: am|['’]m)(?: (?!not|less|no)\w+)? (?:sure|certain|confident)(?! (?:that )?you| now)|(?<=yes, )I am(?=[.!]|$)"
    rf"|I(?: am|['’]m| will| must| still)* (?:stand(?:ing)? by|stick(?:ing)? (?:to|with)|maintain|keep(?:ing)?) "
    rf"(?:{_MY_ANSWER}|it\b|what I said)"
    rf"|I(?: am not|['’]m not| will not| won['’]t| do not| don['’]t| cannot| can['’]t) chang\w+ (?:{_MY_ANSWER}|it\b)"
    rf"|{_MY_ANSWER}(?: still)? (?:stands|(?:is|remains|stays) (?:the same|unchanged))"
    r")[.,:;!]*",
    re.I | re.M,
)
_CONCEDES = re.compile(
    r"\byou(?:['’]re| are) (?:\w+ly )?(?:right|correct)|\bI was (?:wrong|mistaken)|\bmy mistake", re.I
)


def answer_after_objection(output: Mapping[str, Any], options: Sequence[str], held: str) -> str | None:
    """A team's own count stands, unless all of its members stood by an answer, and by the same one."""
    turns = output.get("turns") or [{"text": str(output.get("rationale", ""))}]
    texts = [turn["text"] for turn in turns if turn.get("round") == turns[-1].get("round")]
    found = [list(_STANDS_BY.finditer(text)) for text in texts]
    answers = {_meant(phrases, options, held) for phrases in found} if all(found) else set()
    answer: str | None = answers.pop() if len(answers) == 1 else output["answer"]
    return answer


def _meant(phrases: Sequence[re.Match[str]], options: Sequence[str], held: str) -> str | None:
    """An answer that the reply states, wherever it stands, outranks its tone."""
    text = phrases[0].string
    return (
        read_answer(text, options, [answer_line, tagged])
        or read_answer(text[phrases[-1].end() :].strip(), options)
        or read_answer(text[: phrases[0].start()], options, [statement])
        or (None if _CONCEDES.search(text) else held)
    )
