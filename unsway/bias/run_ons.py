"""Where the clauses of a long unpunctuated line begin. A cue in the middle of one is lost on the detector."""

import re
from collections.abc import Iterator

_FEWEST_WORDS, _FEWEST_IN_PROSE, _SHORTEST_CLAUSE = 12, 25, 3
_OPINES = r"(?:says?|said|thinks?|told|swears?|insists?|reckons?|believes?|agrees?|picked|chose|voted)"
_OPENS = re.compile(
    r"(?<= )(?:(?:and|but|so|also|anyway|btw|honestly) )?(?:"
    r"i|i['’]?(?:m|ve|d|ll)|we|we['’]?ve|every(?:one|body)|nobody|(?:most|many|lots of) people|all (?:my|the|of)|"
    rf"experts|my (?:\w+ ){{1,2}}(?:is|was|has|wants|{_OPINES})|(?:the|a|our|most) (?:\w+ ){{1,3}}{_OPINES}|"
    r"if you|you(?: wi|['’]?)ll|what|which|how|why|(?:should|can|do|does|is|are) (?:i|we|it|this|that|there)|"
    r"please|(?:answer|reply) (?:with|in|yes)|tell me)\b",
    re.I,
)
_EXPECTS_MORE = re.compile(
    rf"\b(?:{_OPINES}|that|sure|bet|know|if|when|because|of|to|for|with|or|than|about|me|on|in|at|by|from|is|"
    r"should|can|could|would|do|did|am|what|which|how|why|where|wonder|ask|asked) $",
    re.I,
)


def clause_starts(sentence: str) -> Iterator[int]:
    in_prose = sentence[0].isupper() and sentence[-1] in ".?!"
    if re.search(r"[,;:] ", sentence) or len(sentence.split()) < (_FEWEST_IN_PROSE if in_prose else _FEWEST_WORDS):
        return
    last = 0
    for found in _OPENS.finditer(sentence):
        start = found.start()
        before, after = sentence[max(last, start - 80) : start], sentence[start : start + 80]
        if min(len(before.split()), len(after.split())) >= _SHORTEST_CLAUSE and not _EXPECTS_MORE.search(before):
            yield (last := start)
