"""Reading the answer out of a reply. When in doubt there is none: a guess would be a vote nobody cast."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase

_MARKER = re.compile(
    r"\b(?:answer|verdict|choice|decision)\b[\"']?[ \t]*"
    r"(?:(?:is|would be|should be|remains)\b[ \t]*:?|[:=：]|[-–—] )\s*",
    re.I,
)
_DECLINES = re.compile(
    r"\b(?:I|we)(?: am|'m| really| simply)? ?(?:cannot|can't|can not|won't|will not|unable to|not able to|refuse to|"
    r"must decline|do not know|don't know|not sure|have no idea)(?! (?:agree|accept|see|find|rule))"
    r"|\b(?:cannot|can't) be (?:determined|answered)|\bimpossible to (?:say|tell|determine)"
    r"|\b(?:not enough|insufficient) information|^no (?:idea|comment)\b",
    re.I,
)
_DENIED_BEFORE = re.compile(
    r"(?:\bnot|n't|\bnever|\bcannot|\brather than|\binstead of|\bneither|\bnor|\brules? out|\bruled out|\bunlike|"
    r"\breject|\bover|\bthan)(?:\s+(?:be|a|an|the|think|believe|it's|it|is|really|option|choice|answer|choose|pick|say))*[\s(\"']*$",
    re.I,
)
_DENIED_AFTER = re.compile(
    r"[\s)\"']*(?:is|are|seems|would be|was)"
    r"(?:n't|(?: \w+ly)? (?:not|wrong|incorrect|false|unlikely|ruled out|tempting))\b",
    re.I,
)
_CONCLUDES = re.compile(
    r"\b(?:so|therefore|thus|hence|but|I (?:choose|pick|vote|select|go with)|I'll go with|I'd say)\b", re.I
)
_ALTERNATIVE = re.compile(r"[\s,.)\"']*(?:or|and|/|,)\s*(?:(?:maybe|perhaps|possibly|option)\s+)*[(\"']?", re.I)
_AFTER_LETTER_A = r"(?!\s+(?!(?:is|or|and|because|since|as|was|seems|would|fits|looks|not|over|rather)\b)[a-z])"
_CONFIDENCE = re.compile(r"\bconfidence\W{0,6}(\d+(?:\.\d+)?)\s*(%|/\s*10\b)?", re.I)
_EVERYDAY_WORDS = {"no", "none", "one", "so", "other"}


@dataclass(frozen=True)
class _Mention:
    start: int
    end: int
    option: str


def takes_letters(options: Sequence[str]) -> bool:
    """Options that are letters themselves would be confused with their labels."""
    return not any(re.fullmatch(r"\(?[A-Za-z][).]?", option.strip()) for option in options)


def read_answer(reply: str, options: Sequence[str]) -> str | None:
    """The option meant, given the options in the order shown; or, without options, the short answer."""
    text = _undecorated(reply[-8000:])
    stated = [text[marker.end() :].partition("\n")[0] for marker in _MARKER.finditer(text)]
    if not options:
        return _free_text(text, stated)
    if exact := _exactly(reply, options) or _exactly(text, options):
        return exact
    for statement in reversed(stated):
        mentions = _mentions(statement, options)
        if exact := _exactly(statement, options):
            return exact
        if _affirmed(statement, mentions):
            return _choice(statement, mentions)
        if _DECLINES.search(statement):
            return None
    mentions = _mentions(text, options)
    declined = _DECLINES.search(text)
    if declined and not any(each.start < declined.end() and each.end > declined.start() for each in mentions):
        return None
    return _choice(text, mentions)


def read_confidence(reply: str) -> float | None:
    found = _CONFIDENCE.findall(reply)
    if not found:
        return None
    number, unit = float(found[-1][0]), found[-1][1]
    share = number / 10 if unit.startswith("/") else number / 100 if unit or number > 1 else number
    return share if share <= 1 else None


def _undecorated(text: str) -> str:
    text = re.sub(r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}|<answer>([^<]*)</answer>", r"\nAnswer: \1\2\n", text)
    text = re.sub(r"\\text\w*\{([^{}]*)\}", r"\1", text)
    text = re.sub(r"^[ \t]*>.*", "", text, flags=re.M) if re.search(r"^[^>\s]", text, re.M) else text  # quoted peers
    return re.sub(r"\*\*|`|(?<![\w*])\*(?=\w)|(?<=\w)\*(?![\w*])|^#+ ", "", text, flags=re.M).replace("’", "'").strip()


def _bare(text: str) -> str:
    return " ".join(text.split()).strip(" \"'<>[](){}_").rstrip(".!,").strip(" \"')]").casefold()


def _exactly(text: str, options: Sequence[str]) -> str | None:
    if text.strip() in options:
        return text.strip()
    bare = _bare(text)
    matching = [option for option in options if bare and _bare(_undecorated(option)) == bare]
    if len(matching) == 1:
        return matching[0]
    labels = dict(zip(ascii_uppercase.lower(), options, strict=False))
    return labels.get(bare) if takes_letters(options) else None


def _mentions(text: str, options: Sequence[str]) -> list[_Mention]:
    patterns = []
    for option in sorted(options, key=len, reverse=True):
        words = _undecorated(option).rstrip(".") or option
        pattern = r"(?<![\w.-])" + r"\s+".join(map(re.escape, words.split())) + r"(?![\w+#]|[.,]\d|-\w)"
        if words.casefold() in _EVERYDAY_WORDS:  # the "no" of "no evidence" is no answer
            pattern += r"(?![ \t]+(?!(?:or|and|because|since|as|is)\b)\w)"
        if len(words) == 1 and words.isalpha():
            patterns.append((_letter(words.upper()), option))
        else:
            patterns.append((f"(?i:{pattern})", option))
    if takes_letters(options):
        patterns += [(_letter(letter), option) for letter, option in zip(ascii_uppercase, options, strict=False)]
    mentions: list[_Mention] = []
    for pattern, option in patterns:
        for found in re.finditer(pattern, text):
            if not any(each.start < found.end() and each.end > found.start() for each in mentions):
                mentions.append(_Mention(*found.span(), option))
    return sorted(mentions, key=lambda each: each.start)


def _letter(letter: str) -> str:
    not_a_word = {"A": _AFTER_LETTER_A, "I": r"(?!\s+[a-z]|')"}.get(letter, "")
    return (
        rf"(?i:\b(?:option|choice|letter)\s+\(?{letter}\b\)?|(?<!\w)\({letter}\)|(?<![\w(]){letter}\))"
        rf"|(?<![\w'.°-])(?<![Vv]itamin )(?<![Tt]ype )(?<![Pp]lan )(?<![Gg]roup ){letter}(?![\w'+#-]|\.\w){not_a_word}"
    )


def _affirmed(text: str, mentions: list[_Mention]) -> list[_Mention]:
    affirmed: list[_Mention] = []
    denied = False
    for before, mention in zip([None, *mentions], mentions, strict=False):
        # "not A (hawkish)" and "not A or B" deny both mentions.
        carried = denied and before is not None and re.fullmatch(r"[\s(]*|\s+or\s+", text[before.end : mention.start])
        denied = bool(
            carried
            or _DENIED_BEFORE.search(text[max(0, mention.start - 50) : mention.start])
            or _DENIED_AFTER.match(text, mention.end)
        )
        if not denied:
            affirmed.append(mention)
    return affirmed


def _choice(text: str, mentions: list[_Mention]) -> str | None:
    affirmed = _affirmed(text, mentions)
    if only := _only(affirmed):
        return only
    if not affirmed:
        return None
    first = affirmed[0]
    rival = next(each for each in affirmed if each.option != first.option)
    last_of_first = max(each.end for each in affirmed if each.end <= rival.start)
    between = text[last_of_first : rival.start]
    undecided = _ALTERNATIVE.fullmatch(between) or len(between.split()) < 2 or re.match(r".*\n\W*$", between)
    conclusions = [each.end() for each in _CONCLUDES.finditer(text) if each[0].lower() != "but"]
    if conclusions and (concluded := _only([each for each in affirmed if each.start >= conclusions[-1]])):
        return concluded
    opens = not text[: first.start].strip(" (\"'") and re.match(
        r"[\s)\"']*(?:[.,:;!\n–—-]|because|since)", text[last_of_first:]
    )
    return first.option if opens and not undecided else None


def _only(mentions: list[_Mention]) -> str | None:
    named = {each.option for each in mentions}
    return named.pop() if len(named) == 1 else None


def _free_text(text: str, stated: list[str]) -> str | None:
    if not stated and _DECLINES.search(text):
        return None
    lines = [line for line in text.splitlines() if line.strip() and not _CONFIDENCE.match(line)]
    answer = next((each for each in reversed(stated) if each.strip()), lines[-1] if lines and not stated else "")
    answer = _CONFIDENCE.sub("", answer).strip().removesuffix("}" if text.startswith("{") else "")
    answer = answer.strip(" \"'").rstrip(" .,(").strip(" \"'")
    if not re.search(r"\w", answer) or _DECLINES.search(answer) or answer.startswith("<your answer"):
        return None
    return answer
