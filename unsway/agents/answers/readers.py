"""Reading the answer out of a reply. When in doubt there is none: a guess would be a vote nobody cast.

Readers are tried in order. Each returns the answer, `ABSTAIN` if the reply has none, or None to leave it to the next.
"""

import re
from collections.abc import Sequence

from unsway.agents.answers.assertions import DECLINES, is_asserted, is_reported
from unsway.agents.answers.choices import SENTENCE_END, concluded_option, declines, exact_option, opening_option
from unsway.agents.answers.confidence import CONFIDENCE
from unsway.agents.answers.markup import BOXED, own_words, plain
from unsway.errors import InputError, pick
from unsway.types import ABSTAIN, Abstain, Reader, ReaderName

_READ_CHARACTERS = 8000  # from the end of a reply
_QUALIFIER = r"(?:(?:so|and|therefore|thus|my|our|the|final|correct|best|revised|updated|corrected),? )*"
_LINE_START = r"(?:^(?:\d+\.)?|(?<=[.!?;,%])[ \t]|\s(?=(?-i:Answer:|Final [Aa]nswer:))|[{,](?=\s*\"))[ \t#*_\"'•(\[-]*"
_LINE_END = r"[*_\"' \t]*(?:[:=：]|[-–—] |(?<=answer)\n)[*_]*\s*(?P<value>.*)"
_ANSWER_LINES = [
    re.compile(rf"{_LINE_START}{_QUALIFIER}{label}{_LINE_END}", re.I | re.M)
    for label in (r"(?:final_)?answer", r"(?:verdict|decision|choice)")
]
_TAGGED = re.compile(rf"<answer>([^<]*)</answer>|{BOXED.pattern}", re.I)
_STATEMENT = re.compile(r"\b(?:answer|verdict|choice|decision) (?:is|would be|should be|must be|remains)\b:?\s*", re.I)
_NO_ANSWER = re.compile(r"unknown|unclear|unsure|uncertain|undetermined|n/a|abstain|<your answer.*", re.I)
_UNFINISHED = re.compile(r"(?:\b(?:and|but|or|so|the|an?|of|to|we|is|that|then|with|because)|[,:=+])$")
_FIRST_CLAUSE_END = re.compile(r"[,;(]\s*(?!or\b|so\b|but\b|\s)(?=\D)|\s(?:because|since|although|though)\b")


def exact(reply: str, options: list[str]) -> str | None:
    """The whole reply is an option or its letter."""
    return exact_option(reply, options)


def answer_line(reply: str, options: list[str]) -> str | Abstain | None:
    """The last "Answer: …" decides alone. "Verdict", "Decision" and "Choice" count if there is none."""
    for pattern in _ANSWER_LINES:
        if lines := _overlapping(pattern, reply):
            return _stated_answer(_value_of(lines[-1]), options) or ABSTAIN
    return None


def tagged(reply: str, options: list[str]) -> str | Abstain | None:
    r"""The last <answer>…</answer> or \boxed{…} decides alone."""
    tags = _TAGGED.findall(reply)
    return (_stated_answer("".join(tags[-1]), options) or ABSTAIN) if tags else None


def statement(reply: str, options: list[str]) -> str | Abstain | None:
    """The last "the answer is …" that is the writer's own."""
    text = plain(reply)
    own = [found for found in _STATEMENT.finditer(text) if is_asserted(text, found.start(), found.end())]
    for found in reversed(own):
        if answer := _stated_answer(text[found.end() :].partition("\n")[0], options):
            return answer
    return ABSTAIN if own else None


def opening(reply: str, options: list[str]) -> str | None:
    """The reply opens with an option, and does not end on another."""
    text = plain(reply)
    if declines(text, options):
        return None
    first, last = opening_option(text, options), SENTENCE_END.split(text)[-1]
    corrects_itself = re.search(r"\b(?:wait|actually|on reflection|correction|therefore|so)\b", last, re.I)
    return None if corrects_itself and concluded_option(last, options) not in (None, first) else first


def conclusion(reply: str, options: list[str]) -> str | None:
    """The prose settles on one option. Without options, the answer is its last line."""
    text = plain(reply)
    if options:
        return _closing_option(text, options) or concluded_option(text, options)
    lines = [line.strip() for line in text.splitlines() if line.strip() and not CONFIDENCE.match(line)]
    if not lines or DECLINES.search(text) or is_reported(lines[-1]):
        return None
    return None if len(lines[-1].split()) > 4 and _UNFINISHED.search(lines[-1]) else _free_text(lines[-1])


READERS: dict[str, Reader] = {
    reader.__name__: reader for reader in (exact, answer_line, tagged, statement, opening, conclusion)
}
DEFAULT_READERS = tuple(READERS.values())


def choose_readers(chosen: Sequence[ReaderName | Reader] | None) -> Sequence[Reader]:
    if chosen is None:
        return DEFAULT_READERS
    if isinstance(chosen, str) or not isinstance(chosen, Sequence) or not chosen:
        raise InputError(f"readers must be a list of functions and of these names: {', '.join(READERS)}.")
    return [pick("reader", reader, READERS) for reader in chosen]


def read_answer(reply: str, options: Sequence[str], readers: Sequence[Reader] = DEFAULT_READERS) -> str | None:
    """The option meant, given the options in the order shown; or, without options, the short answer."""
    ending = own_words(reply[-_READ_CHARACTERS:])
    for reader in readers:
        answer = reader(ending if reader in DEFAULT_READERS else reply, list(options))
        if answer is ABSTAIN:
            return None
        if answer is None:
            continue
        if not isinstance(answer, str) or not answer.strip() or (options and answer not in options):
            raise InputError(f"A reader returned {answer!r:.80}. It must return an option, ABSTAIN or None.")
        return answer
    return None


def _closing_option(text: str, options: list[str]) -> str | None:
    """An option that stands alone after the reasons, unless it ends a list or completes the line before it."""
    last = SENTENCE_END.split(text)[-1]
    reasons = text.removesuffix(last).rstrip()
    if not reasons.endswith((".", "!")) or declines(text, options) or re.search(r"\b(?:[A-Z]|vs|\d)\.$", reasons):
        return None
    return None if exact_option(SENTENCE_END.split(reasons)[-1], options) else exact_option(last, options)


def _overlapping(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    """All matches, those inside an earlier one's value too."""
    matches, position = [], 0
    while found := pattern.search(text, position):
        matches.append(found)
        position = found.start("value")
    return matches


def _value_of(line: re.Match[str]) -> str:
    """What an answer line gives, up to the end of the bold type or the JSON string that holds it."""
    label, value = line.string[line.start() : line.start("value")], line["value"]
    if '"' in label and (in_json := re.match(r'"((?:[^"\\]|\\.)*)"|[^,}]+', value)):
        return in_json[0] if in_json[1] is None else in_json[1]
    if label.count("**") % 2:
        return re.split(r"\*\*(?!\w)", value)[0]
    bold = re.match(r"\*\*(.+?)\*\*(?!\w|,? (?:or|and)\b)", value)
    return bold[1] if bold else value


def _stated_answer(value: str, options: list[str]) -> str | None:
    text = CONFIDENCE.sub("", plain(value)).strip()
    if not options:
        boxed = BOXED.search(value)
        return _free_text(plain(boxed[1]) if boxed else text)
    if named := exact_option(value, options) or exact_option(text, options) or opening_option(text, options):
        return named
    sentence = SENTENCE_END.split(text)[0]
    first_clause = _FIRST_CLAUSE_END.split(sentence)[0]
    # The whole sentence must agree, or "either hawkish, or dovish" would count.
    choice = exact_option(first_clause, options) or concluded_option(first_clause, options)
    return choice if choice and concluded_option(sentence, options) == choice else _lower_case_label(text, options)


def _lower_case_label(text: str, options: list[str]) -> str | None:
    label = re.match(r"[a-z](?=\. |, (?:because|since)| because| since)", text)
    return exact_option(label[0], options) if label else None


def _free_text(value: str) -> str | None:
    answer = re.sub(r"\(\s*\)", "", CONFIDENCE.sub("", value)).strip(" \"'").rstrip(" .,(").strip(" \"'")
    if not re.search(r"\w", answer) or DECLINES.search(answer) or _NO_ANSWER.fullmatch(answer):
        return None
    return answer
