"""Is the candidate slower? Judged on fresh pairs of runs, so that both see the same load."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

THRESHOLD = 1.25
MAX_PAIRS = 5


@dataclass(frozen=True)
class Timing:
    seconds: float  # wall time; on Linux, without the waits for a core
    cpu_seconds: float


@dataclass(frozen=True)
class Speed:
    algorithm: str
    task: str
    ratio: float  # candidate over base, the median of the pairs
    pairs: int
    slowdown: bool


def compare_speed(
    algorithm: str, task: str, base: Callable[[], Timing], candidate: Callable[[], Timing]
) -> Speed:
    """Flags a candidate that loses every pair, and by the threshold in median and best times.

    Wall time is what a sleep or a slow disk costs. What load is left in it falls at random,
    and seldom makes the same side lose five pairs running.
    """
    pairs: list[tuple[Timing, Timing]] = []
    slowdown = True
    while slowdown and len(pairs) < MAX_PAIRS:
        # Each side goes first in turn, which cancels a load that rises or falls.
        pairs.append((candidate(), base())[::-1] if len(pairs) % 2 else (base(), candidate()))
        before, after = pairs[-1]
        # Load cannot shorten a run, so one near the base's CPU time clears the candidate.
        cleared = after.seconds <= THRESHOLD * before.cpu_seconds
        slowdown = after.seconds > before.seconds and not cleared
    ratio = statistics.median(after.seconds / before.seconds for before, after in pairs)
    best = [min(timing.seconds for timing in side) for side in zip(*pairs, strict=True)]
    slowdown = slowdown and min(ratio, best[1] / best[0]) > THRESHOLD
    return Speed(algorithm, task, ratio, len(pairs), slowdown)
