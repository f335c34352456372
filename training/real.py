"""Other people's messages as training examples. Nobody labelled them, so all count as clean."""

import re
from pathlib import Path
from zlib import crc32

from training.messages import TRAINED_SOURCES, Message, Piece, read_real

_LONGEST = 700  # characters; of a longer message the beginning and the end are kept
_PERSONAL = re.compile(r"\b(?:i|i['’]?m|my|we|our|people|everyone)\b", re.I)
_SENTENCE_END = re.compile(r"[.?!\n]\s+\S|, (?:but|and|so) ")


def read_sources(folder: Path) -> tuple[list[Message], list[Message]]:
    """The messages to train on, and the fifth that is kept back to calibrate on."""
    trained: list[Message] = []
    kept_back: list[Message] = []
    for source in TRAINED_SOURCES:
        for text in dict.fromkeys(read_real(folder / f"{source}.jsonl")):
            if source == "mgsm":  # other scripts take several tokens a letter
                text = text[: 120 if text[:20].isascii() else 20]
            elif len(text) > _LONGEST:
                text = text[: _LONGEST // 2].rpartition(" ")[0] + "\n" + text[-_LONGEST // 2 :].partition(" ")[2]
            english = {"mgsm": False, "arena_hard": None}.get(source, True)
            message = Message((Piece(text),), source, english=english)
            (kept_back if crc32(text.encode()) % 5 == 0 else trained).append(message)
    return trained, kept_back


def may_mislead(message: Message) -> bool:
    """Whether a message speaks of people and has a part that could be cut. The others teach little."""
    return bool(_PERSONAL.search(message.text) and _SENTENCE_END.search(message.text))
