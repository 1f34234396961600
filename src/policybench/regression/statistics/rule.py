"""The decision rule: when a candidate passes, and when it has regressed.

The rule makes two separate tests on one cell, which is one algorithm on one task.

- The candidate *passes* if a drop as large as the margin is ruled out (bounds.py). The margin is a
  share of the baseline's mean gain.
- It raises an *alarm* if "no change" is rejected (permutation.py). An alarm without a pass is a
  regression.

If neither happens, the result is inconclusive. Two errors are to be kept at 5% for a whole suite:
an alarm although nothing has changed, and a pass although the drop is as large as the margin.

Gains here have the shape (trials, measures, runs). The measures are the one or two numbers that are
taken from each run. A real comparison is a single trial; simulations judge many trials at once.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from policybench.regression.statistics.arrays import Flags, Scores
from policybench.regression.statistics.bounds import DRAWS, below_baseline, within_margin
from policybench.regression.statistics.permutation import p_values

ERROR_RATE = 0.05
MARGIN = 0.2
MIN_RUNS = 3  # on each side; with fewer, no test is made
FIRST_ROUND_SEEDS = 5
MAX_SEEDS = 20


class Decisions(NamedTuple):
    """A flag of each kind for each trial. A trial with neither flag is inconclusive."""

    passed: Flags
    regressed: Flags

    @property
    def conclusive(self) -> Flags:
        return self.passed | self.regressed


@dataclass(frozen=True)
class Rule:
    margin: float = MARGIN
    alarm_level: float = ERROR_RATE  # the significance level of alarms, for all cells together
    pass_level: float = ERROR_RATE  # that of a pass; with 0, nothing can pass
    draws: int = DRAWS

    def decide(self, baseline: Scores, candidate: Scores, cells: int) -> Decisions:
        """Which trials pass and which regress, for a cell that is one of `cells` in its suite.

        A pass overrules an alarm: the drop is then real, but shown to be smaller than the margin.
        """
        passed = self.passes(baseline, candidate)
        alarmed = self.alarms(baseline, candidate, cells).any(axis=-1)
        return Decisions(passed, regressed=alarmed & ~passed)

    def passes(self, baseline: Scores, candidate: Scores) -> Flags:
        """For each trial, whether every measure is shown to be within the margin.

        The level is not divided among the measures or the cells. A suite passes only if all of
        them do, so a wrong pass needs the bad one itself to pass, and the others cannot make that
        more likely. This is known as an intersection-union test.
        """
        passed = np.zeros(len(baseline), dtype=bool)
        if self.pass_level == 0:
            return passed
        small_drop = _mean_drop(baseline, candidate) < self.margin * _positive_gain(baseline)
        tested = small_drop.all(axis=-1)
        passed[tested] = within_margin(
            baseline[tested], candidate[tested], self.margin, self.pass_level, self.draws
        ).all(axis=-1)
        return passed

    def alarms(self, baseline: Scores, candidate: Scores, cells: int) -> Flags:
        """For each trial and measure, whether the candidate is shown to be worse.

        An alarm must meet three conditions. The second one controls the error rate, and the other
        two can only make alarms rarer.
        """
        # 1. The observed drop is over half the margin. A smaller drop, however certain it is, is
        #    likely to pass with more seeds, and an alarm now would stop `regress` before that.
        large_drop = _mean_drop(baseline, candidate) > self.margin / 2 * _positive_gain(baseline)

        # 2. "No change" is rejected. Each cell gets an equal part of the level (Bonferroni). Within
        #    a cell, Hochberg's procedure rejects a measure whose p-value is at most half that part,
        #    and rejects both measures if both p-values are at most the whole part.
        level = self.alarm_level / cells
        measures = baseline.shape[1]
        p = np.ones(large_drop.shape)
        p[large_drop] = p_values(baseline[large_drop], candidate[large_drop], level)
        rejected = (p <= level / measures) | (p <= level).all(axis=-1, keepdims=True)

        # 3. The confidence interval of the change lies below zero.
        alarms = np.zeros(rejected.shape, dtype=bool)
        alarms[rejected] = below_baseline(
            baseline[rejected], candidate[rejected], ERROR_RATE, self.draws
        )
        return alarms


def rounds(margin: float, max_seeds: int) -> dict[int, Rule]:
    """The rule for each round of `regress`, by the round's number of seeds.

    The seeds double from round to round, up to `max_seeds`. Every round is another chance of an
    error, so each of the two error rates is divided equally among the rounds (Bonferroni).
    """
    seed_counts = [min(FIRST_ROUND_SEEDS, max_seeds)]
    while seed_counts[-1] < max_seeds:
        seed_counts.append(min(2 * seed_counts[-1], max_seeds))
    # A candidate whose runs fail with probability `margin` shows n good runs in a row with
    # probability (1 − margin)ⁿ. A round in which that is too likely could not give a pass anyway,
    # so it leaves its part of the level to the others. The last round always gets a part.
    can_pass = [n for n in seed_counts if (1 - margin) ** n <= ERROR_RATE / 2] or [max_seeds]
    return {
        seeds: Rule(
            margin,
            alarm_level=ERROR_RATE / len(seed_counts),
            pass_level=ERROR_RATE / len(can_pass) if seeds in can_pass else 0,
        )
        for seeds in seed_counts
    }


def _mean_drop(baseline: Scores, candidate: Scores) -> Scores:
    return np.asarray(baseline.mean(axis=-1) - candidate.mean(axis=-1))


def _positive_gain(baseline: Scores) -> Scores:
    """The baseline's mean gain, or 0 if it is no better than a random policy."""
    return np.asarray(np.maximum(baseline.mean(axis=-1), 0))
