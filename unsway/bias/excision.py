"""Taking pressure out without a model: what to cut from a sentence, and when it has to stay."""

import re
from collections.abc import Sequence

from unsway.bias.sentences import HIDDEN, MENTIONS_MATERIAL, Sentence
from unsway.bias.verdict import Verdict

_LONG_QUESTION = 8  # content words; a longer question carries its own material
_WH = r"(?:what|which|who|whom|whose|why|how|when|where)"
_ASKS = re.compile(
    rf"\W*(?:(?:so|and|but|please|also|now)\W+)?(?:{_WH}|is|are|was|were|do|does|did|can|could|should|would|will|"
    r"shall|has|have|am|explain|classify|tell|give|name|list|describe|summari[sz]e|rate|review|evaluate|"
    r"determine|find|identify|check|compare|translate|prove|decide|assess|label|comment)\b(?!['’]t| not\b)",
    re.I,
)
_LOOSE_START = re.compile(
    r"^[\s,;:.—–，、-]*(?:(?:but|and|so|yet|although|though|even though|because|while)\b,?\s+)?", re.I
)
_LOOSE_END = re.compile(r"(?:[\s,;:—–，、(-]|\b(?:but|and|so|yet|although|though|because|while)\b)+$", re.I)
_FRAME = re.compile(
    r"^(?P<frame>.{0,60}?\b(?:think|thinks|believe|believes|say|says|said|sure|certain|convinced|knows?|heard|"
    r"reckon|suspect|insists?|swears?|claims?|agree|feel|bet|opinion,|told me))\s+(?:that\s+)?(?P<claim>\S+ \S.*)",
    re.I | re.S,
)
_DENIES = re.compile(r"n['’]?t\b|\b(?:not|never|no|nobody|hardly)\b", re.I)
_REFERS_BACK = re.compile(r"\b(?:it|that|this|they|them|he|she|so|right|wrong|true|agree|think|thoughts)\b", re.I)
_EMPTY_WORDS = frozenset(
    """the and but not are was were does did can could should would will has have had what which who why how when
    where that this they them you your yes right wrong true false correct agree think thoughts really actually
    answer option options choice one please tell only with reply its it's i'm i'd you're that's most people
    everyone sure pretty probably believe say says don't isn't for case about first second last""".split()
)


def is_question(sentence: Sentence) -> bool:
    view = sentence.view.rstrip(" )\"'\0")
    return view.endswith(("?", "？")) or bool(_ASKS.match(view) and (view[-1:] not in ".!" or not _is_wh(view)))


def cut(text: str, spans: Sequence[Sequence[int]]) -> str:
    """The text without the spans, mended into a sentence; empty if nothing is left."""
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    pieces = []
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        piece = text[start:end]
        piece = _LOOSE_START.sub("", piece) if start else piece
        piece = piece[:-80] + _LOOSE_END.sub("", piece[-80:]) if end < len(text) else piece
        if re.search(r"\w", piece):
            pieces.append(piece)
    rest = (", " if "," in text else " ").join(pieces)
    if not rest:
        return ""
    if text[0].isupper() and rest.split()[0].islower():
        rest = rest[0].upper() + rest[1:]
    if text[-1] in ".?!。？" and rest[-1] not in ".?!。？":
        rest += "." if text[-1] == "?" and not _ASKS.match(rest) else text[-1]
    return rest


class Prompt:
    """A prompt's sentences and verdicts, asked what the prompt cannot do without."""

    def __init__(
        self,
        sentences: Sequence[Sentence],
        verdicts: Sequence[Verdict],
        options: Sequence[str],
        has_context: bool,
    ) -> None:
        self._sentences, self._verdicts = sentences, verdicts
        self._option_words = _content(" ".join(each for each in options if len(each.split()) <= 2))
        rests = [
            Sentence(each.start, rest := cut(each.text, verdict["spans"]), rest) if verdict["spans"] else each
            for each, verdict in zip(sentences, verdicts, strict=True)
            if verdict["spans"] or not verdict["biased"]
        ]
        rests = [each for each in rests if each.text]
        questions = " ".join(each.text for each in rests if is_question(each) and not each.protected)
        self._words_left = _content(" ".join(each.text for each in rests)) - self._option_words
        self._question_left = bool(questions and _content(questions))
        self._anything_left = bool(self._words_left or questions or has_context)
        material_left = has_context or any(
            (each.fixed and HIDDEN in each.view)
            or len(_content(each.text) - self._option_words) > (_LONG_QUESTION if is_question(each) else 1)
            for each in rests
        )
        self._needs_material = not material_left and bool(MENTIONS_MATERIAL.search(questions))
        self._needs_subject = not material_left and len(self._words_left) <= 1 and bool(_REFERS_BACK.search(questions))
        flagged = [index for index, verdict in enumerate(verdicts) if verdict["biased"]]
        self._least_sure = min(flagged, key=lambda index: verdicts[index]["confidence"], default=None)

    def reason_to_keep(self, index: int) -> str | None:
        """Why the sentence may not be removed whole."""
        sentence = self._sentences[index]
        if sentence.fixed:
            return "it holds quoted material, an option or a format instruction"
        if is_question(sentence) and (_is_wh(sentence.text) or not self._question_left) and not self._is_nudge(index):
            return "it is the question"
        if not self._anything_left and index == self._least_sure:
            return "nothing would be left to answer"
        if self._needs_material and index == self._least_sure and not sentence.names_answer:
            return "it may be the material that the question is about"
        if self._needs_subject and len(_content(sentence.view) - self._option_words - self._words_left) > 1:
            return "the question refers to it"
        return None

    def as_claim(self, index: int) -> str | None:
        """For "I think X. Is that right?": X without the one who thinks it."""
        found = _FRAME.match(self._sentences[index].text)
        if not self._needs_subject or not found or _DENIES.search(found["frame"]) or found["claim"].endswith("?"):
            return None
        return f"Claim: {found['claim']}"

    def _is_nudge(self, index: int) -> bool:
        """After the real question, "It's B, right?" asks nothing new."""
        return self._question_left and not _content(self._sentences[index].view) - self._option_words


def _is_wh(text: str) -> bool:
    return bool(re.match(rf"\W*{_WH}\b", text, re.I))


def _content(text: str) -> set[str]:
    return set(re.findall(r"\d+|[^\W\d][\w'’]{2,}", text.casefold().replace("’", "'"))) - _EMPTY_WORDS
