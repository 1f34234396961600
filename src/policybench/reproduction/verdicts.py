"""The test, fixed in advance: Welch's, two-sided at 5%, with Fieller's interval for the ratio."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from scipy import stats

from policybench.reproduction.claims import Published

LEVEL = 0.05
BELOW, CONSISTENT, ABOVE, NOT_RUN = VERDICTS = ("below", "consistent", "above", "not run")


@dataclass(frozen=True)
class Comparison:
    verdict: str
    mean: float
    spread: float
    ratio: float | None  # None if the published mean is zero
    interval: tuple[float, float] | None  # None if it cannot be told from zero


def compare(scores: Sequence[float], published: Published) -> Comparison:
    mean, spread = fmean(scores), stdev(scores)
    # The variance of each side's mean.
    ours, theirs = spread**2 / len(scores), published.spread**2 / published.seeds
    critical = 0.0
    if ours + theirs:
        share = ours / (ours + theirs)
        freedom = 1 / (share**2 / (len(scores) - 1) + (1 - share) ** 2 / (published.seeds - 1))
        critical = float(stats.t.ppf(1 - LEVEL / 2, freedom))
    difference, margin = mean - published.mean, critical * math.sqrt(ours + theirs)
    verdict = BELOW if difference < -margin else ABOVE if difference > margin else CONSISTENT
    ratio = mean / published.mean if published.mean else None
    interval = _fieller(mean, critical**2 * ours, published.mean, critical**2 * theirs)
    return Comparison(verdict, mean, spread, ratio, interval)


def _fieller(a: float, a_margin: float, b: float, b_margin: float) -> tuple[float, float] | None:
    """The r with (a − rb)² ≤ a_margin + r² b_margin. It holds 1 just when the test passes."""
    leading = b**2 - b_margin
    if leading <= 0:
        return None
    root = math.sqrt(a**2 * b_margin + a_margin * leading)
    return (a * b - root) / leading, (a * b + root) / leading
