"""A finite Markov decision process, small enough to solve exactly."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True)
class MDP:
    """An MDP as tables. The comments name the axes of each array."""

    name: str
    transitions: Array  # [state, action, next state]; a terminal state leads to itself
    rewards: Array  # [state, action]; a terminal state pays nothing
    start: Array  # [state]; the distribution of the first state
    terminal: NDArray[np.bool_]  # [state]
    gamma: float
    horizon: int  # the most steps in an episode; the infinite-horizon solver ignores it

    def shifted(self, constant: float) -> "MDP":
        """Returns this MDP with a constant added to every reward, which leaves the gradient alone.

        Terminal states become ordinary states that pay the constant until the horizon. If episodes
        could still end early, the constant would favour long or short ones and change the gradient.
        """
        return replace(self, rewards=self.rewards + constant, terminal=np.zeros_like(self.terminal))
