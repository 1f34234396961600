"""Compares our scores with a published mean. The test is the same for every claim.

The verdict comes from Welch's t-test, two-sided at 5%, which needs only each side's mean, standard
deviation and number of seeds. The ratio of the two means gets Fieller's confidence interval.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from statistics import fmean, stdev
from typing import NamedTuple

from scipy import stats

from policybench.reproduction.claims import PublishedScore

LEVEL = 0.05


class ClaimVerdict(StrEnum):
    BELOW = "below"
    CONSISTENT = (
        "consistent"  # the test finds no difference, which does not show that there is none
    )
    ABOVE = "above"
    NOT_RUN = "not run"


class RatioInterval(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True)
class ScoreComparison:
    verdict: ClaimVerdict
    mean: float  # of our scores
    spread: float  # their standard deviation
    ratio: float | None  # our mean over the published one; None if that is zero
    interval: RatioInterval | None  # None if the published mean is not significantly far from zero


class _SampleMean(NamedTuple):
    value: float
    variance: float  # of the mean: the variance of the scores, divided by their number
    seeds: int


def compare_scores(scores: Sequence[float], published: PublishedScore) -> ScoreComparison:
    spread = stdev(scores)
    ours = _SampleMean(fmean(scores), spread**2 / len(scores), len(scores))
    theirs = _SampleMean(published.mean, published.spread**2 / published.seeds, published.seeds)
    critical = _critical_value(ours, theirs)
    difference = ours.value - theirs.value
    if abs(difference) <= critical * math.sqrt(ours.variance + theirs.variance):
        verdict = ClaimVerdict.CONSISTENT
    else:
        verdict = ClaimVerdict.BELOW if difference < 0 else ClaimVerdict.ABOVE
    return ScoreComparison(
        verdict,
        mean=ours.value,
        spread=spread,
        ratio=None if theirs.value == 0 else ours.value / theirs.value,
        interval=_fieller_interval(ours, theirs, critical),
    )


def _critical_value(ours: _SampleMean, theirs: _SampleMean) -> float:
    """The critical value of Student's t, at the Welch-Satterthwaite degrees of freedom."""
    total_variance = ours.variance + theirs.variance
    if total_variance == 0:
        return 0.0  # neither side varies, so any difference is significant
    our_share = ours.variance / total_variance
    freedom = 1 / (our_share**2 / (ours.seeds - 1) + (1 - our_share) ** 2 / (theirs.seeds - 1))
    return float(stats.t.ppf(1 - LEVEL / 2, freedom))


def _fieller_interval(ours: _SampleMean, theirs: _SampleMean, t: float) -> RatioInterval | None:
    """The ratios r that a test with the critical value t does not reject.

    Let a be our mean and b theirs. If the true ratio is r, then a − rb has mean 0 and variance
    var(a) + r² var(b). So r is accepted if (a − rb)² ≤ t² (var(a) + r² var(b)). The ends of the
    interval are the roots of this quadratic in r. At r = 1 it is Welch's test, so the interval
    contains 1 exactly when the verdict is "consistent".
    """
    a, b = ours.value, theirs.value
    leading_coefficient = b**2 - t**2 * theirs.variance
    if leading_coefficient <= 0:
        return None  # b could be zero, so the accepted ratios have no bound
    root = t * math.sqrt(a**2 * theirs.variance + ours.variance * leading_coefficient)
    return RatioInterval((a * b - root) / leading_coefficient, (a * b + root) / leading_coefficient)
