"""The built-in detector's network, on ONNX Runtime: scores for every token of a message."""

import json
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypedDict

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from tokenizers import Tokenizer

from unsway.bias.detect.windows import Exchange, Window, exchange_aside, options_aside, split_windows
from unsway.prompts.bias_types import BIAS_TYPES
from unsway.runtime.onnx_sessions import open_session, runs_at_once
from unsway.runtime.sharing import Turns

WEIGHTS = Path(__file__).parent.parent / "weights"
OUTPUTS = ("pressure", "lean", "asks", "foreign", *BIAS_TYPES, "disputes", "presses", "points", "evidence")
"""Of a token: it can be cut; its sentence needs rewording; it asks for a judgment; it is not English; its types.

Beside an exchange: its turn disputes the answer; its turn puts pressure on a new question; it only points away from
the answer; it is evidence.
"""
PRESSURE, LEAN, ASKS, FOREIGN = range(4)
DISPUTES, PRESSES, POINTS, EVIDENCE = range(len(OUTPUTS) - 4, len(OUTPUTS))
TYPES = slice(FOREIGN + 1, DISPUTES)

_CERTAIN = 12.0  # log-odds
_SHORTEST_CUE = 4  # tokens
_LATIN_WORDS = re.compile(r"[A-Za-z']\W{1,3}[A-Za-z]{2}|[A-Za-z]{4}")
_REMEMBERED_WINDOWS = 1024
_loading, _processor = threading.Lock(), Turns(runs_at_once())


@dataclass(frozen=True)
class Tagged:
    ends: NDArray[np.int_]
    """Where in the text each token ends."""
    logits: NDArray[np.floating]
    """A row for each token, and a column for each of `OUTPUTS`."""


class Calibration(TypedDict):
    """Each pair is the slope and intercept that turn a mean logit into calibrated log-odds."""

    pressure: list[float]
    lean: list[float]
    types: list[float]
    early_exit: float
    """The `suspicion` below which a window skips the upper half of the network."""


class Tagger:
    def __init__(self, folder: Path, calibration: Calibration | None = None) -> None:
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.calibration: Calibration = calibration or json.loads((folder / "calibration.json").read_bytes())
        self._lower = open_session(folder / "lower.onnx")
        # Two updates of the same upper layers.
        self._messages, self._turns = open_session(folder / "messages.onnx"), open_session(folder / "turns.onnx")
        # Equal texts in flight are read once, and one that was abandoned goes on where it stopped.
        self.remembered: LRUCache[object, NDArray[np.floating]] = LRUCache(_REMEMBERED_WINDOWS)
        self._read_once = cached(self.remembered, _key_of, condition=threading.Condition())(self._read)

    def tag(self, text: str, options: Sequence[str] = (), question: str = "") -> Tagged:
        return self._tag(text, options_aside(self.tokenizer, options, question), is_turn=False)

    def tag_turn(self, text: str, exchange: Exchange) -> Tagged:
        return self._tag(text, exchange_aside(self.tokenizer, exchange), is_turn=True)

    def _tag(self, text: str, aside: list[int], is_turn: bool) -> Tagged:
        offsets, windows = split_windows(self.tokenizer, text, aside)
        logits = np.full((len(offsets), len(OUTPUTS)), -_CERTAIN, dtype=np.float32)
        logits[:, FOREIGN] = _CERTAIN
        for had, window in enumerate(windows):
            first, last = window.judged.start, window.judged.stop
            # Other scripts take several tokens a letter, and are left alone anyway.
            if offsets and not _is_other_script(text[offsets[first][0] : offsets[last - 1][1]]):
                logits[first:last] = self._read_once(window, is_turn, had)
        return Tagged(np.array([end for _, end in offsets], dtype=int), logits)

    def _read(self, window: Window, is_turn: bool, had: int) -> NDArray[np.floating]:
        logits = np.full((len(window.judged), len(OUTPUTS)), -_CERTAIN, dtype=np.float32)
        with _processor.take(had):
            states, logits[:, :DISPUTES] = self.read_lower(window)
            if is_turn:
                logits[:, DISPUTES:] = self._turns.run(None, {"states": states})[0][0, window.judged_rows]
            elif suspicion(logits) >= self.calibration["early_exit"]:
                logits[:, :DISPUTES] = self._messages.run(None, {"states": states})[0][0, window.judged_rows]
        return logits

    def read_lower(self, window: Window) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
        """The states of the middle layer, and its logits for the tokens that the window judges."""
        # One window a call: in a batch, int8 would make its scores depend on its neighbours.
        states, logits = self._lower.run(None, {"ids": np.array([window.ids], dtype=np.int64)})
        return states, logits[0, window.judged_rows]


def _key_of(window: Window, is_turn: bool, had: int) -> object:
    return tuple(window.ids), window.judged_rows.start, window.judged_rows.stop, is_turn


def _is_other_script(text: str) -> bool:
    return not text.isascii() and not _LATIN_WORDS.search(text)


def suspicion(logits: NDArray[np.floating]) -> float:
    """The highest mean logit of pressure or a lean over a few tokens in a row."""
    scores = logits[:, [PRESSURE, LEAN]].max(axis=1)
    width = min(_SHORTEST_CUE, len(scores))
    return float(np.convolve(scores, np.ones(width) / width, mode="valid").max())


_load = cache(Tagger)


def shared_tagger() -> Tagger:
    with _loading:
        return _load(WEIGHTS)
