"""Episodes of a finite MDP, laid end to end as the estimators in algorithms/ take them."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from policybench.theory.mdp import MDP, Array
from policybench.theory.solver import SoftmaxPolicy

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class WeightedEpisodes:
    chances: Array  # each episode's weight in an expectation; all else has one entry per step
    episode: Indices
    time: Indices
    states: Indices
    actions: Indices
    next_states: Indices
    rewards: Tensor
    terminated: Tensor
    last: Tensor

    def cut(self, steps: int) -> "WeightedEpisodes":
        """The same episodes in pieces of this many steps, as short rollouts would collect them."""
        cuts = torch.tensor(self.time % steps == steps - 1)
        return replace(self, last=self.last.masked_fill(cuts, 1))


def sample_episodes(policy: SoftmaxPolicy, count: int, seed: int) -> WeightedEpisodes:
    mdp, random = policy.mdp, np.random.default_rng([seed, 2])

    def draw(cumulative: Array) -> Indices:
        return np.asarray((random.random((count, 1)) >= cumulative[..., :-1]).sum(1))

    choices, arrivals = policy.probabilities.cumsum(-1), mdp.transitions.cumsum(-1)
    path = [draw(mdp.start.cumsum())]
    for _ in range(mdp.horizon):
        path.append(draw(choices[path[-1]]))
        path.append(draw(arrivals[path[-2], path[-1]]))
    return _end_to_end(mdp, np.stack(path, axis=1), np.full(count, 1 / count))


def all_episodes(policy: SoftmaxPolicy) -> WeightedEpisodes:
    """Every possible episode with its probability, which makes an expectation exact.

    Their number grows as (states × actions)^horizon: for tiny MDPs only.
    """
    mdp = policy.mdp
    chances = mdp.start
    for _ in range(mdp.horizon):
        chances = chances[..., None, None] * (policy.probabilities[:, :, None] * mdp.transitions)
    return _end_to_end(mdp, np.argwhere(chances), chances[chances > 0])


def _end_to_end(mdp: MDP, paths: Indices, chances: Array) -> WeightedEpisodes:
    """From rows s_0, a_0, s_1, …, s_T, less what follows a terminal state."""
    episode, time = np.nonzero(~mdp.terminal[paths[:, :-1:2]])
    states, actions, next_states = (paths[episode, 2 * time + offset] for offset in range(3))
    # Nothing is earned after the horizon, so reaching it ends an episode like a terminal state.
    ends = torch.tensor(mdp.terminal[next_states] | (time == mdp.horizon - 1)).double()
    rewards = torch.tensor(mdp.rewards[states, actions])
    return WeightedEpisodes(
        chances, episode, time, states, actions, next_states, rewards, ends, ends
    )
