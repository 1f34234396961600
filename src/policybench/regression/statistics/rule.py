"""The decision rule, and how its error rate is shared among cells and rounds.

Scores have the shape (trials, measures, runs): a comparison is one trial, a calibration many.
"""

from dataclasses import dataclass

import numpy as np

from policybench.regression.statistics.bounds import (
    DRAWS,
    Flags,
    Scores,
    below_baseline,
    within_margin,
)
from policybench.regression.statistics.permutation import p_values

ERROR_RATE = 0.05
MARGIN = 0.2
MIN_RUNS = 3
FIRST_ROUND = 5
MAX_SEEDS = 20


@dataclass(frozen=True)
class Rule:
    margin: float = MARGIN
    alarm_level: float = ERROR_RATE
    pass_level: float = ERROR_RATE  # 0: this round cannot give a pass
    draws: int = DRAWS

    def passes(self, baseline: Scores, candidate: Scores) -> Flags:
        """Is every measure shown to be within the margin?

        Cells do not share the level: a suite passes only if all do, so only if the bad one does.
        """
        promising = _drop(baseline, candidate) < self.margin * _gain(baseline)
        passed = np.asarray(promising.all(axis=-1))
        if not self.pass_level:
            return np.zeros_like(passed)
        passed[passed] = within_margin(
            baseline[passed], candidate[passed], self.margin, self.pass_level, self.draws
        ).all(axis=-1)
        return passed

    def worse(self, baseline: Scores, candidate: Scores, cells: int) -> Flags:
        """Which measures are shown to be worse, as one of `cells` that share the alarm level?"""
        level = self.alarm_level / cells
        # A smaller drop is on its way to a pass, however certain it is.
        large = _drop(baseline, candidate) > self.margin / 2 * _gain(baseline)
        p = np.ones(large.shape)
        p[large] = p_values(baseline[large], candidate[large], level)
        # Hochberg's procedure, for a cell's one or two measures.
        worse = (p <= level / baseline.shape[1]) | (p <= level).all(axis=-1, keepdims=True)
        worse[worse] = below_baseline(baseline[worse], candidate[worse], ERROR_RATE, self.draws)
        return np.asarray(worse)

    def decide(self, baseline: Scores, candidate: Scores, cells: int) -> tuple[Flags, Flags]:
        """Which trials pass, and which regress. A drop shown to be within the margin passes."""
        passed = self.passes(baseline, candidate)
        return passed, self.worse(baseline, candidate, cells).any(axis=-1) & ~passed


def rounds(margin: float, max_seeds: int) -> dict[int, Rule]:
    """The rule at each number of seeds, doubling up to the cap. Each error rate is spent once."""
    counts = [min(FIRST_ROUND, max_seeds)]
    while counts[-1] < max_seeds:
        counts.append(min(2 * counts[-1], max_seeds))
    # No level is wasted on a round too small to rule out rare failures.
    passing = [n for n in counts if (1 - margin) ** n <= ERROR_RATE / 2] or counts[-1:]
    return {
        n: Rule(margin, ERROR_RATE / len(counts), ERROR_RATE / len(passing) if n in passing else 0)
        for n in counts
    }


def _drop(baseline: Scores, candidate: Scores) -> Scores:
    return np.asarray(baseline.mean(axis=-1) - candidate.mean(axis=-1))


def _gain(baseline: Scores) -> Scores:
    return np.asarray(np.maximum(baseline.mean(axis=-1), 0))
