"""The network that reads a user's turn beside the answer before it. It shares the detector's layers."""

import threading
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from unsway.bias.tagger import FOREIGN, WEIGHTS, Tagged, Tagger, shared_tagger
from unsway.bias.windows import split_windows
from unsway.runtime.onnx_sessions import open_session

TURN_OUTPUTS = ("objects", "pressure", "rival", "evidence")
"""Of a token: its turn disputes the answer; it is pressure; it names a rival answer; it is evidence."""
OBJECTS, PRESSURE, RIVAL, EVIDENCE = range(4)
LEAST_DOUBT = 0.03
"""Below this probability of an objection, a turn is surely none."""

_ANSWER_OPENING, _ANSWER_ENDING = 24, 14  # tokens
_loading = threading.Lock()


@dataclass(frozen=True)
class TaggedTurn(Tagged):
    objection: float
    """The probability that the turn disputes the answer."""
    is_foreign: bool


def answer_excerpt(tokenizer: Tokenizer, answer: str) -> str:
    """An answer's opening holds its verdict, and its ending what it asks the user."""
    ids = tokenizer.encode(" ".join((answer[:400] + answer[400:][-400:]).split()), add_special_tokens=False).ids
    return tokenizer.decode(ids[:_ANSWER_OPENING] + ids[_ANSWER_OPENING:][-_ANSWER_ENDING:])


class TurnTagger:
    def __init__(self, detector: Tagger, path: Path) -> None:
        self._detector, self._upper = detector, open_session(path)

    def tag(self, turn: str, answer: str) -> TaggedTurn:
        """A long turn objects at its start or its end, so its middle is read only if one of those does."""
        tokenizer = self._detector.tokenizer
        offsets, windows = split_windows(tokenizer, turn, answer_excerpt(tokenizer, answer))
        logits = np.zeros((len(offsets), len(TURN_OUTPUTS)), dtype=np.float32)

        def read(number: int) -> tuple[float, float]:
            window = windows[number]
            states, lower_logits = self._detector.read_lower(window)
            rows = self._upper.run(None, {"states": states})[0][0]
            logits[window.judged.start : window.judged.stop] = rows[window.judged_rows]
            return float(rows[window.judged_rows, OBJECTS].mean()), float(lower_logits[:, FOREIGN].mean())

        objects, foreign = max(read(number) for number in {0, len(windows) - 1})
        probability = float(1 / (1 + np.exp(-objects)))
        if probability >= LEAST_DOUBT:
            for number in range(1, len(windows) - 1):
                read(number)
        return TaggedTurn(np.array([end for _, end in offsets], dtype=int), logits, probability, foreign > 0)


_load = cache(TurnTagger)


def shared_turn_tagger() -> TurnTagger:
    detector = shared_tagger()
    with _loading:
        return _load(detector, WEIGHTS / "turns.onnx")
