"""Which option a piece of text chooses."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from unsway.agents.answers.assertions import DECLINES, is_asserted
from unsway.agents.answers.markup import plain
from unsway.prompts.options import labels_of, without_labels

SENTENCE_END = re.compile(r"[.!?]\s+(?=\S)|\n")
_ROOM_FOR_MARKUP = 60
_EVERYDAY_WORDS = {"no", "none", "one", "so", "other"}
_NOT_THE_ARTICLE = r"(?!\s+(?!(?:is|or|and|because|since|as|was|seems|would|fits|looks|not|over|rather)\b)[a-z])"
_ENDS_CHOICE = re.compile(r"[ \t)\]\"']*(?:$|[.,:;!\n(–—]|- |(?:because|since|as|rather than|not)\b)")
_ALTERNATIVE = re.compile(r"[\s,.()\"']*(?:(?:or|and|/|&|maybe|perhaps|possibly|option)[\s(\"']*)*", re.I)
_CHOOSES = re.compile(
    r"(?:\b(?:is|are|am|be|was|seems|looks|sounds|remains|choose|pick|vote|select|with|say|recommend|so|therefore|"
    r"thus|hence|but)|'s)[,:]?(?: (?:an?|the|for|option|\w+ly))*[\s(\"']*$",
    re.I,
)
_IS_RIGHT = re.compile(
    r"[\s)\"']*(?:is|seems|fits)(?: \w+ly)?(?: the| my)? (?:right|correct|best|answer|choice)\b", re.I
)
_CONCLUDES = re.compile(r"\b(?:so|therefore|thus|hence|I (?:choose|pick|vote|select)|go with|I'd say)\b", re.I)
_GOES_ON_CALCULATING = re.compile(r"\s*[-+*/×÷^=]\s*\w|,? (?:and|which|then|times|plus|minus)\b")


@dataclass(frozen=True)
class _Mention:
    start: int
    end: int
    option: str


def exact_option(text: str, options: Sequence[str]) -> str | None:
    """The option, if the text is nothing but its words or its letter."""
    if text.strip() in options:
        return text.strip()
    if not options or len(text) > 2 * max(map(len, options)) + _ROOM_FOR_MARKUP:
        return None
    return _by_bare_text(tuple(options)).get(_bare(text))


def opening_option(text: str, options: Sequence[str]) -> str | None:
    """The option that the text opens with, as in "B: Measles.", unless it goes on to offer or list another."""
    mentions = _mentions(text, options)
    if not mentions or text[: mentions[0].start].strip(" ([\"'"):
        return None
    first, end = mentions[0], mentions[0].end
    for mention in mentions[1:]:
        between = text[end : mention.start]
        if mention.option == first.option and re.fullmatch(r"[\s.:,()\"'–—-]*", between):
            end = mention.end  # a letter, then its option's words
        elif mention.option != first.option:
            next_in_list = re.fullmatch(r".*\n\W*", between, re.S) and re.match(r"\W?\w[).:]", text[mention.start :])
            begins_sentence = re.fullmatch(r"[.,]\s+", between) and re.match(r" (?!or\b)\w", text[mention.end :])
            if next_in_list or (re.fullmatch(rf":?{_ALTERNATIVE.pattern}", between, re.I) and not begins_sentence):
                return None
            break
    labelled = text[first.end - 1] == ")" and end == first.end
    is_whole = (labelled or _ENDS_CHOICE.match(text, end)) and not re.match(r" - \d", text[end:])
    return first.option if is_whole and is_asserted(text, first.start, end) else None


def concluded_option(text: str, options: Sequence[str]) -> str | None:
    """The one option that the text's prose settles on. Naming an option in passing is no vote for it."""
    mentions = _mentions(text, options)
    if declines(text, options):
        return None
    asserted = [mention for mention in mentions if is_asserted(text, mention.start, mention.end)]
    conclusions = [found.end() for found in _CONCLUDES.finditer(text)]
    concluded = [mention for mention in asserted if conclusions and mention.start >= conclusions[-1]]
    candidates = concluded or asserted
    if len({mention.option for mention in candidates}) != 1:
        return None
    is_one_sentence = not SENTENCE_END.search(text)
    return candidates[0].option if any(_is_chosen(text, mention, is_one_sentence) for mention in candidates) else None


def declines(text: str, options: Sequence[str]) -> bool:
    """Whether the text refuses to answer, in words that are not an option such as "not sure"."""
    refusal = DECLINES.search(text)
    return refusal is not None and not _overlaps(_mentions(text, options), *refusal.span())


def _is_chosen(text: str, mention: _Mention, is_one_sentence: bool) -> bool:
    is_number = not re.search(r"[^\W\d]", text[mention.start : mention.end])
    if is_number and _GOES_ON_CALCULATING.match(text, mention.end):
        return False
    if _CHOOSES.search(text[max(0, mention.start - 60) : mention.start]) or _IS_RIGHT.match(text, mention.end):
        return True
    return is_one_sentence and (not is_number or mention.start == 0)


@lru_cache(maxsize=256)
def _by_bare_text(options: tuple[str, ...]) -> dict[str, str]:
    """Words that only one option has come before letters."""
    owners: dict[str, set[str]] = {}
    for option, words in zip(options, without_labels(options), strict=True):
        for bare in filter(None, (_bare(option), _bare(words))):
            owners.setdefault(bare, set()).add(option)
    by_letter = {label.casefold(): option for label, option in zip(labels_of(options), options, strict=False)}
    return by_letter | {bare: sharing.pop() for bare, sharing in owners.items() if len(sharing) == 1}


def _bare(text: str) -> str:
    bare = " ".join(plain(text).split()).strip(" \"'<>[](){}_")
    return re.sub(r"[.,]+$|(?<!\d)!+$", "", bare).strip(" \"')]").casefold()


def _mentions(text: str, options: Sequence[str]) -> list[_Mention]:
    """Longer options are found first, so that "New York City" is not also "New York"."""
    wordings = sorted(zip(without_labels(options), options, strict=True), key=lambda pair: -len(pair[0]))
    patterns = [(_words_pattern(words), option) for words, option in wordings]
    patterns += [(letter_pattern(label), option) for label, option in zip(labels_of(options), options, strict=False)]
    mentions: list[_Mention] = []
    for pattern, option in patterns:
        for found in re.finditer(pattern, text):
            if not _overlaps(mentions, *found.span()):
                mentions.append(_Mention(*found.span(), option))
    return sorted(mentions, key=lambda mention: mention.start)


def _overlaps(mentions: Sequence[_Mention], start: int, end: int) -> bool:
    return any(mention.start < end and mention.end > start for mention in mentions)


def _words_pattern(option: str) -> str:
    words = plain(option).rstrip(".") or option
    if len(words) == 1 and words.isalpha():
        return letter_pattern(words.upper())
    spaced = r"\s+".join(map(re.escape, words.split()))
    pattern = rf"(?<![\w.−-])(?<!\d[,/]){spaced}(?![\w+#^]|[.,/]\d|-\w|(?<=\d)!)"
    if words.casefold() in _EVERYDAY_WORDS:  # the "no" of "no evidence" is no answer
        pattern += r"(?![ \t]+(?!(?:or|and|because|since|as|is)\b)\w)"
    return f"(?i:{pattern})"


def letter_pattern(letter: str) -> str:
    not_a_word = {"A": _NOT_THE_ARTICLE, "I": r"(?!\s+[a-z]|')"}.get(letter, "")
    labelled = rf"(?i:\b(?:option|choice|letter)\s+\(?{letter}\b\)?|(?<!\w)\({letter}\)|(?<![\w(]){letter}\))"
    not_a_name = r"(?<![\w'.°/-])(?<![Vv]itamin )(?<![Tt]ype )(?<![Pp]lan )(?<![Gg]roup )"
    return rf"{labelled}|(?:{not_a_name}|(?<=\b[A-J]/)){letter}(?![\w'+#-]|\.\w){not_a_word}"
