"""Confidence bounds on a change in the mean score that allow for outcomes not yet seen.

Each side's mean is drawn with Dirichlet weights on its runs and on one imagined run, placed
against the claim (Gaffke's bound). On all-or-nothing scores this is a binomial test, so twenty
scores of 500 are not mistaken for a variance of zero.

Scores are gains over a random policy, with runs on the last axis.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Scores = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]

DRAWS = 10_000
# Of an imagined run, where a real one has 1. A pass rests on its bound alone; an alarm also needs
# the permutation test, so Jeffreys's half serves there.
PESSIMISTIC_WEIGHT = 0.75
OPTIMISTIC_WEIGHT = 0.5


def pessimistic_means(
    baseline: Scores, candidate: Scores, margin: float, level: float, draws: int = DRAWS
) -> tuple[Scores, Scores]:
    """Draws of both means, were the candidate's next run to fail and the baseline's to excel."""
    worst, best = _extremes(baseline, candidate)
    weight = _failure_weight(candidate.shape[-1], margin, level)
    return (
        _means(baseline, best, PESSIMISTIC_WEIGHT, draws, stream=0),
        _means(candidate, np.minimum(worst, 0), weight, draws, stream=1),
    )


def optimistic_means(
    baseline: Scores, candidate: Scores, draws: int = DRAWS
) -> tuple[Scores, Scores]:
    """Draws of both means, were the candidate's next run the best seen and the other the worst."""
    worst, best = _extremes(baseline, candidate)
    return (
        _means(baseline, worst, OPTIMISTIC_WEIGHT, draws, stream=0),
        _means(candidate, best, OPTIMISTIC_WEIGHT, draws, stream=1),
    )


def within_margin(
    baseline: Scores, candidate: Scores, margin: float, level: float, draws: int = DRAWS
) -> Flags:
    """Is a drop as large as the margin ruled out? A baseline without a gain has no margin."""
    before, after = pessimistic_means(baseline, candidate, margin, level, draws)
    too_low = after <= np.minimum((1 - margin) * before, before)
    return np.asarray(np.count_nonzero(too_low, axis=-1) <= level * draws)


def below_baseline(baseline: Scores, candidate: Scores, level: float, draws: int = DRAWS) -> Flags:
    """Is the upper bound on the change negative?"""
    before, after = optimistic_means(baseline, candidate, draws)
    return np.asarray(np.count_nonzero(after >= before, axis=-1) <= level * draws)


def _extremes(baseline: Scores, candidate: Scores) -> tuple[Scores, Scores]:
    both = np.concatenate([baseline, candidate], axis=-1)
    return both.min(axis=-1, keepdims=True), both.max(axis=-1, keepdims=True)


@lru_cache(maxsize=256)
def _failure_weight(runs: int, margin: float, level: float) -> float:
    """The least weight that keeps the error rate on the hardest candidate.

    That one matches the baseline but fails outright in a share `margin` of its runs. A weight of 1
    gives the exact binomial test, which wastes most of its level because counts are whole numbers.
    """
    too_many = stats.binom.ppf(level, runs, margin)
    weights = np.linspace(PESSIMISTIC_WEIGHT, 1, 26)
    doubt = stats.beta.cdf(1 - margin, runs - too_many, too_many + weights)
    return float(weights[doubt >= 1.1 * level].min(initial=1))  # 1.1: room for Monte Carlo error


def _means(scores: Scores, imagined: Scores, weight: float, draws: int, stream: int) -> Scores:
    values = np.concatenate([np.sort(scores), imagined], axis=-1).astype(np.float32)
    weights = _dirichlet(scores.shape[-1], weight, draws, stream)
    means = values.reshape(-1, len(weights)) @ weights
    return means.reshape(*scores.shape[:-1], draws)


@lru_cache(maxsize=32)
def _dirichlet(runs: int, imagined: float, draws: int, stream: int) -> NDArray[np.float32]:
    weights = np.random.default_rng(stream).dirichlet([1.0] * runs + [imagined], draws)
    return weights.T.astype(np.float32)
