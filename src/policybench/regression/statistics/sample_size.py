"""Estimates how many seeds would settle an inconclusive comparison."""

import numpy as np

from policybench.regression.statistics.arrays import Scores
from policybench.regression.statistics.populations import resampled
from policybench.regression.statistics.rule import Rule

SEED_COUNTS = (5, 7, 10, 15, 20, 30, 40, 60, 80, 120, 160, 240, 320, 500)
TRIALS = 100
CONCLUSIVE_SHARE = 0.8


def seeds_needed(baseline: Scores, candidate: Scores, margin: float, cells: int) -> int | None:
    """The first of `SEED_COUNTS` that would probably give a verdict, or None if none would.

    The gains have the shape (measures, runs). Larger experiments are simulated by resampling them,
    and a count is enough if 80% of its simulated experiments either pass or regress.
    """
    generator = np.random.default_rng(0)
    rule = Rule(margin, draws=1000)  # fewer draws than for a verdict, since this is only advice
    seeds_now = min(baseline.shape[-1], candidate.shape[-1])
    for seeds in SEED_COUNTS:
        if seeds <= seeds_now:
            continue
        baseline_trials = resampled(baseline)(generator, TRIALS, seeds)
        candidate_trials = resampled(candidate)(generator, TRIALS, seeds)
        decisions = rule.decide(baseline_trials, candidate_trials, cells)
        if decisions.conclusive.mean() >= CONCLUSIVE_SHARE:
            return seeds
    return None
