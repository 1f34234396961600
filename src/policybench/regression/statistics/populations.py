"""Distributions of gains, from which simulations draw their runs."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from policybench.regression.statistics.arrays import Scores

# It is called with a generator and numbers of trials and of runs, and returns gains of the shape
# (trials, measures, runs).
Population = Callable[[Generator, int, int], Scores]
# It fills an array of the given shape with independent gains.
Sampler = Callable[[Generator, tuple[int, ...]], Scores]


def resampled(gains: Scores) -> Population:
    """The population made of these real runs, which are given as (measures, runs).

    Runs are drawn with replacement, so the population's true mean is known: it is theirs.
    """

    def draw(generator: Generator, trials: int, runs: int) -> Scores:
        chosen = generator.integers(gains.shape[-1], size=(trials, runs))
        trials_runs_measures = gains.T[chosen]
        return trials_runs_measures.swapaxes(1, 2)

    return draw


def _with_one_measure(sampler: Sampler) -> Population:
    return lambda generator, trials, runs: sampler(generator, (trials, 1, runs))


def _two_peaks(low_gain: float, low_share: float) -> Sampler:
    """A share `low_share` of the runs gain about `low_gain`, and the others gain about 1."""

    def sample(generator: Generator, shape: tuple[int, ...]) -> Scores:
        peaks = np.where(generator.random(shape) < low_share, low_gain, 1)
        return peaks + generator.normal(0, 0.03, shape)

    return sample


_SAMPLERS: dict[str, Sampler] = {
    "normal": lambda generator, shape: generator.normal(1, 0.1, shape),
    "normal, wide": lambda generator, shape: generator.normal(1, 0.4, shape),
    "skewed left": lambda generator, shape: 1 - generator.exponential(0.2, shape),
    "skewed right": lambda generator, shape: generator.lognormal(0, 0.75, shape),
    "two peaks, 10% fail": _two_peaks(low_gain=0, low_share=0.1),
    "two peaks, half fail": _two_peaks(low_gain=0, low_share=0.5),
    "two peaks, 20% excel": _two_peaks(low_gain=0.2, low_share=0.8),
    "tied, 70% at the top": lambda generator, shape: generator.choice(
        [1, 0.8, 0.4], shape, p=[0.7, 0.2, 0.1]
    ),
    "constant": lambda generator, shape: np.ones(shape),
}
SYNTHETIC = {name: _with_one_measure(sampler) for name, sampler in _SAMPLERS.items()}
