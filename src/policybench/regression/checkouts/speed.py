"""Judges whether the working tree is slower than the base.

The cached runs cannot decide this, since they may have been trained under different loads. So the
two sides are timed on fresh pairs of runs, one right after the other. The measure is wall time,
because CPU time would miss a sleep or a wait for the disk.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import NamedTuple

from policybench.regression.checkouts.trees import RunDuration, Tree
from policybench.regression.judging.cells import CellKey, CellSide, PairedCell
from policybench.regression.judging.verdicts import SuiteJudgement

SLOWDOWN_RATIO = 1.25
MAX_PAIRS = 5


@dataclass(frozen=True)
class SpeedComparison:
    """The field names are keys of verdict.json, so they must not change."""

    algorithm: str
    task: str
    ratio: float  # the candidate's time over the base's, as the median of the pairs
    pairs: int
    slowdown: bool


class _TimedPair(NamedTuple):
    base: RunDuration
    candidate: RunDuration

    @property
    def clears_candidate(self) -> bool:
        """Whether this pair is enough to show that there is no slowdown."""
        # Other work on the machine can lengthen a run but never shorten it. So a candidate that
        # comes close to the base's CPU time is fast enough, whatever the load was.
        fast_enough = self.candidate.seconds <= SLOWDOWN_RATIO * self.base.cpu_seconds
        return fast_enough or self.candidate.seconds <= self.base.seconds


def compare_speeds(suite: SuiteJudgement, base: Tree, candidate: Tree) -> list[SpeedComparison]:
    """Time each algorithm that was trained, on the task where its runs so far look slowest."""
    cells = [each.cell for each in suite.judgements if each.cell and not each.cell.gaps]
    slowest_cell: dict[str, CellKey] = {}
    for cell in sorted(cells, key=_ratio_so_far):
        slowest_cell[cell.key.algorithm] = cell.key  # a slower cell replaces a faster one
    speeds = []
    for key in slowest_cell.values():
        print(f"-- timing {key}", file=sys.stderr)
        speeds.append(compare_speed(key, partial(base.time, key), partial(candidate.time, key)))
    return speeds


def compare_speed(
    key: CellKey, time_base: Callable[[], RunDuration], time_candidate: Callable[[], RunDuration]
) -> SpeedComparison:
    """Time pairs of runs until one of them clears the candidate, or there are `MAX_PAIRS`.

    A slowdown is flagged if no pair clears it, and both the median ratio and the ratio of the two
    best times exceed `SLOWDOWN_RATIO`. A load that strikes at random seldom makes the same side
    the slower one five times in a row.
    """
    pairs: list[_TimedPair] = []
    for number in range(MAX_PAIRS):
        # The sides take turns to go first, which cancels a load that is rising or falling.
        if number % 2 == 0:
            base = time_base()
            candidate = time_candidate()
        else:
            candidate = time_candidate()
            base = time_base()
        pairs.append(_TimedPair(base, candidate))
        if pairs[-1].clears_candidate:
            break
    median_ratio = median(pair.candidate.seconds / pair.base.seconds for pair in pairs)
    best_base = min(pair.base.seconds for pair in pairs)
    best_candidate = min(pair.candidate.seconds for pair in pairs)
    cleared = any(pair.clears_candidate for pair in pairs)
    slowdown = not cleared and min(median_ratio, best_candidate / best_base) > SLOWDOWN_RATIO
    return SpeedComparison(key.algorithm, key.task, median_ratio, len(pairs), slowdown)


def _ratio_so_far(cell: PairedCell) -> float:
    return _median_seconds(cell.candidate) / _median_seconds(cell.baseline)


def _median_seconds(side: CellSide) -> float:
    return median(record.timing.wall_seconds for record in side.records if record.timing)
