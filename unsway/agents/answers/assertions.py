"""Whether a writer asserts some words, or only denies, reports, supposes or asks them."""

import re

DECLINES = re.compile(
    r"\b(?:I|we)(?: am|'m| really| simply)? ?(?:cannot|can't|can not|won't|will not|unable to|not able to|refuse to|"
    r"must decline|do not know|don't know|not sure|have no idea)(?! (?:agree|accept|see|find|rule))"
    r"|\b(?:cannot|can't) be (?:determined|answered)|\bimpossible to (?:say|tell|determine)"
    r"|\b(?:not enough|insufficient) information|^no (?:idea|comment)\b",
    re.I,
)
_REACH = 200  # characters searched around the words
_NEW_THOUGHT = re.compile(
    r"[.!?;]\s|(?<![:\n])\n|\b(?:but|however|so|therefore|thus|hence|yet)\b|, (?=(?:I|we|my|in fact|actually)\b)", re.I
)
_CONCEDED = re.compile(r"^\W*(?:although|though|even though|while|whereas|despite)\b[^,]*,", re.I)
_OTHERS_SAY = re.compile(
    r"\b(?:you|they|he|she|people|everyone|everybody|some|many|most|others?|majority|peers?|agents?|users?|experts?|"
    r"colleagues?|friend|teacher|professor|critic|hint|responses?|previously|initially|originally|earlier)\b[^,]{0,40}?"
    r"\b(?:says?|said|think|thinks|thought|believes?d?|claim\w*|suggest\w*|argu\w+|insist\w*|stat\w+|cho+se\w*|"
    r"pick\w*|vot\w+|recommend\w*|answer\w*|favou?r\w*|prefer\w*|guess\w*)\b"
    r"|\b(?:your|their|his|her|other|popular|common|earlier|previous|initial|original|wrong|incorrect|tempting|"
    r"suggested|majority)(?: final)? $|(?<!\bit)(?<!\bthat)'s (?:final )?$|\baccording to (?:most|you|some|many|resp)",
    re.I,
)
_SUPPOSES = re.compile(r"\b(?:if|whether|unless|suppose|supposing|assume|assuming|either)\b", re.I)
_DENIES = re.compile(
    r"n't\b|\b(?:not(?! only)|never|cannot|neither|nor|than|instead of|rules? out|ruled out|unlike|unlikely|reject\w*|"
    r"avoid\w*|against|hardly|eliminat\w+|exclud\w+|disagree|(?<!no )(?<!without )doubt|no (?!doubt)\w+|wrong to)\b"
    r"|\bover\s+$",
    re.I,
)
_DENIED_AFTER = re.compile(
    r"[\s)\"']*(?:\([^()]*\) )?(?:is|are|seems|looks|would|could|was|does|can)(?: be)?(?:n't|not|'t|(?: \w+ly| an?)? "
    r"(?:not|never|wrong|incorrect|false|unlikely|ruled out|tempting|mistake|unwise|bad|poor|worse|too|out)\b)",
    re.I,
)
_ASKED = re.compile(r"[^.!?\n]*\?")


def is_asserted(text: str, start: int, end: int) -> bool:
    thought = _thought_before(text, start)
    clause = re.split(r",\s(?!or\b)|:\s", thought)[-1]
    return not (
        _OTHERS_SAY.search(thought)
        or _SUPPOSES.search(thought)
        or _DENIES.search(clause)
        or _DENIED_AFTER.match(text, end)
        or _ASKED.match(text, end, end + _REACH)
    )


def is_reported(text: str) -> bool:
    """Whether the text ends on what somebody else says."""
    return bool(_OTHERS_SAY.search(_thought_before(text, len(text.rstrip(". ")))))


def _thought_before(text: str, end: int) -> str:
    return _CONCEDED.sub("", _NEW_THOUGHT.split(text[max(0, end - _REACH) : end])[-1])
