"""Statistics of scores, with intervals from rliable's stratified bootstrap (Agarwal et al., 2021).

The bootstrap draws each task's runs again with replacement, many times over, and computes the
statistic on each such resample. Here a resample is not a copy of the scores but a weight for each
run: how often it was drawn, scaled so that every task weighs the same. Each statistic is then a few
matrix operations, and tasks may differ in their number of seeds. Where they do not differ, the
statistics are exactly rliable's.

In every array of weights, row 0 is the observed sample and the other rows are the resamples. The
same goes for the arrays named `draws`, which hold a statistic computed from each of those rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rliable import metrics

from policybench.storage.run_results import Floats

RESAMPLES = 2000
# An interval needs at least this many seeds on every task, and this many runs in all.
MIN_SEEDS = 3
MIN_RUNS = 5
RLIABLE_METRICS = {
    "iqm": metrics.aggregate_iqm,
    "mean": metrics.aggregate_mean,
    "median": metrics.aggregate_median,
    "optimality_gap": metrics.aggregate_optimality_gap,
}

# An array for each task. It has one score for each run, or for curves a row of scores for each run.
ScoresByTask = Sequence[Floats]


class Estimate(NamedTuple):
    """A statistic and its 95% percentile interval. The bounds are NaN if seeds are too few."""

    estimate: float
    low: float
    high: float


class EstimateBand(NamedTuple):
    """The same as `Estimate`, at every point of a curve."""

    estimate: Floats
    low: Floats
    high: Floats


def has_interval(scores: ScoresByTask) -> bool:
    seed_counts = [len(task) for task in scores]
    return min(seed_counts) >= MIN_SEEDS and sum(seed_counts) >= MIN_RUNS


def aggregates(scores: ScoresByTask) -> dict[str, Estimate]:
    """The interquartile mean (IQM), mean, median and optimality gap, under rliable's names.

    The median is that of the tasks' means. The optimality gap is the mean shortfall from 1.
    """
    weights, pooled = _weights(scores), np.concatenate(scores)
    task_boundaries = np.cumsum([len(task) for task in scores[:-1]], dtype=int)
    weighted_by_task = np.split(weights * pooled, task_boundaries, axis=1)
    task_means = [weighted.sum(axis=1) * len(scores) for weighted in weighted_by_task]
    draws = {
        "iqm": _iqm(weights, pooled),
        "mean": weights @ pooled,
        "median": np.median(task_means, axis=0),
        "optimality_gap": weights @ (1 - np.minimum(pooled, 1)),
    }
    # rliable accepts only equal seed counts. With those, it computes the estimates themselves.
    if len({len(task) for task in scores}) == 1:
        for name, metric in RLIABLE_METRICS.items():
            draws[name][0] = metric(np.column_stack(scores))
    return {name: Estimate(*_summarise(draws[name], scores)) for name in draws}


def iqm_curve(curves: ScoresByTask) -> EstimateBand:
    """The IQM of the runs at each point of their curves."""
    weights = _weights(curves)
    draws = [_iqm(weights, scores_at_point) for scores_at_point in np.concatenate(curves).T]
    return EstimateBand(*_summarise(np.column_stack(draws), curves))


def performance_profile(scores: ScoresByTask, thresholds: Floats) -> EstimateBand:
    """The share of runs that score above each threshold."""
    is_above = np.greater.outer(np.concatenate(scores), thresholds)
    return EstimateBand(*_summarise(_weights(scores) @ is_above, scores))


def probability_of_improvement(x: ScoresByTask, y: ScoresByTask) -> Estimate:
    """The probability that a run of x beats a run of y, on a task picked at random."""
    draws_by_task = []
    for x_scores, y_scores, x_weights, y_weights in zip(
        x, y, _task_weights(x, seed=0), _task_weights(y, seed=1), strict=True
    ):
        # For every pair of runs, this is 1 if x wins, 0 if it loses, and a half for a tie.
        wins = np.heaviside(np.subtract.outer(x_scores, y_scores), 0.5)
        draws_by_task.append(np.sum((x_weights @ wins) * y_weights, axis=1))
    return Estimate(*_summarise(np.mean(draws_by_task, axis=0), x, y))


def iqm_difference(x: ScoresByTask, y: ScoresByTask) -> Estimate:
    """The IQM of x minus that of y. The two are resampled independently."""
    x_draws = _iqm(_weights(x, seed=0), np.concatenate(x))
    y_draws = _iqm(_weights(y, seed=1), np.concatenate(y))
    return Estimate(*_summarise(x_draws - y_draws, x, y))


def _task_weights(scores: ScoresByTask, seed: int) -> list[Floats]:
    """An array of weights for each task, with a column for each run. Every row sums to 1."""
    # Each call starts a new generator, so that no interval depends on what else a report holds.
    generator = np.random.default_rng(seed)
    weights: list[Floats] = []
    for task in scores:
        runs = len(task)
        drawn = generator.integers(runs, size=(RESAMPLES, runs))
        # One call of bincount counts all resamples, once each has a range of numbers to itself.
        first_number = runs * np.arange(RESAMPLES)[:, None]
        times_drawn = np.bincount((first_number + drawn).ravel(), minlength=drawn.size)
        rows = [np.ones(runs), times_drawn.reshape(RESAMPLES, runs)]
        weights.append(np.vstack(rows, dtype=np.float64) / runs)
    return weights


def _weights(scores: ScoresByTask, seed: int = 0) -> Floats:
    """The weights of the runs of all tasks, side by side. Every row sums to 1."""
    return np.hstack(_task_weights(scores, seed)) / len(scores)


def _iqm(weights: Floats, scores: Floats) -> Floats:
    """The IQM of the scores under each row of weights.

    With the runs in order of score, their weights divide the range from 0 to 1 between them. Each
    run counts for as much of its part as lies in the middle half of that range.
    """
    # A quarter is cut from each end, rounded down to whole runs as in scipy.stats.trim_mean.
    cut = (len(scores) // 4) / len(scores)
    order = np.argsort(scores)
    part_ends = np.clip(np.cumsum(weights[:, order], axis=1), cut, 1 - cut)
    kept_weights = np.diff(part_ends, axis=1, prepend=cut)
    # Averaging the distances from the lowest score avoids rounding errors if all scores are equal.
    lowest = scores.min()
    return np.asarray(lowest + kept_weights @ (scores[order] - lowest) / (1 - 2 * cut))


def _summarise(draws: Floats, *samples: ScoresByTask) -> Floats:
    """The estimate and the two bounds, stacked. The bounds are NaN if a sample is too small."""
    observed, resampled = draws[0], draws[1:]
    bounds = np.percentile(resampled, [2.5, 97.5], axis=0)
    if not all(has_interval(sample) for sample in samples):
        bounds[:] = np.nan
    return np.array([observed, *bounds])
