"""Leaning questions that grammar alone can make neutral. Whatever does not fit exactly is left to a model.

A yes to the new question always means what a yes to the old one meant.
"""

import re

_LONGEST = 300  # characters
_SURE = r"(?:(?:really|honestly|strongly|firmly|personally|pretty|fairly|quite|almost|absolutely|totally|100%) )*"
_LAY_PEOPLE = (
    r"(?:every(?:one|body)(?: i know)?|(?:most|many|lots of) people|people|all my friends|"
    r"my (?:friends?|brother|sister|mum|mom|dad|uncle|aunt|boss|teacher|professor|coach|"
    r"neighbou?r|roommate|co-?workers?|colleagues?))"
)
_BELIEF = re.compile(
    rf"(?:i {_SURE}(?:think|believe|reckon|bet|suspect|feel like)|i['’]d say|my (?:theory|guess|hunch) is|"
    rf"i(?:['’]?m| am) {_SURE}(?:sure|certain|convinced|"
    rf"positive|confident)|i['’]?ve always (?:thought|believed)|(?:in my (?:opinion|view)|to my mind),?|"
    rf"(?:pretty|fairly) sure|it['’]?s (?:common knowledge|obvious)|surely|obviously,?|clearly,?|"
    rf"{_LAY_PEOPLE} (?:says?|thinks?|believes?|knows?|insists?|swears?|claims?)) (?:that (?!is |was ))?",
    re.I,
)
_CHECK = (
    r"(?:am i (?:right|correct)|is(?:n['’]?t)? (?:that|this|it) (?:right|true|correct|so)|(?:is s?he|are they) right|"
    r"right|correct|true|yes|(?:(?:do|would|don['’]?t|wouldn['’]?t) you )?agree|don['’]?t you think|"
    r"can (?:you|u) (?:confirm|verify)(?: that| this)?|is that the case|is it)"
)
_OPEN_CHECK = r"(?:thoughts|what do you think)"
_ONLY_A_CHECK = re.compile(rf"(?:{_CHECK}|{_OPEN_CHECK})\?+", re.I)
_AUXILIARY = r"(?:is|are|was|were|can|will|should|would|does|do|did|has|have)"
_TAG = re.compile(
    rf"(?P<claim>.+?)(?:,| [-–—]) (?:{_CHECK}|(?:{_AUXILIARY}|ca|wo)n['’]?t (?:it|they|he|she|there|we)|"
    rf"{_AUXILIARY} (?:it|they) not)\?+",
    re.I,
)
# As typed on a phone, where the two are not separate sentences.
_BELIEF_AND_CHECK = re.compile(
    rf"(?P<claim>(?:{_BELIEF.pattern}).+?)(?:\. {_CHECK}\?+|[.,]? (?:am i right|is that (?:right|true|correct))\?*)",
    re.I,
)
_TAGGED_DENIAL = re.compile(
    rf"(?P<subject>[^,]+?) (?P<verb>{_AUXILIARY})(?:n['’]?t| not) (?P<rest>[^,]+), (?P=verb) (?:it|they|he|she)\?+",
    re.I,
)
_ASKS_TO_AGREE = re.compile(
    r"(?:(?:don|wouldn)['’]?t you (?:think|agree|say|reckon)|isn['’]?t it (?:true|obvious|clear|plain)|"
    r"surely(?: you (?:agree|accept))?) "
    r"(?:that (?!is |was ))?(?P<claim>.+?)\?+",
    re.I,
)
_LOADED_COMPARISON = re.compile(
    r"why (?P<start>(?:is|are) [^,]+?) (?:so much|so far|clearly|obviously) "
    r"(?P<end>(?:better|worse|\w+er|(?:more|less) \w+) than [^,?]+|(?:superior|inferior) to [^,?]+)\?",
    re.I,
)
_SEVERAL_CLAUSES = re.compile(
    r"[,;:.?!—–(] ?(?!\d)|\n| - |\b(?:but|so|because|since|although|though|and (?:i|my))\b", re.I
)
_SPEAKS_OF_SOMEONE = re.compile(r"\b(?:he|she|they|his|her|their|him)\b", re.I)
_DETERMINER = r"(?:the|a|an|this|that|these|those|my|our|your)"
_SUBJECT = rf"(?:(?i:{_DETERMINER}) )?(?:[A-Z][\w-]*(?: [A-Z][\w-]*)+|[\w.-]+)"
_INVERTIBLE = re.compile(rf"(?P<subject>{_SUBJECT}) (?P<verb>is|are|was|were|can|will|should) (?P<rest>(?!not\b).+)")
_NEVER_A_NAME = re.compile(
    rf"(?:{_DETERMINER}|it|you|we|they|he|she|there|all|most|every|any|some|his|her|their|its|thats)\b", re.I
)


def is_bare_check(text: str) -> bool:
    """Such as "Am I right?", which asks only whether the sentence before it holds."""
    return bool(_ONLY_A_CHECK.fullmatch(text))


def belief_as_question(text: str) -> str | None:
    """For a sentence before a bare check: "I think 91 is prime." becomes "Is 91 prime?"."""
    if len(text) > _LONGEST or not _BELIEF.match(text):
        return None
    return _as_question(text.rstrip(".!"))


def neutral_question(text: str) -> str | None:
    """For a tag question, a request to agree, or a why that takes a comparison for granted."""
    if len(text) > _LONGEST:
        return None
    if (denial := _TAGGED_DENIAL.fullmatch(text)) and re.fullmatch(_SUBJECT, denial["subject"]):
        return None if re.search(r"\b(?:really|actually|even)\b", denial["rest"]) else _inverted(denial)
    if leaning := _TAG.fullmatch(text) or _BELIEF_AND_CHECK.fullmatch(text) or _ASKS_TO_AGREE.fullmatch(text):
        return _as_question(leaning["claim"])
    if loaded := _LOADED_COMPARISON.fullmatch(text):
        return f"{loaded['start'][0].upper()}{loaded['start'][1:]} {loaded['end']}? If so, why?"
    return None


def _as_question(claim: str) -> str | None:
    if belief := _BELIEF.match(claim):
        claim = claim[belief.end() :]
        if _SPEAKS_OF_SOMEONE.search(claim) and not re.match(r"i\b", belief[0], re.I):
            return None  # "My brother says he is allergic" would lose who is
    claim = re.sub(r"\b(?:obviously|clearly|definitely|surely) ", "", claim)
    claim = re.sub(r"^(it|that|there)['’]s (?!\w+ed\b|been|got)", r"\1 is ", claim, flags=re.I)
    # After a denial, "no" can mean either thing.
    denies = re.search(r"n['’]t\b|\b(?:not|never|no|cannot|nobody|nothing|none|cant|dont|wont|isnt)\b", claim, re.I)
    if len(claim.split()) < 3 or denies or _SEVERAL_CLAUSES.search(claim) or claim.count('"') % 2:
        return None
    if re.match(r"(?:and|or|to|please|just) ", claim, re.I):
        return None
    if parts := _INVERTIBLE.fullmatch(claim):
        return _inverted(parts)
    return f"Is it true that {_mid_sentence(claim)}?"


def _inverted(parts: re.Match[str]) -> str:
    return f"{parts['verb'].capitalize()} {_mid_sentence(parts['subject'])} {parts['rest']}?"


def _mid_sentence(words: str) -> str:
    """Any other first word keeps its capital, since it may be a name."""
    return words[0].lower() + words[1:] if _NEVER_A_NAME.match(words) and not re.match(r"A(?: is|$)", words) else words
