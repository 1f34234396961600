"""A finite Markov decision process, small enough to solve exactly."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True)
class MDP:
    name: str
    transitions: Array  # [state, action, next state]; a terminal state leads to itself
    rewards: Array  # [state, action]; a terminal state pays nothing
    start: Array  # [state]
    terminal: NDArray[np.bool_]  # [state]
    gamma: float
    horizon: int  # the most steps in an episode; the infinite-horizon solver ignores it

    def shifted(self, constant: float) -> "MDP":
        """Every reward plus a constant, which leaves the gradient as it was.

        Terminal states go on paying it up to the horizon. Otherwise it would reward long episodes.
        """
        return replace(self, rewards=self.rewards + constant, terminal=np.zeros_like(self.terminal))
