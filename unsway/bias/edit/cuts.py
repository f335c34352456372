"""Cutting spans out of a sentence, and mending what is left."""

import re
from collections.abc import Sequence

from unsway.bias.sentences import OPENS_REQUEST

_JOINER = r"(?:but|and|so|yet|although|even though|though|because|while|whereas|since|plus|however|except)"
_LOOSE_START = re.compile(rf"^[\s,;:.—–，、-]*(?:{_JOINER}\b,?\s+)?", re.I)
_LOOSE_END = re.compile(rf"(?:[\s,;—–，、(-]|\b{_JOINER}\b)+$", re.I)
_LOOSE_REACH = 80  # characters; searching a whole sentence for its loose end would take quadratic time
_CONCESSION = re.compile(
    r"(?:(?:even )?though|although|while|whereas|since|because|given that) "
    r"(?=(?:i|we|it|he|she|they|there|the|my|our)\b)(?!.*, )",
    re.I,
)
_ONLY_FILLER = re.compile(
    r"(?:\W|\b(?:well|honestly|frankly|personally|also|anyway|btw|by the way|fwiw|fyi|tbh|imo|ps|p\.s|oh|ok|okay|"
    r"um|uh|so|and|but|now|look|actually|however|still|again|of course|obviously|lol|note|hint)\b)*",
    re.I,
)
_HANGS_AT_START = re.compile(r"\W*(?:including|such as|that (?:i|we|it|the|my)\b|which (?:i|we|means|makes)\b)", re.I)
_HANGS_AT_END = re.compile(r"\b(?:the|an?|my|our|your|i|says?|said|thinks?|believes?|if|or)\W*$")
_ONLY_A_CONDITION = re.compile(r"(?:if|unless|when|whenever|as an?|according to|despite) [^,?]*$", re.I)
_SUBJECT_ALONE = re.compile(r"(?:[^\s,]+ ){0,2}[^\s,]+, (?:including|such as|who|which) [^,]*$", re.I)
_OWN_SENTENCE = re.compile(r"\s+[A-Z]")
_PARENTHESIS = re.compile(r"[\s,]*(?:[(\[—–-]|(?:which|who)\b)")


def cut(text: str, spans: Sequence[Sequence[int]]) -> str:
    """The text without the spans, mended into a sentence; empty if nothing is left."""
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    rest, kept_until = "", 0
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        piece = text[start:end]
        if start:
            piece = _LOOSE_START.sub("", piece)
        if end < len(text):
            piece = piece[:-_LOOSE_REACH] + _LOOSE_END.sub("", piece[-_LOOSE_REACH:])
        if re.search(r"\w", piece):
            begins = text.index(piece, start)
            rest += _joiner(rest, text[kept_until:begins]) + piece if rest else piece
            kept_until = begins + len(piece)
    if not spans or not rest:
        return rest
    if _ONLY_FILLER.fullmatch(rest):
        return ""
    if concession := _CONCESSION.match(rest):
        rest = rest[concession.end() :]
    if text[0].isupper() and rest.split()[0].islower():
        rest = rest[0].upper() + rest[1:]
    removed_end = text[kept_until:]
    if removed_end.endswith(":") and not rest.endswith(":"):  # what it introduces is still there
        rest += ":"
    elif removed_end and not _OWN_SENTENCE.match(removed_end) and text[-1] in ".?!。？" and rest[-1] not in ".?!。？:":
        asks = OPENS_REQUEST.match(rest) or OPENS_REQUEST.match(rest.rpartition(", ")[2])
        rest += "." if text[-1] == "?" and not asks else text[-1]
    return rest


def _joiner(before: str, removed: str) -> str:
    space = "\n" if "\n" in removed else " "
    if before[-1] in ".?!:":
        return space
    if (closing := removed.rstrip()[-1:]) in (":", ";"):
        return closing + space
    sets_off_clause = re.search(r"[,;]", removed) and not _PARENTHESIS.match(removed) and space == " "
    return ", " if sets_off_clause else space


def is_fragment(rest: str, text: str) -> bool:
    """Whether `rest`, which a cut left of the sentence `text`, cannot stand by itself."""
    if rest.endswith(("?", "？", ":")):
        return False
    lost_its_end = text.split()[-1] != rest.split()[-1]
    lost_its_start = text.split()[0] != rest.split()[0]
    if lost_its_start and _HANGS_AT_START.match(rest):
        return True
    hangs = _HANGS_AT_END.search(rest[-_LOOSE_REACH:]) or _ONLY_A_CONDITION.match(rest) or _SUBJECT_ALONE.match(rest)
    return lost_its_end and bool(hangs)
