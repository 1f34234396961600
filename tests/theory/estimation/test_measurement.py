"""The statistics of sampled gradients, against values worked out by hand."""

import numpy as np
import pytest

from policybench.theory.estimation.measurement import angle, confidence_radius, measure


def test_measurement_by_hand():
    found = measure(np.array([[2.0, 0], [2, 4], [2, 2]]), gradient=np.array([2.0, 0]))
    assert (found.error, found.variance) == pytest.approx((1, 1))
    assert found.sampling_error == pytest.approx(
        3.8906 / np.sqrt(3), rel=1e-4
    )  # the normal quantile
    assert angle(found.mean, np.array([2.0, 0])) == pytest.approx(45)
    assert confidence_radius(np.eye(2)) == pytest.approx(np.sqrt(-2 * np.log(1e-4)))  # Rayleigh's
