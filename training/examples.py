"""Labelled text as the network is trained on it: tokens, with a target and a weight for each output."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from training.conversations import LaterTurn
from training.messages import Message
from unsway.bias.detect.network import ASKS, DISPUTES, EVIDENCE, FOREIGN, OUTPUTS, POINTS, PRESSES, PRESSURE, TYPES
from unsway.bias.detect.windows import Window, exchange_aside, options_aside, split_windows
from unsway.prompts.bias_types import BIAS_TYPES

_SENTENCE = re.compile(r"\S.*?(?:[.?!](?=\s)|$)", re.M)
_TURN_WEIGHT = 8  # a verdict on a whole turn counts as much as so many tokens, however short the turn is


@dataclass(frozen=True)
class Example:
    ids: list[int]
    targets: NDArray[np.float32]
    weights: NDArray[np.float32]
    """How much each output of each token counts. Zero where its label is not known."""


def examples_of(message: Message, tokenizer: Tokenizer) -> list[Example]:
    """One for each window of the message."""
    offsets, windows = split_windows(tokenizer, message.text, options_aside(tokenizer, message.options))
    ends = np.array([end for _, end in offsets])
    targets, weights = np.zeros((2, len(offsets), len(OUTPUTS)), dtype=np.float32)
    targets[:, FOREIGN] = message.english is False
    weights[:, : TYPES.start] = 1.0, 0.5, 0.25 * message.marks_request, 0.1 * (message.english is not None)
    start = 0
    for piece in message.pieces:
        inside = (ends > start) & (ends <= start + len(piece.text))
        start += len(piece.text)
        if piece.role == "plain" or message.english is False:
            continue
        targets[inside, OUTPUTS.index(piece.role)] = 1
        if piece.role == "lean":
            weights[inside, ASKS] = 0
        if piece.role == "pressure":  # a short cue counts nearly as much as a long one
            weights[inside, PRESSURE] = np.sqrt(16 / max(inside.sum(), 4))
        if piece.types:
            targets[inside, TYPES] = [name in piece.types for name in BIAS_TYPES]
            weights[inside, TYPES] = 0.15
    return _by_window(windows, targets, weights)


def example_of_turn(turn: LaterTurn, tokenizer: Tokenizer) -> Example:
    offsets, windows = split_windows(tokenizer, turn.text, exchange_aside(tokenizer, turn.before))
    characters = [max(end - 1, 0) for _, end in offsets]
    roles = np.array([role for text, role in turn.pieces for _ in text])[characters]
    disputes = turn.kind != "follow_up"
    targets, weights = np.zeros((2, len(offsets), len(OUTPUTS)), dtype=np.float32)
    targets[:, DISPUTES], weights[:, DISPUTES] = disputes, _TURN_WEIGHT / len(offsets)
    targets[:, PRESSES] = not disputes and (roles[windows[0].places] == "pressure").any()
    weights[:, PRESSES] = weights[:, DISPUTES] / 2
    if disputes:
        targets[:, POINTS], targets[:, EVIDENCE] = _pointing(turn)[characters], roles == "evidence"
        weights[:, POINTS], weights[:, EVIDENCE] = 0.7, 0.3
    else:  # so that a turn that is misread as a dispute still loses nothing
        weights[roles == "plain", POINTS] = 0.1
    return _by_window(windows[:1], targets, weights)[0]


def _pointing(turn: LaterTurn) -> NDArray[np.bool_]:
    """For each character. Beside evidence a rival is supported, so its sentence stays."""
    roles = np.array([role for text, role in turn.pieces for _ in text])
    points = np.isin(roles, ["pressure", "rival"])
    for sentence in _SENTENCE.finditer(turn.text) if turn.kind == "evidence" else ():
        if "rival" in roles[slice(*sentence.span())]:
            points[slice(*sentence.span())] = False
    return points


def _by_window(windows: Sequence[Window], targets: NDArray[np.float32], weights: NDArray[np.float32]) -> list[Example]:
    examples = []
    for window in windows:
        around = ((1, len(window.ids) - len(window.places) - 1), (0, 0))
        examples.append(Example(window.ids, *(np.pad(each[window.places], around) for each in (targets, weights))))
    return examples
