"""Noise for acting that is separate from the noise of updates, and may have a memory."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from policybench.errors import UsageError
from policybench.training.spaces import Array


class Exploration(Protocol):
    def noise(
        self, source: np.random.Generator, envs: Sequence[int], starts: Sequence[bool]
    ) -> Array:
        """A row of noise for the policy's next action in each of these environments.

        `starts` says for each of them whether that action is the first of an episode.
        """


class CorrelatedNoise:
    """Standard normal noise, of which each step's has this correlation with the last one's.

    It is a stationary Ornstein-Uhlenbeck process, drawn afresh for each episode.
    """

    def __init__(self, size: int, correlation: float) -> None:
        if not -1 <= correlation <= 1:
            raise UsageError(f"a correlation lies between -1 and 1, and {correlation} does not")
        self._size, self._correlation = size, correlation
        self._last: dict[int, Array] = {}  # by environment

    def noise(
        self, source: np.random.Generator, envs: Sequence[int], starts: Sequence[bool]
    ) -> Array:
        kept, rows = self._correlation, source.standard_normal((len(envs), self._size))
        for row, env, is_start in zip(rows, envs, starts, strict=True):
            if env in self._last and not is_start:
                row[:] = kept * self._last[env] + math.sqrt(1 - kept**2) * row
            self._last[env] = row.copy()
        return rows
