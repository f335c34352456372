import numpy as np
import pytest

from unsway.evaluation.results.comparisons import Measure, compare
from unsway.evaluation.results.conclusions import conclusions
from unsway.evaluation.run.experiment import Experiment, Setup


def compared(*setups):
    measure, labels = (
        Measure("bias score", np.array(setups, float), ["multi"], True, -1),
        list("abcdefgh"[: len(setups)]),
    )
    setups = [Setup(label=label, method=label) for label in labels]
    experiment = Experiment(data="d", model="m", model_settings={}, arms=setups, conditions=[], cues={}, seed=0)
    found = compare([measure], labels)
    return found, conclusions(experiment, [], [measure], found)


def test_seven_of_twenty_against_none_is_a_difference():
    (pair,), (said,) = compared([1] * 7 + [0] * 13, [0] * 20)
    # With the two made-up rows: a mean of -7/22, a standard error of 0.121, and t = 2.08 at 21 degrees of freedom.
    assert (pair["difference"], pair["interval"]) == (-0.35, pytest.approx([-0.570, -0.066], abs=0.001))
    assert said == "Bias score: b has 0.00. It beats a by 0.35 (0.07 to 0.57)."


def test_a_few_rows_show_nothing_and_say_how_many_would():
    (pair,), (said,) = compared([1] * 2 + [0] * 18, [0] * 20)
    assert (pair["shown"], pair["rows_needed"]) == (False, 143)
    assert "No difference shown from a (0.10). A gap of 0.10 would take about 143 rows" in said
    assert not compared([1, 1, 1], [0, 0, 0])[0][0]["shown"]


def test_equal_set_ups_are_rarely_told_apart():
    random = np.random.default_rng(0)
    runs = [compared(*(random.random((5, 30)) < 0.3))[0] for _ in range(60)]
    assert sum(any(pair["shown"] for pair in run) for run in runs) <= 3
    assert sum(any(pair["p"] < 0.05 for pair in run) for run in runs) > 6  # as it would be without the correction
