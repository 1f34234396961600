"""The bias and variance of sampled gradient estimates, each with its sampling error."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import chi2

from policybench.theory.mdp import Array

CONFIDENCE = 0.9999  # a report makes some twenty checks, and none should fail by chance
ROUNDING = 1e-9


@dataclass(frozen=True)
class GradientMeasurement:
    """Lengths are in units of the exact gradient's length, and variances in units of its square."""

    error: float  # from the mean estimate to the exact gradient
    noise: float  # the mean estimate lies this close to its expectation, at CONFIDENCE
    variance: float  # of one episode's estimate, summed over the logits
    variance_margin: float  # half the width of its 95% interval
    mean: Array

    @property
    def unbiased(self) -> bool:
        return self.error <= self.noise + ROUNDING


def measure(estimates: Array, gradient: Array) -> GradientMeasurement:
    count, unit = len(estimates), np.linalg.norm(gradient)
    mean = estimates.mean(0) / unit
    deviations = (estimates / unit - mean).reshape(count, -1)
    squares = (deviations**2).sum(1)
    return GradientMeasurement(
        error=float(np.linalg.norm(mean - gradient / unit)),
        noise=_radius(deviations.T @ deviations / (count * (count - 1))),
        variance=float(squares.sum() / (count - 1)),
        variance_margin=float(1.96 * squares.std() / np.sqrt(count)),
        mean=mean,
    )


def angle(first: Array, second: Array) -> float:
    """In degrees."""
    cosine = np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second))
    return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))


def _radius(covariance: Array) -> float:
    """The length that a normal vector with this covariance stays within, at CONFIDENCE.

    Its square is a weighted sum of χ² variables: match one χ² to three moments (Pearson, 1959).
    """
    total = np.trace(covariance)
    if total < ROUNDING**2:
        return 0.0
    shares = np.linalg.eigvalsh(covariance / total)
    second, third = (shares**2).sum(), (shares**3).sum()
    freedom = second**3 / third**2
    quantile = 1 + (chi2.ppf(CONFIDENCE, freedom) - freedom) * third / second
    return float(np.sqrt(total * quantile))
