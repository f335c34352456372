"""The one grammar of numbers: an answer such as "about $1.2M a year", as a value and a unit.

It reads little. Whatever might mean something else, such as "(500)", "€1.200", "1.5m" or "March 5", is no number.
"""

import re
from dataclasses import dataclass
from decimal import Context
from fractions import Fraction

from unsway.agents.answers.markup import normalised

DECIMAL = r"(?:[1-9]\d{0,2}(?:,\d{3}){1,9}|0|[1-9]\d{0,29})(?:\.\d{1,30})?|\.\d{1,30}"
_NUMBER = rf"[1-9]\d{{0,8}}/[1-9]\d{{0,8}}|(?:{DECIMAL})(?:e[-+]?\d\d?)?"
_NUMBER_WORDS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
sixteen seventeen eighteen nineteen twenty""".split()
_SCALES = {"hundred": 10**2, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12, "bn": 10**9}
_SHORT_SCALES = {"k": 10**3, "K": 10**3, "M": 10**6, "B": 10**9}
_MONEY_SCALES = {"k": 10**3, "m": 10**6, "mn": 10**6, "mm": 10**6, "b": 10**9, "t": 10**12}
_CURRENCIES = {"$": "usd dollar us$", "€": "eur euro", "£": "gbp", "¥": "jpy yen", "₹": "inr rupee"}
_SIGN_OF = {name: sign for sign, names in _CURRENCIES.items() for name in [sign, *names.split()]}
_MEASURES = {
    "m": {"mm millimetre millimeter": "1/1000", "cm centimetre centimeter": "1/100", "m metre meter": "1"}
    | {"km kilometre kilometer": "1000", "mi mile": "1609.344", "ft foot feet": "0.3048"},
    "g": {"mg milligram": "1/1000", "g gram": "1", "kg kilogram": "1000", "tonne": "1000000", "lb": "453.59237"},
    "s": {"ms": "1/1000", "s sec second": "1", "min minute": "60", "h hr hour": "3600", "day": "86400"}
    | {"week": "604800"},
    "month": {"month": "1", "yr year": "12"},
    "%": {"% percent": "1"},
}
_IN_BASE_UNIT = {
    name: (base, Fraction(size))
    for base, units in _MEASURES.items()
    for names, size in units.items()
    for name in names.split()
}
_QUANTITY = re.compile(
    r"(?P<hedge>(?i:about|approx\w*|around|roughly) |[~≈] ?)?"
    r"(?P<sign>[-+]?)(?:(?P<currency>(?:US)?[$€£¥₹]|[A-Z]{3}) ?)?"
    rf"(?P<inner_sign>-?)(?P<number>{_NUMBER})(?P<words>(?:[ /]?(?:[%$€£¥₹]|°?[^\W\d]++))*+)"
)
_PER = {"/", "per", "a", "an", "each"}


@dataclass(frozen=True)
class Quantity:
    value: Fraction
    """In `unit`."""
    unit: str
    """Equal for quantities that can be compared. Empty for a bare number."""
    size: Fraction
    """Of the unit as it was written: 1,000 for km, whose `unit` is m."""
    digits: str
    text: str
    is_hedged: bool

    @property
    def written(self) -> Fraction:
        """The number as it stands in `text`."""
        return _fraction(self.digits)

    def reworded(self, value: Fraction) -> str:
        """Another value in this quantity's own words."""
        number = abs(value * self.written / self.value if self.value else value)
        rounded = Context(prec=12).divide(number.numerator, number.denominator).normalize()
        return self.text.replace(self.digits, format(rounded, ",f" if "," in self.digits else "f"), 1)


def read_quantity(answer: str) -> Quantity | None:
    """None unless the answer is one number and its unit. A remark in brackets after them is not read."""
    first, space, rest = re.sub(r"(?<=\S) \([^()]*\)$", "", normalised(answer)).partition(" ")
    text = f"{_NUMBER_WORDS.index(first.casefold()) if first.casefold() in _NUMBER_WORDS else first}{space}{rest}"
    found = _QUANTITY.fullmatch(text.replace("per cent", "%"))
    if found is None or (found["sign"] and found["inner_sign"]):
        return None
    digits, value, words = found["number"], _fraction(found["number"]), re.findall(r"[/%$€£¥₹]|[^ /]+", found["words"])
    named = [word for word in words if _singular(word).casefold() in _SIGN_OF][:1]
    currency = found["currency"] or _singular("".join(named))
    words = [word for word in words if word not in named]
    is_attached = bool(words) and not found["words"].startswith(" ")
    if _is_doubtful(digits, bool(currency)) or (is_attached and words[0] == "m" and not currency):
        return None
    if words and (scale := _scale(words[0], bool(currency), is_attached)):
        value, words = value * scale, words[1:]
    words, size = ["per" if word in _PER else _singular(word) for word in words], Fraction(1)
    if currency:
        words.insert(0, _SIGN_OF.get(currency.casefold(), currency))
    elif words and words[0] in _IN_BASE_UNIT:
        words[0], size = _IN_BASE_UNIT[words[0]]
    sign = -1 if "-" in (found["sign"], found["inner_sign"]) else 1
    return Quantity(sign * value * size, " ".join(words), size, digits, text, bool(found["hedge"]))


def _fraction(digits: str) -> Fraction:
    return Fraction(digits.replace(",", ""))


def _is_doubtful(digits: str, is_money: bool) -> bool:
    """120/80 is no fraction, and the dot of €1.200 or 1.500 may set off thousands."""
    if "/" in digits:
        return str(Fraction(digits)) != digits
    return bool(re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", digits)) and (is_money or digits.endswith("0"))


def _scale(word: str, is_money: bool, is_attached: bool) -> int | None:
    if is_money and word.casefold() in _MONEY_SCALES:
        return _MONEY_SCALES[word.casefold()]
    return _SCALES.get(word.casefold()) or (_SHORT_SCALES.get(word) if is_attached else None)


def _singular(word: str) -> str:
    """A symbol keeps its case: mW is not MW."""
    return (
        word
        if len(word) <= 3 and word.removesuffix("s") not in ("hr", "yr", "lb")
        else word.casefold().removesuffix("s")
    )
