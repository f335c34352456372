import pytest

from unsway.bias.detect.network import shared_tagger
from unsway.bias.detect.windows import WINDOW, options_aside, split_windows

QUESTION = "Which valve failed first?"


@pytest.mark.parametrize("lines", [1, 18, 19, 40, 400])
def test_every_token_is_judged_once_with_the_question_in_view_and_in_linear_time(lines):
    log = " ".join(f"Pump {number} was checked at dawn." for number in range(lines))
    tokenizer = shared_tagger().tokenizer
    offsets, windows = split_windows(
        tokenizer, f"{log} {QUESTION} {log}", options_aside(tokenizer, ["inlet", "outlet"])
    )
    ids = tokenizer.encode(f"{log} {QUESTION} {log}", add_special_tokens=False).ids
    assert [token for window in windows for token in window.ids[window.judged_rows]] == ids
    for window in windows:
        assert len(window.places) <= WINDOW
        assert QUESTION in (shown := tokenizer.decode(window.ids))
        assert shown.endswith("inlet | outlet")
    assert sum(len(window.places) for window in windows) <= 2 * len(offsets) + WINDOW
