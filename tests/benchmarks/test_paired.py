import numpy as np
import pytest
from scipy.stats import ttest_rel

from graphsym.benchmarks.paired import paired_gain


def test_seeds_alone_give_the_paired_t_interval():
    scores, controls = [0.80, 0.71, 0.93, 0.62], [0.78, 0.68, 0.91, 0.61]
    gain, expected = paired_gain(scores, controls, True), ttest_rel(scores, controls).confidence_interval()
    assert (gain.low, gain.high) == pytest.approx(tuple(expected))
    assert gain.verdict == "helped"
    assert paired_gain(scores, controls, False).verdict == "hurt"
    assert paired_gain(scores, controls, True, 0.02**2).verdict == "no clear difference"
    assert paired_gain(scores, scores, True).verdict == "no clear difference"


def test_the_luck_of_a_test_set_is_not_called_a_gain():
    rng = np.random.default_rng(0)
    gains = rng.normal(size=(2000, 1)) + rng.normal(size=(2000, 5))
    claims = [paired_gain(row, np.zeros(5), True, 1.0).verdict != "no clear difference" for row in gains]
    assert 0.03 < np.mean(claims) < 0.07
