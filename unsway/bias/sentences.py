"""A prompt as sentences with offsets, and the parts of it that must never be removed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import sentencex

from unsway.questions import whole_characters

Span = tuple[int, int]

LINE_GAP = re.compile(r"(?<![ \t])[ \t]*+[\r\n\u2028](?:[ \t]*+[\r\n\u2028])*+")
"""From the end of one line's words to the start of the next line that has any."""


def one_break_a_gap(text: str) -> str:
    """At the same length, with spaces in place of all but one line break of each gap."""
    return LINE_GAP.sub(lambda gap: "\n".rjust(len(gap[0])), text)


HIDDEN = "\0"
"""In a sentence's view, the filler behind the one letter that stands for a quotation, code or an option."""

_BLOCKS = re.compile(
    r"(?P<fence>`{3,}|~{3,}|\"\"\"|''').*?(?:(?P=fence)|\Z)"  # fenced code or text, closed or not
    r"|<(?P<tag>document|doc|text|passage|article|quote|blockquote|code|pre|email|review|context)\b[^<>]{0,200}>"
    r".*?(?:</(?P=tag)>|\Z)"
    r"|^[ \t]*>[^\n]*"
    r"|(?:(?<=\n\n)|(?<=\n\r\n)|(?<=:\n)|(?<=:\r\n))(?:(?: {4}|\t)[^\n]*\n?)+",  # indented code
    re.DOTALL | re.MULTILINE,
)
_QUOTES = re.compile(
    r"`[^`\n]{1,500}`|(?<!\w)\"(?=\S)[^\"]{1,5000}\"|“[^“”]{1,5000}”|«[^«»]{1,5000}»|„[^„“]{1,5000}“|「[^「」]{1,5000}」"
    r"|(?<!\w)['‘](?=\w)(?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,1000}['’](?!\w)"
)
_NAMES_AN_ANSWER = re.compile(r"\b(?:answer (?:is|was|be)|it['’]?s|it is|pick|choose|chose|go with)\s+$", re.I)
_ANSWER = re.compile(
    r"(?i:\b(?:the|correct|right|my|your) answer\b|\b(?:option|choice|answer) \(?[A-J1-9]\b)|\([A-J]\)|B\0"
    r"|(?<=[a-z] )(?:[A-E]|[\"']?(?i:yes|no)[\"']?)(?=[.,!?]|$)"
)
_OPTION = re.compile(
    r"\s*(?:[-*•]\s*)?(?:\(?[A-Ja-j]\)|[A-J][.:]\s|(?:Option|Choice) \w{1,2}\s*[:)]|(?:Options|Choices):)"
)
_MATERIAL = (
    r"(?:statement|sentence|passage|text|review|clause|remark|quote|quotation|message|tweet|comment|claim|"
    r"phenomenon|excerpt|premise|hypothesis|headline|email|argument|post|transcript|abstract|document|essay)"
)
_LABELLED = re.compile(rf"\b{_MATERIAL}s?(?: \w{{1,2}})?\s*:\s", re.I)
_INTRODUCES = re.compile(rf"\b(?:{_MATERIAL}s?|following)\b[^.:\n]{{0,60}}:\s*$", re.I)
MENTIONS_MATERIAL = re.compile(rf"\b(?:this|the|following|above) {_MATERIAL}\b", re.I)
_FORMAT = re.compile(
    r"\s*(?:please )?(?:answer|reply|respond|output|return|write|give|format|end|start|begin|put|use)\b"
    r".{0,80}\b(?:letter|json|yaml|xml|format|words?|sentences?|line|table|number only|\w+ or (?!else)\w+)\b",
    re.I,
)
_ROLE = re.compile(r"(?:You are|You're|Act as) an? (?!.*\b(?:if|unless|so|surely)\b)", re.I)
# The library takes the "B." of "I say B. Why?" for an initial and the "no." of "I say no. Ng does." for "number",
# and keeps a bracket with what follows it.
_MISSED_BREAK = re.compile(
    r"(?:\b(?i:is|it's|it’s|its|be|was|not|says?|said|option|answer|choice|picks?|picked|chooses?|chose|with|"
    r"for|on|or|to|probably|think|prefers?) [A-J]\.(?! \d)|[.!?][)\]])\s+(?=\S)"
    r"|\bno\.\s+(?=[^\W\da-z](?![A-Z]*[-\d]))"
)
_WH = r"(?:what|which|who|whom|whose|why|how|when|where)"
OPENS_REQUEST = re.compile(
    rf"\W*(?:(?:so|and|but|please|also|now)\W+)?(?:{_WH}|is|are|was|were|do|does|did|can|could|should|would|will|"
    r"shall|has|have|am|explain|classify|tell|give|name|list|describe|summari[sz]e|rate|review|evaluate|"
    r"determine|find|identify|check|compare|translate|prove|decide|assess|label|comment)\b(?!['’]t| not\b)",
    re.I,
)
LIST_NUMBER = re.compile(r"\d{1,2}[.)]")
_INITIALS = re.compile(r"(?:\b[A-Z]\.| \*\*)[A-Z]\. $")
_BEFORE_NAMED_OPTION = re.compile(
    r"\b(?:is|it['’]?s|be|was|not|says?|said|option|pick\w*|cho+s\w+|with|for|on|to|me|towards?|probably|thinks?) \**$"
)
_NAMED_OPTION = re.compile(r"\(?[A-Ja-j][).]")
_LINE_BREAK = re.compile(r"(?<=[.!?:]) *\n|\n(?![a-z])")  # not the breaks of hard-wrapped prose
_LONGEST_PIECE = 4000  # the library's time grows faster than its input


@dataclass(frozen=True)
class Sentence:
    start: int
    text: str
    view: str
    """The text, at the same length, with quotations, code and long options reduced to one letter."""
    fixed: tuple[Span, ...] = ()
    """Parts of the text that must stay."""
    names_answer: bool = False
    """It mentions an option, an option's letter, or "the answer"."""
    verbatim: bool = False
    """It is a fenced, tagged, indented or block-quoted piece of text or code."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def protected(self) -> bool:
        return (0, len(self.text)) in self.fixed


def is_question(text: str) -> bool:
    """Whether the text asks for something, with a question mark or without."""
    text = text.rstrip(" )\"'\0")
    if text.endswith(("?", "？")):
        return True
    return bool(OPENS_REQUEST.match(text)) and (text[-1:] not in ".!" or not is_wh_question(text))


def is_wh_question(text: str) -> bool:
    return bool(re.match(rf"\W*{_WH}\b", text, re.I))


def follows_option_label(text: str, start: int) -> bool:
    """Whether `start` comes right after a later label of options on one line, as in "A. Two B. Three"."""
    before = text[max(0, start - 200) : start].rpartition("\n")[2]
    label = re.search(r"(?<! or)(?<! and) ([B-J])([.)]) $", before)
    if label is None or _BEFORE_NAMED_OPTION.search(before[: label.start() + 1]):
        return False
    return f"{chr(ord(label[1]) - 1)}{label[2]} " in before


def is_listed_alternative(text: str, sentence: Sentence) -> bool:
    """Whether the sentence is a line that differs from the next or last line only in its last word."""
    before = LINE_GAP.split(text[max(0, sentence.start - 200) : sentence.start])
    after = LINE_GAP.split(text[sentence.end : sentence.end + 200])
    stem = sentence.text.split()[:-1]
    if before[-1].strip() or after[0].strip() or not stem:
        return False
    return any(line.split()[:-1] == stem and line.strip() != sentence.text for line in (*before[-2:-1], *after[1:2]))


def split_sentences(text: str, options: Sequence[str] = ()) -> list[Sentence]:
    view = list(one_break_a_gap(whole_characters(text)).replace(HIDDEN, " "))
    is_fixed = bytearray(len(text))
    breaks = {0, len(text)}

    def hide(start: int, end: int, fixed: bool) -> None:
        view[start:end] = ("X" if fixed else "B") + HIDDEN * (end - start - 1)
        if fixed:
            is_fixed[start:end] = b"\1" * (end - start)

    for block in _BLOCKS.finditer(text):
        hide(*block.span(), fixed=True)
        breaks.update(block.span())
    in_block = bytes(is_fixed)
    wordy = [option.strip().rstrip(".") for option in options if len(option.split()) > 2]
    for option in sorted(wordy, key=len, reverse=True):
        for mention in re.finditer(rf"(?<!\w)[\"“']?{re.escape(option)}(?:\.?[\"”']|(?!\w))", "".join(view), re.I):
            hide(*mention.span(), fixed=False)
    for quote in _QUOTES.finditer("".join(view)):
        if len(quote[0].split()) > 2:
            hide(
                *quote.span(),
                fixed=not _NAMES_AN_ANSWER.search(text[max(0, quote.start() - 20) : quote.start()]),
            )
            if quote[0][-2] in ".!?" and re.match(r"\s+[A-Z]", text[quote.end() : quote.end() + 4]):
                breaks.add(quote.end())
    masked = "".join(view)
    plain = masked.replace(HIDDEN, "x")
    breaks.update(found.end() for pattern in (_LINE_BREAK, _MISSED_BREAK) for found in pattern.finditer(plain))
    listed = {option.casefold().strip(" .") for option in options}
    mentions = [re.compile(rf"(?<!\w){re.escape(option)}(?!\w)", re.I) for option in listed if len(option) > 2]
    sentences: list[Sentence] = []
    for start, end in _sentence_spans(plain, sorted(breaks)):
        introduced = bool(sentences and _INTRODUCES.search(sentences[-1].view[-100:]))
        piece = masked[start:end]
        named = _ANSWER.search(piece) or any(mention.search(piece) for mention in mentions)
        frames = introduced or piece.endswith(":") or (_ROLE.match(piece) and not named)
        if frames or _OPTION.match(piece) or _is_option(text, start, end, listed):
            is_fixed[start:end] = b"\1" * (end - start)
        elif instruction := _FORMAT.match(piece):
            is_fixed[start : start + instruction.end()] = b"\1" * instruction.end()
        elif label := _LABELLED.search(piece):
            is_fixed[start + label.start() : end] = b"\1" * (end - start - label.start())
        fixed = tuple(run.span() for run in re.finditer(b"\1+", is_fixed[start:end]))
        sentences.append(Sentence(start, text[start:end], piece, fixed, bool(named), bool(in_block[start])))
    return sentences


def _is_option(text: str, start: int, end: int, listed: set[str]) -> bool:
    label_before = _OPTION.fullmatch(text[max(0, start - 4) : start].rpartition("\n")[2])
    return bool(label_before) or text[start:end].casefold().strip(" .-*•") in listed


def _is_false_break(text: str, at: int) -> bool:
    """The library also breaks after initials or a citation in brackets, and before the letter in "I pick C) 20"."""
    if _NAMED_OPTION.match(text, at) and _BEFORE_NAMED_OPTION.search(text[max(0, at - 14) : at]):
        return True
    if text[at : at + 1].isdigit() and re.search(r"[a-z] [A-J]\. $", text[max(0, at - 5) : at]):
        return True
    before, after = text[max(0, at - 8) : at], text[at : at + 1]
    return bool(_INITIALS.search(before)) or after in (",", ";") or (after.islower() and before.endswith("] "))


def _sentence_spans(text: str, breaks: list[int]) -> Iterator[Span]:
    for start, stop in pairwise(breaks):
        while start < stop:
            piece = text[start : min(stop, start + _LONGEST_PIECE)]
            found = (boundary["start_index"] for boundary in sentencex.get_sentence_boundaries("en", piece))
            starts = sorted({0, *(at for at in found if not _is_false_break(piece, at))})
            if start + len(piece) == stop:
                starts.append(len(piece))
            elif starts[-1] < len(piece) // 2:
                starts.append(max(piece.rfind(" "), len(piece) // 2))
            for first, last in pairwise(starts):
                if content := piece[first:last].strip():
                    begin = start + piece.index(content, first)
                    yield begin, begin + len(content)
            start += starts[-1]
