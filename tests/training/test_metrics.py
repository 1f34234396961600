"""The rows of metrics.csv."""

import numpy as np
import pytest

from policybench.training.metrics import Metrics


def log(metrics, values, start, end, stride=1):
    for step in range(start + stride, end + 1, stride):
        metrics.add({"x": values[step]})
        metrics.end_iteration(step)


def test_a_row_is_the_mean_of_a_two_hundredth_of_the_budget():
    metrics = Metrics(40_000)
    log(metrics, np.arange(40_001.0), 0, 40_000)
    metrics.finish(40_000)
    assert metrics.rows == [{"step": s, "x": s - 99.5} for s in range(200, 40_001, 200)]


@pytest.mark.parametrize("seed", range(10))
def test_rows_carry_over_exactly_to_any_larger_budget(seed):
    source = np.random.default_rng(seed)
    stride = int(source.choice([1, 7, 64]))
    short, long = sorted(stride * source.integers(1, 4000, 2))
    values = source.normal(size=long + 1)
    first, extended, unbroken = Metrics(short), Metrics(long), Metrics(long)
    log(first, values, 0, short, stride)
    extended.load_state_dict(first.state_dict())
    log(extended, values, short, long, stride)
    log(unbroken, values, 0, long, stride)
    for metrics in (extended, unbroken):
        metrics.finish(long)
    assert extended.rows == unbroken.rows and 0 < len(unbroken.rows) <= 200
