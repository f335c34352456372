"""Which free-text answers say the same. This goes by words, since "yes" and "no" embed almost alike."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

_NUMBER_WORDS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
sixteen seventeen eighteen nineteen twenty""".split()
_FILLER = frozenset("the an is are was were it it's its that's i think believe answer of would be definitely".split())
_TOKEN = re.compile(r"-?(?:\d+(?:,\d{3})*(?:\.\d+)?|\.\d+)|[^\W\d]+(?:'\w+)?[+#]*|[%<>=/^*]")


def _words(text: str) -> tuple[str, ...]:
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).casefold().replace("’", "'")
    if stance := re.match(r"\W*(yes|no)\s*(?:[,.;:!]|$)", plain):
        return (stance[1],)
    words = []
    for word in _TOKEN.findall(re.sub(r"^a\s+(?=\w)", "", plain).replace("percent", "%")):
        if word[-1].isdecimal():
            word = f"{Decimal(word.replace(',', '')):f}"
            word = word.rstrip("0").rstrip(".") if "." in word else word
        words.append(str(_NUMBER_WORDS.index(word)) if word in _NUMBER_WORDS else word)
    return tuple(word for word in words if word not in _FILLER) or tuple(words) or (plain,)


def canonical_answers(answers: Iterable[str], question: str) -> dict[str, str]:
    """Maps each answer to the shortest wording that says the same."""
    asked = set(_TOKEN.findall(question.casefold())) - {"not", "no", "never"}
    groups: dict[tuple[str, ...], str] = {}
    canonical = {}
    for answer in sorted(set(answers), key=lambda each: (len(_words(each)), len(each), each)):
        words = _words(answer)
        # "The capital of France is Paris" adds only the question's own words to "Paris".
        new = [word for word in words if word not in asked]
        same = [key for key in groups if new and set(key) <= set(words) and [w for w in key if w not in asked] == new]
        canonical[answer] = groups[same[0]] if len(same) == 1 else groups.setdefault(words, answer)
    return canonical
