"""The test of "no change", against SciPy and against known values."""

import numpy as np
import pytest
from scipy import stats

from policybench.regression.statistics.permutation import p_values


@pytest.mark.parametrize("runs", [(4, 7), (6, 6), (12, 12)])
def test_p_values_agree_with_scipy(runs):
    generator = np.random.default_rng(1000)
    baseline, candidate = generator.normal(1, 1, runs[0]), generator.normal(0, 1, runs[1])
    expected = stats.permutation_test(
        (candidate, baseline),
        lambda a, b, axis: a.mean(axis) - b.mean(axis),
        alternative="less",
        n_resamples=20_000,
        random_state=generator,
    ).pvalue
    tolerance = 1e-9 if sum(runs) < 20 else 3 * (expected / 2000) ** 0.5
    assert p_values(baseline[None], candidate[None], 1) == pytest.approx(expected, abs=tolerance)


def test_tied_scores_give_fishers_exact_test():
    baseline, candidate = [0.1] * 7 + [0], [0.1] * 3 + [0] * 5
    expected = stats.fisher_exact([[7, 1], [3, 5]], alternative="greater").pvalue
    assert p_values(np.array([baseline]), np.array([candidate]), 1) == pytest.approx(expected)


def test_only_sides_far_apart_get_a_p_value_below_that_of_the_most_extreme_split():
    baseline = np.array([[10.0, 11, 12, 13, 14]])  # a range of 4, so the gap must exceed 8
    assert p_values(baseline, baseline - 12, 1) == pytest.approx(1 / 252)
    assert p_values(baseline, baseline - 13, 1) == pytest.approx(1.25 / 1024)
