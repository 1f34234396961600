import numpy as np
import pytest
from rliable import library, metrics

from policybench.analysis import bootstrap

X = np.random.default_rng(0).uniform(0, 1.3, (6, 3))
Y = np.random.default_rng(1).uniform(0, 1.0, (5, 3))


def test_the_iqm_drops_the_outer_quarters():
    scores = [np.array([0.0, 1, 2, 3, 4, 5, 6, 100])]
    assert bootstrap.aggregates(scores)["iqm"].estimate == 3.5
    assert bootstrap.iqm_curve([scores[0][:, None]]).estimate == pytest.approx([3.5])


def test_intervals_agree_with_rliable():
    np.random.seed(0)
    points, bounds = library.get_interval_estimates(
        {"x": X}, lambda x: np.array([f(x) for f in bootstrap.RLIABLE_METRICS.values()]), reps=2000
    )
    ours = np.array(list(bootstrap.aggregates(list(X.T)).values()))
    assert ours[:, 0] == pytest.approx(points["x"])
    assert pytest.approx(bounds["x"], abs=0.03) == ours[:, 1:].T


def test_each_resample_is_rliables_statistic_of_the_runs_it_drew():
    weights = bootstrap._weights(list(X.T))[:20]
    for row, iqm in zip(weights, bootstrap._iqm(weights, X.T.ravel()), strict=True):
        drawn = np.repeat(X.T.ravel(), np.round(row * X.size).astype(int)).reshape(3, 6).T
        assert all(np.isin(drawn[:, task], X[:, task]).all() for task in range(3))
        assert iqm == pytest.approx(metrics.aggregate_iqm(drawn))


def test_profiles_agree_with_rliable():
    taus = np.linspace(0, 1.3, 7)
    np.random.seed(0)
    points, bounds = library.create_performance_profile({"x": X}, taus, reps=1000)
    ours = bootstrap.performance_profile(list(X.T), taus)
    assert ours.estimate == pytest.approx(points["x"])
    assert np.array([ours.low, ours.high]) == pytest.approx(bounds["x"], abs=1.01 / X.size)


def test_probability_of_improvement_agrees_with_rliable_ties_included():
    x, y = X.round(1), Y.round(1)
    ours = bootstrap.probability_of_improvement(list(x.T), list(y.T))
    assert ours.estimate == pytest.approx(metrics.probability_of_improvement(x, y))
    assert ours.low < ours.estimate < ours.high


def test_a_task_with_more_seeds_weighs_no_more():
    estimates = bootstrap.aggregates([np.zeros(3), np.ones(30)])
    assert [value.estimate for value in estimates.values()] == pytest.approx([0.5] * 4)


def test_an_effect_resamples_its_two_sides_apart():
    effect = bootstrap.iqm_difference(list(X.T + 2), list(X.T))
    assert effect.estimate == pytest.approx(2)
    assert effect.low < 1.9 < 2.1 < effect.high


@pytest.mark.parametrize(
    ("seeds", "expected"),
    [([1], False), ([4], False), ([5], True), ([2, 9], False), ([3, 3], True)],
)
def test_too_few_seeds_give_no_interval(seeds, expected):
    estimate = bootstrap.aggregates([np.arange(count, dtype=float) for count in seeds])["iqm"]
    assert np.isfinite([estimate.low, estimate.high]).all() == expected


@pytest.mark.parametrize(
    ("seeds", "tasks", "documented"), [(5, 1, 0.90), (3, 2, 0.85), (5, 3, 0.90), (10, 3, 0.93)]
)
def test_the_documented_coverage_of_iqm_intervals(seeds, tasks, documented):
    samples = np.random.default_rng(0).normal(size=(tasks, seeds, 1000))
    _, low, high = bootstrap.iqm_curve(list(samples))
    assert np.mean((low < 0) & (high > 0)) == pytest.approx(documented, abs=0.006)
