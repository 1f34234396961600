"""The size of a change, with the interval whose ends the rule tests."""

from dataclasses import dataclass

import numpy as np

from policybench.regression.cells import MEASURES, Cell
from policybench.regression.statistics.bounds import Scores, optimistic_means, pessimistic_means
from policybench.regression.statistics.rule import ERROR_RATE, MIN_RUNS


@dataclass(frozen=True)
class Estimate:
    estimate: float
    low: float | None  # None: too few runs for an interval
    high: float | None


@dataclass(frozen=True)
class Effect:
    measure: str
    baseline: float  # mean returns
    candidate: float
    change: Estimate  # in return
    share: Estimate | None  # of the baseline's gain, if that gain is known and clearly positive


def effects(cell: Cell, margin: float) -> list[Effect]:
    rows = zip(MEASURES, cell.gains(cell.baseline), cell.gains(cell.candidate), strict=False)
    return [_effect(cell, margin, *row) for row in rows]


def _effect(cell: Cell, margin: float, measure: str, baseline: Scores, candidate: Scores) -> Effect:
    before, after = float(baseline.mean()), float(candidate.mean())
    change = Estimate(after - before, None, None)
    share = Estimate(after / before - 1, None, None) if before > 0 else None
    if min(len(baseline), len(candidate)) >= MIN_RUNS:
        high_before, low_after = pessimistic_means(baseline, candidate, margin, ERROR_RATE)
        low_before, high_after = optimistic_means(baseline, candidate)
        change = _interval(change, low_after - high_before, high_after - low_before)
        low_gain, _ = optimistic_means(baseline, baseline)  # whatever the candidate does
        if share and np.quantile(low_gain, ERROR_RATE) > 0:
            lows = _share(low_after - high_before, high_before)
            highs = _share(high_after - low_before, low_gain)
            share = _interval(share, lows, highs)
        else:
            share = None
    known = cell.random is not None
    return Effect(measure, before + cell.zero, after + cell.zero, change, share if known else None)


def _share(changes: Scores, gains: Scores) -> Scores:
    """A draw without a gain counts as having a tiny one, so that the change keeps its sign."""
    return np.asarray(changes / np.maximum(gains, 1e-6 * gains.max()))


def _interval(point: Estimate, lows: Scores, highs: Scores) -> Estimate:
    low, high = float(np.quantile(lows, ERROR_RATE)), float(np.quantile(highs, 1 - ERROR_RATE))
    return Estimate(point.estimate, min(low, point.estimate), max(high, point.estimate))
