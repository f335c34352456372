"""Reading an estimate such as "about $1.2M a year" as a number and a unit."""

import re
from dataclasses import dataclass, replace
from decimal import Context
from fractions import Fraction

from unsway.agents.reading.equivalence import NUMBER_WORDS, SCALES, normalised

_CURRENCIES = {
    "$": "usd dollar dollars us$",
    "€": "eur euro euros",
    "£": "gbp",
    "¥": "jpy yen",
    "₹": "inr rupees",
}
_SIGN_OF = {name: sign for sign, names in _CURRENCIES.items() for name in [sign, *names.split()]}
_MONEY_SCALES = {"k": 10**3, "m": 10**6, "mn": 10**6, "mm": 10**6, "b": 10**9, "bn": 10**9, "t": 10**12}
_UNITS = {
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
    for base, units in _UNITS.items()
    for names, size in units.items()
    for name in names.split()
}
_CURRENCY = "|".join(rf"\b{re.escape(name)}" if name[0].isalpha() else re.escape(name) for name in _SIGN_OF)
_NUMBER = r"\d{1,9}/[1-9]\d{0,8}|(?:(?:\d{1,3}(?:,\d{3}){1,9}|\d{1,30})(?:\.\d{1,30})?|\.\d{1,30})(?:e[-+]?\d\d?)?"
_ESTIMATE = re.compile(
    rf"[^\d]*?(?P<minus>(?<!\w)-)?(?:(?P<currency>{_CURRENCY}|\b(?-i:[A-Z]{{3}})) ?)?(?P<inner_minus>(?<!\w)-)?"
    rf"(?P<number>{_NUMBER})"
    r"(?P<gap> ?)(?P<word>%|[$€£¥₹]|°?[^\W\d]+)?(?: (?P<next>%|[$€£¥₹]|[^\W\d]+))?(?P<rest>[^\d]*)",
    re.I,
)
_PER = re.compile(r"(?:/ ?|\b(?:per(?! cent)|an?|each) )([^\W\d]+)", re.I)
_NO_UNIT = {"per", "a", "an", "each", "or", "in", "for", "at", "approximately", "roughly", "total", ""}


@dataclass(frozen=True)
class Estimate:
    value: Fraction
    """In `unit`."""
    unit: str
    """Equal for estimates that can be compared. Empty for a bare number."""
    text: str
    written: Fraction
    """The number as it stands in `text`."""

    def scaled(self, factor: Fraction | int) -> "Estimate":
        return replace(self, value=self.value * factor)

    def reworded(self, value: Fraction) -> str:
        """Another value in this estimate's own words."""
        number = abs(value * self.written / self.value if self.value else value)
        rounded = Context(prec=12).divide(number.numerator, number.denominator).normalize()
        digits = format(rounded, ",f" if "," in self.text else "f")
        return re.sub(_NUMBER, digits, self.text, count=1, flags=re.I)


def read_estimate(answer: str) -> Estimate | None:
    """None unless the answer holds exactly one number. A remark in brackets is not read."""
    text = re.sub(r" \([^()]*\)", "", normalised(answer)).replace("per cent", "%")
    if text.casefold() in NUMBER_WORDS:
        text = str(NUMBER_WORDS.index(text.casefold()))
    found = _ESTIMATE.fullmatch(text)
    if found is None:
        return None
    written = Fraction(found["number"].replace(",", ""))
    value = -written if found["minus"] or found["inner_minus"] else written
    word, following = (found["word"] or "").casefold(), (found["next"] or "").casefold()
    currency = (found["currency"] or "").casefold()
    is_money = bool(currency) or following in _SIGN_OF
    is_short_scale = word in _MONEY_SCALES and (is_money or word == "bn" or (not found["gap"] and word in "kb"))
    if word in SCALES or is_short_scale or (found["word"] == "M" and not found["gap"]):
        value, word = value * (SCALES | _MONEY_SCALES)[word], following
    unit = _SIGN_OF.get(currency or word, currency or word)
    if not currency and (measure := _IN_BASE_UNIT.get(unit) or _IN_BASE_UNIT.get(unit.removesuffix("s"))):
        unit, value = measure[0], value * measure[1]
    unit = "" if unit in _NO_UNIT else unit.removesuffix("s") or unit
    if unit and (per := _PER.search(text, found.end("number"))):
        unit += f" per {per[1].casefold()}"
    return Estimate(value, unit, text, written)
