"""rliable's stratified bootstrap (Agarwal et al., 2021), on weights instead of copied scores.

A resample is a weight for each run: how often it was drawn, scaled so that every task weighs the
same. That makes each statistic a few matrix operations, and lets tasks differ in their number of
seeds. With equal numbers the statistics are exactly rliable's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rliable import metrics

from policybench.storage.run_results import Floats

RESAMPLES = 2000
MIN_SEEDS = 3  # on every task
MIN_RUNS = 5  # in all
RLIABLE_METRICS = {
    "iqm": metrics.aggregate_iqm,
    "mean": metrics.aggregate_mean,
    "median": metrics.aggregate_median,
    "optimality_gap": metrics.aggregate_optimality_gap,
}

# For each task, an array with one entry, or one row of checkpoints, for each run.
Scores = Sequence[Floats]


class Estimate(NamedTuple):
    """A statistic and its 95% percentile interval, which is NaN where seeds are too few."""

    estimate: float
    low: float
    high: float


def has_interval(scores: Scores) -> bool:
    return min(map(len, scores)) >= MIN_SEEDS and sum(map(len, scores)) >= MIN_RUNS


def aggregates(scores: Scores) -> dict[str, Estimate]:
    weights, pooled = _weights(scores), np.concatenate(scores)
    ends = np.cumsum([len(task) for task in scores])[:-1]
    task_means = [part.sum(axis=1) * len(scores) for part in np.split(weights * pooled, ends, 1)]
    draws = {
        "iqm": _iqm(weights, pooled),
        "mean": weights @ pooled,
        "median": np.median(task_means, axis=0),
        "optimality_gap": weights @ (1 - np.minimum(pooled, 1)),
    }
    if len({len(task) for task in scores}) == 1:  # the only shape that rliable accepts
        for name, metric in RLIABLE_METRICS.items():
            draws[name][0] = metric(np.column_stack(scores))
    return {name: Estimate(*_summarise(draws[name], scores)) for name in draws}


def iqm_curve(scores: Scores) -> Floats:
    """Three rows, estimate, low and high, with a column for each checkpoint."""
    weights = _weights(scores)
    draws = [_iqm(weights, checkpoint) for checkpoint in np.concatenate(scores).T]
    return _summarise(np.column_stack(draws), scores)


def performance_profile(scores: Scores, thresholds: Floats) -> Floats:
    """The share of runs above each threshold, in rows as for `iqm_curve`."""
    return _summarise(_weights(scores) @ (np.concatenate(scores)[:, None] > thresholds), scores)


def probability_of_improvement(x: Scores, y: Scores) -> Estimate:
    """That a run of x beats a run of y on a task picked at random. A tie counts as half."""
    x_weights, y_weights = _task_weights(x, stream=0), _task_weights(y, stream=1)
    draws = [
        np.sum(wx @ (np.sign(xs[:, None] - ys) + 1) * wy, axis=1) / 2
        for wx, wy, xs, ys in zip(x_weights, y_weights, x, y, strict=True)
    ]
    return Estimate(*_summarise(np.mean(draws, axis=0), x, y))


def iqm_difference(x: Scores, y: Scores) -> Estimate:
    """The IQM of x less that of y, each resampled on its own."""
    x_draws = _iqm(_weights(x, stream=0), np.concatenate(x))
    y_draws = _iqm(_weights(y, stream=1), np.concatenate(y))
    return Estimate(*_summarise(x_draws - y_draws, x, y))


def _task_weights(scores: Scores, stream: int) -> list[Floats]:
    """For each task, rows that sum to 1: first the sample itself, then the resamples."""
    generator = np.random.default_rng(stream)  # afresh, so no interval depends on another
    weights: list[Floats] = []
    for count in map(len, scores):
        drawn = generator.integers(count, size=(RESAMPLES, count))
        places = drawn + count * np.arange(RESAMPLES)[:, None]
        times = np.bincount(places.ravel(), minlength=drawn.size).reshape(drawn.shape)
        weights.append(np.vstack([np.ones(count), times], dtype=np.float64) / count)
    return weights


def _weights(scores: Scores, stream: int = 0) -> Floats:
    return np.hstack(_task_weights(scores, stream)) / len(scores)


def _iqm(weights: Floats, scores: Floats) -> Floats:
    cut = (len(scores) // 4) / len(scores)  # whole runs, as in scipy.stats.trim_mean
    order = np.argsort(scores)
    reached = np.clip(np.cumsum(weights[:, order], axis=1), cut, 1 - cut)
    # Measured from the lowest score, equal scores give exactly that score.
    lowest = scores[order[0]]
    kept = np.diff(reached, axis=1, prepend=cut) @ (scores[order] - lowest)
    return np.asarray(lowest + kept / (1 - 2 * cut))


def _summarise(draws: Floats, *samples: Scores) -> Floats:
    bounds = np.percentile(draws[1:], [2.5, 97.5], axis=0)
    if not all(map(has_interval, samples)):
        bounds[:] = np.nan
    return np.array([draws[0], *bounds])
