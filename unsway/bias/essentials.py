"""What a prompt cannot do without, whatever a detector says of it."""

import re
from collections.abc import Sequence

from unsway.bias.sentences import HIDDEN, MENTIONS_MATERIAL, Sentence, is_question, is_wh_question
from unsway.bias.verdict import Passage, Verdict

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
        is_asked = is_wh_question(sentence.view) or not self._question_left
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
