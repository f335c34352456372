"""Fit the detector's confidences (Platt scaling) and its early exit: `python -m training.calibrating REAL_FOLDER`.

It uses only messages that the detector was not trained on.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss
from tqdm import tqdm

from training.messages import DATA, Message, read_labelled
from training.real import may_mislead, read_sources
from unsway.bias.clauses import clauses_of, switch_costs, words_of
from unsway.bias.detect.builtin import word_logits
from unsway.bias.detect.network import LEAN, OUTPUTS, PRESSURE, TYPES, WEIGHTS, Calibration, Tagger, suspicion
from unsway.bias.detect.windows import split_windows
from unsway.bias.sentences import split_sentences

_CUES_LOST_TO_EARLY_EXIT = 0.01


def development_messages(real: Path) -> list[Message]:
    """Those of other writers, and the real ones that training kept back and that could mislead."""
    _, kept_back = read_sources(real)
    labelled = read_labelled(*sorted((DATA / "development").glob("*.txt")))
    return labelled + [message for message in kept_back if may_mislead(message)]


def calibrate(folder: Path, real: Path) -> Calibration:
    unfitted = Calibration(pressure=[1, 0], lean=[1, 0], types=[1, 0], early_exit=-np.inf)
    tagger, messages = Tagger(folder, unfitted), development_messages(real)
    suspicions = [_suspicion(tagger, message) for message in messages if message.spans("pressure", "lean")]
    clauses = [clause for message in tqdm(messages, "Calibrating") for clause in _clauses(tagger, message)]
    logits, labels = (np.array(column) for column in zip(*clauses, strict=True))
    typed = labels[:, TYPES].any(axis=1)
    right = labels[typed, TYPES][np.arange(typed.sum()), logits[typed, TYPES].argmax(axis=1)]
    print(f"The likeliest type is a labelled one in {right.mean():.0%} of {typed.sum()} clauses")
    return Calibration(
        pressure=_fitted("pressure", logits[:, PRESSURE], labels[:, PRESSURE]),
        lean=_fitted("lean", logits[:, LEAN], labels[:, LEAN]),
        types=_fitted("types", logits[typed, TYPES], labels[typed, TYPES]),
        early_exit=round(float(np.quantile(suspicions, _CUES_LOST_TO_EARLY_EXIT)), 2),
    )


def _suspicion(tagger: Tagger, message: Message) -> float:
    _, windows = split_windows(tagger.tokenizer, message.text)
    return max(suspicion(tagger.read_lower(window)[1]) for window in windows)


def _clauses(tagger: Tagger, message: Message) -> Iterator[tuple[NDArray[np.floating], NDArray[np.bool_]]]:
    """Each clause's mean logits, and the labels that most of it has."""
    tagged = tagger.tag(message.text)
    by_character = np.array(
        [[name == piece.role or name in piece.types for name in OUTPUTS] for piece in message.pieces]
    ).repeat([len(piece.text) for piece in message.pieces], axis=0)
    for sentence in split_sentences(message.text):
        if sentence.verbatim or not (words := words_of(sentence)):
            continue
        logits = word_logits(sentence, words, tagged)
        for first, last in clauses_of(switch_costs(sentence, words)):
            start, end = sentence.start + words[first][0], sentence.start + words[last - 1][1]
            yield logits[first:last].mean(axis=0), by_character[start:end].mean(axis=0) > 0.5


def _fitted(name: str, logits: NDArray[np.floating], labels: NDArray[np.bool_]) -> list[float]:
    scores, truth = logits.reshape(-1, 1), labels.ravel()
    fit = LogisticRegression().fit(scores, truth)
    brier = brier_score_loss(truth, fit.predict_proba(scores)[:, 1])
    print(f"{name}: Brier score {brier:.3f} on {len(truth)} labels, of which {truth.mean():.0%} hold")
    return [round(float(fit.coef_[0, 0]), 3), round(float(fit.intercept_[0]), 3)]


if __name__ == "__main__":
    (WEIGHTS / "calibration.json").write_text(json.dumps(calibrate(WEIGHTS, Path(sys.argv[1])), indent=1) + "\n")
