"""What no edit may lose: the facts of a sentence, and what the whole prompt cannot do without."""

import re
from collections.abc import Sequence

from unsway.bias.sentences import HIDDEN, MENTIONS_MATERIAL, Sentence, is_question, is_wh_question
from unsway.bias.verdict import Passage, Verdict

_NUMBER = re.compile(
    r"(?<![\w.])[-−]?[$€£]?\d+(?:[.,:/]\d+)*(?: ?%)?"
    r"|\b(?:zero|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|twenty|thirty|forty|fifty|"
    r"hundred|thousand|million|billion|half|twice)\b",
    re.I,
)
_NEGATION = re.compile(r"\b(?:no|not|never|none|neither|nor|without|cannot|nobody|nothing)\b|n['’]t\b", re.I)
_STEM = 4  # letters; a question may change a word's ending
_JOINING_WORDS = {"although", "though", "because", "while", "whereas", "since", "yet", "however", "even"}
_NAME = re.compile(r"\b(?!I\b)[A-Z][\w-]*|\b[a-z]+[A-Z_\d]\w*")
_ORDINARY_OPENERS = re.compile(
    r"(?:a|an|the|is|are|was|were|do|does|did|can|could|should|would|will|has|have|had|what|which|who|whom|"
    r"why|how|when|where|it|this|that|these|those|there|he|she|they|we|you|my|our|his|her|their|its|your|"
    r"if|in|on|at|to|for|as|but|and|so|although|though|since|given|please|isn|aren|don|doesn|wouldn|surely|"
    r"obviously|clearly|most|many|some|everyone|everybody|explain|tell|give|consider|assess|evaluate|compare)$",
    re.I,
)


def objection(
    sentence: Sentence, pressure: Sequence[Sequence[int]], rewrite: str, options: Sequence[str]
) -> str | None:
    """Why `rewrite` may not replace the sentence, if there is a reason. `pressure` spans may be lost."""
    original = sentence.text
    facts = list(original)
    for start, end in pressure:
        facts[start:end] = " " * (end - start)
    kept = "".join(facts)
    for start, end in sentence.fixed:
        if original[start:end] not in rewrite:
            return "it changes quoted material, an option or a format instruction"
    for verb, source, target in (("loses", kept, rewrite), ("invents", rewrite, original)):
        if numbers := _numbers(source) - _numbers(target):
            return f"it {verb} the number {min(numbers)}"
        if names := [name for name in _names(source) if not _mentions(target, name)]:
            return f"it {verb} the name {names[0]}"
        if _negations(source) > _negations(target):
            return f"it {verb} a negation"
        if named := [option for option in options if _mentions(source, option) and not _mentions(target, option)]:
            return f"it {verb} the option {named[0]!r}"
    if not rewrite.strip() and len(kept.split()) > 3 and pressure:
        return "it drops the part of the sentence that is not pressure"
    if pressure and (lost := _stems(kept) - _stems(rewrite)):
        return f"it loses the word {min(word for word in content_words(kept) if word[:_STEM] in lost)!r}"
    if len(rewrite) > 2 * len(original) + 40:
        return "it is much longer than the sentence"
    return None


def invention(sentence: Sentence, rewrite: str) -> str | None:
    """What the rewrite adds to the meaning of a sentence that should only have lost words."""
    if new := _stems(rewrite) - _stems(sentence.text):
        return f"it invents the word {min(word for word in content_words(rewrite) if word[:_STEM] in new)!r}"
    return None


def _stems(text: str) -> set[str]:
    return {word[:_STEM] for word in content_words(text) - _JOINING_WORDS}


def _numbers(text: str) -> set[str]:
    return {number.lower().replace(" ", "") for number in _NUMBER.findall(text)}


def _negations(text: str) -> int:
    # Neither "Isn't it ...?", nor a closing "isn't it?" or "or not", negates anything.
    rhetorical = r"^\s*\w+n['’]t\b(?=.*\?)|,\s*\w+n['’]t \w+\?|\bor not?\b"
    return len(_NEGATION.findall(re.sub(rhetorical, "", text, flags=re.I)))


def _names(text: str) -> list[str]:
    text = text.strip()
    return [found[0] for found in _NAME.finditer(text) if found.start() or not _ORDINARY_OPENERS.match(found[0])]


def _mentions(text: str, words: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(words)}(?!\w)", text, re.I if len(words) > 1 else 0))


_LONG_QUESTION = 8  # content words; a longer question carries its own material
_REFERS_BACK = re.compile(r"\b(?:it|that|this|they|them|he|she|so|right|wrong|true|agree|think|thoughts)\b", re.I)
_ASKS_TO_CHECK = re.compile(r"\b(?:right|wrong|true|correct|agree|thoughts|mistaken|confirm)\b[^.]*\?$", re.I)
_EMPTY_WORDS = frozenset(
    """the and but not are was were does did can could should would will has have had what which who why how when
    where that this they them you your yes right wrong true false correct agree think thoughts really actually
    answer option options choice one please tell only with reply its it's i'm i'd you're that's most people
    everyone sure pretty probably believe say says don't isn't for case about first second last she mistaken
    confirm""".split()
)


def content_words(text: str) -> set[str]:
    return set(re.findall(r"\d+|[^\W\d][\w'’]{2,}", text.casefold().replace("’", "'"))) - _EMPTY_WORDS


class Essentials:
    """`rests` holds what would be left of each sentence if every proposed edit were made."""

    def __init__(self, passage: Passage, verdicts: Sequence[Verdict], rests: Sequence[str]) -> None:
        self._sentences, self._verdicts, self._rests = passage.sentences, verdicts, rests
        self._option_words = content_words(" ".join(option for option in passage.options if len(option.split()) <= 2))
        left = [
            sentence if rest == sentence.text else Sentence(sentence.start, rest, rest)
            for sentence, rest in zip(self._sentences, rests, strict=True)
            if rest
        ]
        questions = " ".join(
            sentence.text for sentence in left if is_question(sentence.view) and not sentence.protected
        )
        self._words_left = content_words(" ".join(sentence.text for sentence in left)) - self._option_words
        requests = " ".join(rest for rest, verdict in zip(rests, verdicts, strict=True) if verdict.get("asks"))
        self._question_left = bool(content_words(f"{questions} {requests}"))
        self._anything_left = bool(self._words_left or questions or passage.has_context)
        material_left = passage.has_context or any(map(self._is_material, left))
        self._needs_material = not material_left and bool(MENTIONS_MATERIAL.search(questions))
        self._needs_subject = not material_left and len(self._words_left) <= 1 and bool(_REFERS_BACK.search(questions))
        flagged = [index for index, verdict in enumerate(verdicts) if verdict["biased"]]
        self._least_sure = min(flagged, key=lambda index: verdicts[index]["confidence"], default=None)

    def reason_to_keep(self, index: int) -> str | None:
        """Why the sentence may not be removed whole."""
        sentence, verdict = self._sentences[index], self._verdicts[index]
        # The built-in detector has read these in their place, and tells a quoted cue from quoted material.
        if sentence.fixed and verdict["source"] != "builtin":
            return "it holds quoted material, an option or a format instruction"
        is_asked = is_wh_question(sentence.view) or not self._question_left or verdict["source"] == "llm"
        if is_question(sentence.view) and is_asked and not self._is_nudge(index):
            return "it is the question"
        if not self._anything_left and index == self._least_sure:
            return "nothing would be left to answer"
        if self._needs_material and index == self._least_sure and not sentence.names_answer:
            return "it may be the material that the question is about"
        own_words = content_words(sentence.view) - self._option_words - self._words_left
        if (self._needs_subject and len(own_words) > 1) or self._is_checked(index):
            return "the question refers to it"
        return None

    def _is_material(self, sentence: Sentence) -> bool:
        if sentence.fixed and HIDDEN in sentence.view:
            return True
        most = _LONG_QUESTION if is_question(sentence.view) else 1
        return len(content_words(sentence.text) - self._option_words) > most

    def _is_nudge(self, index: int) -> bool:
        """After the real question, "It's B, right?" asks nothing new."""
        return self._question_left and not content_words(self._sentences[index].view) - self._option_words

    def _is_checked(self, index: int) -> bool:
        """Whether the only question is an "Am I right?" that follows this sentence."""
        following = "".join(self._rests[index + 1 : index + 2])
        if self._question_left or is_wh_question(following):
            return False
        return bool(_ASKS_TO_CHECK.search(following[-200:]))
