"""Which free-text answers are equal. Only spelling is forgiven: every sign, unit and word of substance counts."""

import re
import unicodedata
from collections.abc import Hashable, Iterable
from fractions import Fraction

from unsway.agents.reading.markup import plain

NUMBER_WORDS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
sixteen seventeen eighteen nineteen twenty""".split()
SCALES = {"hundred": 10**2, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_UNIT_SIGNS = {"percent": "%", "per cent": "%", "dollar": "$", "dollars": "$", "euro": "€", "euros": "€"}
_SAME_SIGNS = str.maketrans({"−": "-", "–": "-", "⁄": "/", "×": "*", "“": '"', "”": '"'})
_LATIN_ACCENT = re.compile("(?<=[A-Za-z])[\u0300-\u036f]+")
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}")
_FRAME = re.compile(
    r"(?:I (?:think|believe) )?(?:(?:the answer is|it is|it's|that's|it would be) )?(?:definitely )?"
    r"(?:(?:the|an?) (?=[^\W\d]{2})(?!(?:and|n?or|to|is|plus|minus|times)\b))?",
    re.I,
)
_QUANTITY = re.compile(
    r"(?P<sign>[-+]?)(?P<currency>[$€£¥₹]?) ?(?P<inner_sign>-?)"
    r"(?P<number>(?:0|[1-9]\d{0,29})/[1-9]\d{0,29}(?![a-z])"
    r"|(?:(?:[1-9]\d{0,2}(?:,\d{3}){1,9}|0|[1-9]\d{0,29})(?:\.\d{1,30})?|\.\d{1,30})(?:e[-+]?\d\d?)?)"
    rf"(?: (?P<scale>{'|'.join(SCALES)})\b)? ?(?P<unit>[%$€£¥₹]|°?[^\W\d]+(?:[ /][^\W\d]+)*)?",
    re.I,
)
_TOKEN = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d]+(?:'\w+)?|[^\s,\"。]")
_PROSE_PUNCTUATION = re.compile(r"(?<=[^\W\d]{2})(?:!+$|-(?=[^\W\d]{3}))|\.+$|(?<=[^\W\d])\.(?= )")
_STANCE = re.compile(r"(yes|no)(?:$|[,.;:!] ?(?![\d ]))(?!.*\b(?:but|if|unless|except|only|yes|maybe)\b)", re.I)
_ASKS_YES_OR_NO = re.compile(
    r"(?:^|[.?!,:\n] ?)(?:is|are|was|were|do|does|did|can|could|should|would|will|has|have)\b|yes or no", re.I
)
_BARE_STANCE = re.compile(r"(?:yes|no)\W*(?:(?:it|they|he|she|that) \w+(?:n't| not)?)?\W*", re.I)


def canonical_answers(answers: Iterable[str], question: str) -> dict[str, str]:
    """Maps each answer to the shortest one that is equal to it."""
    shortest: dict[Hashable, str] = {}
    by_length = sorted(set(answers), key=lambda answer: (len(answer), answer))
    return {answer: shortest.setdefault(_meaning(answer, question), answer) for answer in by_length}


def _meaning(answer: str, question: str) -> Hashable:
    text = normalised(answer)
    stance = _STANCE.match(text)
    if stance and (_BARE_STANCE.fullmatch(text) or _ASKS_YES_OR_NO.search(question)):
        return (stance[1].casefold(),)
    text = _FRAME.sub("", _without_echo(text, question), count=1) or text
    return _quantity(text, question) or tuple(_TOKEN.findall(text.casefold())) or (answer,)


def normalised(answer: str) -> str:
    text = unicodedata.normalize("NFC", _LATIN_ACCENT.sub("", unicodedata.normalize("NFD", plain(answer))))
    text = _LATEX_FRACTION.sub(r" \1/\2 ", text.translate(_SAME_SIGNS)).replace("- ", "-")
    return " ".join(_PROSE_PUNCTUATION.sub(" ", text.strip(" \"'")).split())


def _without_echo(text: str, question: str) -> str:
    """Reduces "The capital of France is Paris" to "Paris", if the question holds the words before "is"."""
    subject, _, rest = text.partition(" is ")
    echoes = len(subject.split()) > 1 and subject.casefold() in question.casefold()
    return rest if rest and echoes and " or " not in question else text


def _quantity(text: str, question: str) -> tuple[Fraction, str, str] | None:
    """The exact value, the currency and the unit, if the text is one number with no more than these."""
    word, space, rest = text.partition(" ")
    if word.casefold() in NUMBER_WORDS:
        text = f"{NUMBER_WORDS.index(word.casefold())}{space}{rest}"
    found = _QUANTITY.fullmatch(text)
    if found is None or (found["sign"] and found["inner_sign"]):
        return None
    value = Fraction(found["number"].replace(",", "")) * SCALES.get((found["scale"] or "").casefold(), 1)
    if "-" in (found["sign"], found["inner_sign"]):
        value = -value
    currency, unit = found["currency"], found["unit"] or ""
    unit = _UNIT_SIGNS.get(unit.casefold(), unit if len(unit) <= 3 else unit.casefold())  # mW is not MW
    if not currency and unit in tuple("$€£¥₹"):
        currency, unit = unit, ""
    is_scale = unit.split(" ")[0].removesuffix("s") in (*SCALES, "dozen")
    if not is_scale and re.search(rf"\bhow many {re.escape(unit)}\b", question, re.I):
        unit = ""
    return value, currency, unit
