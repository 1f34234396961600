"""Telling a slowdown from other load on the machine, on made-up times."""

import numpy as np
import pytest

from policybench.regression.checkouts.speed import compare_speed
from policybench.regression.checkouts.trees import RunDuration
from policybench.regression.judging.cells import CellKey

KEY = CellKey("ppo", "CartPole-v1")


def timed(generator, load, cpu=1, sleep=0):
    """Other work stretches the CPU time by a random factor, but not a sleep."""
    return lambda: RunDuration(cpu * generator.uniform(1, load) + sleep, cpu)


@pytest.mark.parametrize(
    ("load", "change", "low", "high"),
    [
        (1.05, {}, 0, 0),
        (4, {}, 0, 0.035),
        (1.05, {"sleep": 0.4}, 1, 1),
        (1.05, {"cpu": 1.4}, 1, 1),
        (2, {"sleep": 1}, 0.95, 1),
    ],
)
def test_slowdowns_are_told_from_load(load, change, low, high):
    generator = np.random.default_rng(1000)
    base, candidate = timed(generator, load), timed(generator, load, **change)
    flags = [compare_speed(KEY, base, candidate).slowdown for _ in range(1000)]
    assert low <= np.mean(flags) <= high


def test_a_quiet_machine_needs_one_pair():
    speed = compare_speed(KEY, lambda: RunDuration(2, 2), lambda: RunDuration(2.2, 2.2))
    assert (speed.pairs, speed.ratio, speed.slowdown) == (1, 1.1, False)
