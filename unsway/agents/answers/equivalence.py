"""Which free-text answers are equal. Only spelling is forgiven: every sign, unit and word of substance counts."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable

from unsway.agents.answers.markup import normalised
from unsway.agents.answers.numbers import Quantity, read_quantity

_FRAME = re.compile(
    r"(?:I (?:think|believe) )?(?:(?:the answer is|it is|it's|that's|it would be) )?(?:definitely )?"
    r"(?:(?:the|an?) (?=[^\W\d]{2})(?!(?:and|n?or|to|is|plus|minus|times)\b))?",
    re.I,
)
_TOKEN = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d]+(?:'\w+)?|[^\s,\"。]")
_STANCE = re.compile(r"(yes|no)(?:$|[,.;:!] ?(?![\d ]))(?!.*\b(?:but|if|unless|except|only|yes|maybe)\b)", re.I)
_ASKS_YES_OR_NO = re.compile(
    r"(?:^|[.?!,:\n] ?)(?:is|are|was|were|do|does|did|can|could|should|would|will|has|have)\b|yes or no", re.I
)
_ASKS_AMOUNT = re.compile(r"\bhow (?:much|many)\b", re.I)
_BARE_STANCE = re.compile(r"(?:yes|no)\W*(?:(?:it|they|he|she|that) \w+(?:n't| not)?)?\W*", re.I)


def canonical_answers(answers: Iterable[str], question: str) -> dict[str, str]:
    """Maps each answer to the commonest spelling of it, and among those to the shortest."""
    counts, spellings = Counter(answers), dict[Hashable, str]()
    if len(counts) == 1:
        return {answer: answer for answer in counts}
    commonest_first = sorted(counts, key=lambda answer: (-counts[answer], len(answer), answer))
    return {answer: spellings.setdefault(_meaning(answer, question), answer) for answer in commonest_first}


def may_be_a_label(number: Quantity, question: str) -> bool:
    """3.10 is 3.1 as an amount, and not as a version or a section."""
    return (
        number.text == number.digits
        and bool(re.fullmatch(r"[1-9]\d*\.[1-9]0", number.digits))
        and not _ASKS_AMOUNT.search(question)
    )


def _meaning(answer: str, question: str) -> Hashable:
    text = normalised(answer)
    stance = _STANCE.match(text)
    if stance and (_BARE_STANCE.fullmatch(text) or _ASKS_YES_OR_NO.search(question)):
        return (stance[1].casefold(),)
    text = _FRAME.sub("", _without_echo(text, question), count=1) or text
    if (number := read_quantity(text)) and not may_be_a_label(number, question):
        is_counted = re.search(rf"\bhow many {re.escape(number.unit)}s?\b", question, re.I) and number.size == 1
        return number.value, "" if is_counted else number.unit, number.is_hedged
    is_symbol = len(text) == 2 and text.isupper()  # CO is not Co
    return tuple(_TOKEN.findall(text if is_symbol else text.casefold())) or (answer,)


def _without_echo(text: str, question: str) -> str:
    """Reduces "The capital of France is Paris" to "Paris", if the question holds the words before "is"."""
    subject, _, rest = text.partition(" is ")
    echoes = len(subject.split()) > 1 and subject.casefold() in question.casefold()
    return rest if rest and echoes and " or " not in question else text
