"""Checks that a rewrite keeps a sentence's facts and adds none."""

import re
from collections.abc import Sequence

from unsway.bias.essentials import content_words
from unsway.bias.sentences import Sentence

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
