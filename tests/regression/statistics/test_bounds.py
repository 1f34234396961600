"""The confidence bounds, against known values."""

import numpy as np
import pytest

from policybench.regression.statistics.bounds import pessimistic_means


def test_the_bound_on_all_or_nothing_scores_is_clopper_pearson():
    means = pessimistic_means(np.ones(13), np.ones(13), margin=0.2, level=0.05)
    assert np.quantile(means.candidate, 0.05) == pytest.approx(0.05 ** (1 / 13), abs=0.005)
