"""Measures the bias and variance of sampled gradient estimates, each with its sampling error."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import chi2

from policybench.theory.mdp import Array

CONFIDENCE = 0.9999  # high, because a report checks over twenty means and none should miss by luck
ROUNDING = 1e-9  # an error smaller than this is put down to floating-point arithmetic
NORMAL_95 = 1.96  # standard errors in half of a 95% interval


@dataclass(frozen=True)
class GradientMeasurement:
    """What a sample of gradient estimates shows about their estimator.

    The estimates are first divided by the length of the exact gradient, so that measurements on
    different MDPs can be compared.
    """

    mean: Array  # the mean estimate
    error: float  # the distance from the mean estimate to the exact gradient
    sampling_error: float  # chance alone keeps `error` below this, with probability CONFIDENCE
    variance: float  # of one episode's estimate, summed over the logits
    variance_margin: float  # half the width of the variance's 95% interval

    @property
    def within_sampling_error(self) -> bool:
        """Whether chance can explain the error. If it cannot, the estimator looks biased."""
        return self.error <= self.sampling_error + ROUNDING


def measure(estimates: Array, gradient: Array) -> GradientMeasurement:
    """Compares estimates [episode, state, action] with the exact gradient."""
    count, length = len(estimates), np.linalg.norm(gradient)
    mean = estimates.mean(0) / length
    deviations = (estimates / length - mean).reshape(count, -1)
    squared_distances = (deviations**2).sum(1)
    covariance_of_mean = deviations.T @ deviations / (count * (count - 1))
    return GradientMeasurement(
        mean=mean,
        error=float(np.linalg.norm(mean - gradient / length)),
        sampling_error=confidence_radius(covariance_of_mean),
        variance=float(squared_distances.sum() / (count - 1)),
        variance_margin=float(NORMAL_95 * squared_distances.std() / np.sqrt(count)),
    )


def angle(first: Array, second: Array) -> float:
    """Returns the angle between two gradients, in degrees."""
    cosine = np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second))
    return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))


def confidence_radius(covariance: Array) -> float:
    """Returns the length that a centred normal vector stays within, with probability CONFIDENCE.

    The vector's squared length is a sum of χ² variables, weighted by the eigenvalues of its
    covariance. That sum has no simple quantile, so it is approximated by one χ² variable, scaled
    and shifted to have the same first three moments (Pearson, 1959).
    """
    total_variance = np.trace(covariance)
    if total_variance < ROUNDING**2:
        return 0.0
    shares = np.linalg.eigvalsh(covariance / total_variance)  # they add up to 1
    sum_of_squares, sum_of_cubes = (shares**2).sum(), (shares**3).sum()
    degrees_of_freedom = sum_of_squares**3 / sum_of_cubes**2
    above_mean = chi2.ppf(CONFIDENCE, degrees_of_freedom) - degrees_of_freedom
    quantile = 1 + above_mean * sum_of_cubes / sum_of_squares
    return float(np.sqrt(total_variance * quantile))
