"""The size of a change, with a 90% interval.

The interval is made of the two one-sided 95% bounds that the rule tests. Its lower end comes from
the pessimistic draws of statistics/bounds.py, and its upper end from the optimistic draws.

The field names of these classes are keys of verdict.json, so they must not change.
"""

from dataclasses import dataclass

import numpy as np

from policybench.analysis.metrics import Metric
from policybench.regression.judging.cells import PairedCell
from policybench.regression.statistics.arrays import Scores
from policybench.regression.statistics.bounds import optimistic_means, pessimistic_means
from policybench.regression.statistics.rule import ERROR_RATE, MIN_RUNS


@dataclass(frozen=True)
class ChangeEstimate:
    estimate: float
    # The ends of the interval are None if there are too few runs for one.
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Effect:
    """How one measure has changed in one cell."""

    measure: str
    baseline: float  # the mean of the metric
    candidate: float
    change: ChangeEstimate  # the candidate minus the baseline, in the metric's units
    # That change as a share of the baseline's gain, with the same sign. It is None unless the
    # task's random score is known and the baseline is clearly better than that.
    share: ChangeEstimate | None


def effects(cell: PairedCell, margin: float) -> list[Effect]:
    """The effect on each of the cell's measures."""
    by_measure = zip(
        cell.measures, cell.gains(cell.baseline), cell.gains(cell.candidate), strict=True
    )
    sign, found = cell.metric.sign, []
    for measure, baseline, candidate in by_measure:
        share = None if cell.random_score is None else _share(baseline, candidate, margin)
        effect = Effect(
            measure,
            baseline=cell.score_without_gain + sign * float(baseline.mean()),
            candidate=cell.score_without_gain + sign * float(candidate.mean()),
            change=_as_change_of(cell.metric, _change(baseline, candidate, margin)),
            share=_as_change_of(cell.metric, share) if share else None,
        )
        found.append(effect)
    return found


def _as_change_of(metric: Metric, gain: ChangeEstimate) -> ChangeEstimate:
    """A change in gain as a change in the metric, which falls with it if lower is better."""
    if metric.better == "higher":
        return gain
    estimate = 0.0 - gain.estimate  # a plain minus would turn no change into -0.0
    if gain.low is None or gain.high is None:
        return ChangeEstimate(estimate)
    return ChangeEstimate(estimate, low=-gain.high, high=-gain.low)


def _change(baseline: Scores, candidate: Scores, margin: float) -> ChangeEstimate:
    estimate = float(candidate.mean() - baseline.mean())
    if min(len(baseline), len(candidate)) < MIN_RUNS:
        return ChangeEstimate(estimate)
    return _with_interval(
        estimate,
        low_draws=pessimistic_means(baseline, candidate, margin, ERROR_RATE).changes,
        high_draws=optimistic_means(baseline, candidate).changes,
    )


def _share(baseline: Scores, candidate: Scores, margin: float) -> ChangeEstimate | None:
    if baseline.mean() <= 0:
        return None
    estimate = float(candidate.mean() / baseline.mean() - 1)
    if min(len(baseline), len(candidate)) < MIN_RUNS:
        return ChangeEstimate(estimate)
    # How low the baseline's gain may be is judged from its own runs alone. Otherwise a candidate
    # that collapses would make a good baseline look no better than a random policy.
    low_gains = optimistic_means(baseline, baseline).baseline
    if np.quantile(low_gains, ERROR_RATE) <= 0:
        return None
    pessimistic = pessimistic_means(baseline, candidate, margin, ERROR_RATE)
    optimistic = optimistic_means(baseline, candidate)
    return _with_interval(
        estimate,
        low_draws=_divide(pessimistic.changes, pessimistic.baseline),
        high_draws=_divide(optimistic.changes, low_gains),
    )


def _divide(changes: Scores, gains: Scores) -> Scores:
    """Each change over its gain. A gain of 0 or less counts as tiny, so that no sign is flipped."""
    return np.asarray(changes / np.maximum(gains, 1e-6 * gains.max()))


def _with_interval(estimate: float, low_draws: Scores, high_draws: Scores) -> ChangeEstimate:
    """The estimate between two quantiles of the draws, widened if need be to contain it."""
    low = float(np.quantile(low_draws, ERROR_RATE))
    high = float(np.quantile(high_draws, 1 - ERROR_RATE))
    return ChangeEstimate(estimate, min(low, estimate), max(high, estimate))
