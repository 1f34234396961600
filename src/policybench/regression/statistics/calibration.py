"""Measures the rule's error rates, on scores where the truth is known."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from policybench.regression.statistics.bounds import Flags, Scores
from policybench.regression.statistics.rule import ERROR_RATE, MARGIN, MAX_SEEDS, Rule, rounds

SUITE_CELLS = 30
BATCH = 500  # trials judged at once, which bounds the memory

# Draws gains over a random policy, for (trials, runs), in the shape (trials, measures, runs).
Population = Callable[[Generator, tuple[int, int]], Scores]
Change = Callable[[Generator, Scores], Scores]
Design = dict[int, Rule]


def _one_measure(draw: Population) -> Population:
    return lambda generator, shape: draw(generator, shape)[:, None]


def _peaks(low: float, share: float, noise: float) -> Population:
    return lambda g, shape: np.where(g.random(shape) < share, low, 1) + g.normal(0, noise, shape)


_SHAPES: dict[str, Population] = {
    "normal": lambda g, shape: g.normal(1, 0.1, shape),
    "normal, wide": lambda g, shape: g.normal(1, 0.4, shape),
    "skewed left": lambda g, shape: 1 - g.exponential(0.2, shape),
    "skewed right": lambda g, shape: g.lognormal(0, 0.75, shape),
    "two peaks, 10% fail": _peaks(low=0, share=0.1, noise=0.03),
    "two peaks, half fail": _peaks(low=0, share=0.5, noise=0.03),
    "two peaks, 20% excel": _peaks(low=0.2, share=0.8, noise=0.03),
    "tied, 70% at the top": lambda g, shape: g.choice([1, 0.8, 0.4], shape, p=[0.7, 0.2, 0.1]),
    "constant": lambda g, shape: np.ones(shape),
}
SYNTHETIC = {name: _one_measure(draw) for name, draw in _SHAPES.items()}

DESIGNS: dict[str, Design] = {
    **{f"compare, {seeds} seeds": {seeds: Rule()} for seeds in (3, 5, 10, MAX_SEEDS)},
    "regress": rounds(MARGIN, MAX_SEEDS),
}


def resampled(gains: Scores) -> Population:
    """Real runs, given as (measures, runs). Drawn with replacement, so the true mean is theirs."""
    return lambda g, shape: gains.T[g.integers(gains.shape[-1], size=shape)].swapaxes(1, 2)


def _unchanged(generator: Generator, gains: Scores) -> Scores:
    return gains


def _scaled(generator: Generator, gains: Scores) -> Scores:
    return (1 - MARGIN) * gains


def _failing(generator: Generator, gains: Scores) -> Scores:
    trials, _, runs = gains.shape
    return gains * (generator.random((trials, 1, runs)) >= MARGIN)


@dataclass(frozen=True)
class Rates:
    """Shares of the trials. `scaled` and `failing` are two drops as large as the margin."""

    false_alarm: float
    suite_false_alarm: float
    scaled_passes: float
    failing_passes: float
    same_seeds_passes: float  # `failing`, where the other runs equal the baseline's
    unchanged_passes: float
    scaled_regresses: float

    def within_bounds(self, trials: int) -> bool:
        """Is each error rate at most 5%, give or take three standard errors?"""
        errors = (
            self.false_alarm,
            self.suite_false_alarm,
            self.scaled_passes,
            self.failing_passes,
            self.same_seeds_passes,
        )
        return bool(max(errors) <= ERROR_RATE + 3 * (ERROR_RATE * (1 - ERROR_RATE) / trials) ** 0.5)


def calibrate(population: Population, design: Design, trials: int) -> Rates:
    generator = np.random.default_rng(0)

    def draw(count: int) -> Scores:
        return population(generator, (count, max(design)))

    def outcomes(change: Change, same_seeds: bool = False) -> tuple[float, float]:
        baseline = draw(trials)
        candidate = change(generator, baseline if same_seeds else draw(trials))
        passed, regressed = _follow(design, baseline, candidate)
        return float(passed.mean()), float(regressed.mean())

    unchanged_passes, false_alarm = outcomes(_unchanged)
    scaled_passes, scaled_regresses = outcomes(_scaled)
    cells = trials * SUITE_CELLS
    alarms = _alarms(design, draw(cells), draw(cells)).reshape(trials, SUITE_CELLS)
    return Rates(
        false_alarm=false_alarm,
        suite_false_alarm=float(alarms.any(axis=1).mean()),
        scaled_passes=scaled_passes,
        failing_passes=outcomes(_failing)[0],
        same_seeds_passes=outcomes(_failing, same_seeds=True)[0],
        unchanged_passes=unchanged_passes,
        scaled_regresses=scaled_regresses,
    )


def _follow(design: Design, baseline: Scores, candidate: Scores) -> tuple[Flags, Flags]:
    """Adds seeds round by round until each trial has its verdict."""
    passed, regressed = np.zeros((2, len(baseline)), dtype=bool)
    for seeds, rule in design.items():
        undecided = np.flatnonzero(~passed & ~regressed)
        for rows in np.split(undecided, range(BATCH, len(undecided), BATCH)):
            passed[rows], regressed[rows] = rule.decide(
                baseline[rows, :, :seeds], candidate[rows, :, :seeds], cells=1
            )
    return passed, regressed


def _alarms(design: Design, baseline: Scores, candidate: Scores) -> Flags:
    """Alarms in the cells of a suite, counting even those that a pass would have overruled."""
    alarms = np.zeros(len(baseline), dtype=bool)
    step = BATCH * SUITE_CELLS
    for seeds, rule in design.items():
        for start in range(0, len(baseline), step):
            rows = np.s_[start : start + step, :, :seeds]
            alarms[rows[0]] |= rule.worse(baseline[rows], candidate[rows], SUITE_CELLS).any(axis=-1)
    return alarms
