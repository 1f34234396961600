"""Samples or lists the episodes of a finite MDP, in the layout that the algorithms expect."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from policybench.theory.mdp import MDP, Array
from policybench.theory.seeds import SeedUse, generator
from policybench.theory.solver import SoftmaxPolicy

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class WeightedEpisodes:
    """Episodes laid end to end like a rollout, each with its weight in an expectation.

    `weights` has an entry for each episode. Every other field has an entry for each step.
    """

    weights: Array
    episode: Indices  # the number of the episode that the step belongs to
    time: Indices  # steps since that episode began
    states: Indices
    actions: Indices
    next_states: Indices
    rewards: Tensor
    terminated: Tensor  # 1 where the episode ends, so that no value follows
    last: Tensor  # 1 where the next step does not continue this one

    def cut(self, steps: int) -> "WeightedEpisodes":
        """Returns the same episodes cut after every `steps` steps, as short rollouts would be."""
        ends_a_piece = torch.tensor((self.time + 1) % steps == 0)
        return replace(self, last=self.last.masked_fill(ends_a_piece, 1))

    def expectation(self, per_episode: Array) -> Array:
        """Returns the weighted mean of an array whose first axis is the episode."""
        return np.tensordot(self.weights, per_episode, 1)


def sample_episodes(policy: SoftmaxPolicy, count: int, seed: int) -> WeightedEpisodes:
    """Returns `count` episodes of the policy, with equal weights."""
    mdp, random = policy.mdp, generator(seed, SeedUse.EPISODES)

    def draw(cumulative: Array) -> Indices:
        """Draws an outcome for each episode, given the outcomes' cumulative probabilities."""
        # The outcome's number is the count of boundaries that a uniform number has passed. The last
        # cumulative probability is not a boundary, since rounding can leave it just below 1.
        boundaries = cumulative[..., :-1]
        return np.asarray(np.count_nonzero(random.random((count, 1)) >= boundaries, axis=1))

    cumulative_policy = policy.probabilities.cumsum(-1)
    cumulative_transitions = mdp.transitions.cumsum(-1)
    state = draw(mdp.start.cumsum())
    states, actions = [state], []
    for _ in range(mdp.horizon):
        action = draw(cumulative_policy[state])
        state = draw(cumulative_transitions[state, action])
        actions.append(action)
        states.append(state)
    weights = np.full(count, 1 / count)
    return _end_to_end(mdp, np.stack(states, axis=1), np.stack(actions, axis=1), weights)


def all_episodes(policy: SoftmaxPolicy) -> WeightedEpisodes:
    """Returns every possible episode, weighted by its probability, so expectations are exact.

    The number of episodes grows as (states × actions)^horizon, so the MDP must be tiny.
    """
    mdp = policy.mdp
    one_step = policy.probabilities[:, :, None] * mdp.transitions  # [state, action, next state]
    # Each step adds two axes, so that in the end the array is indexed by [s_0, a_0, s_1, …, s_T].
    probabilities = mdp.start
    for _ in range(mdp.horizon):
        probabilities = probabilities[..., None, None] * one_step
    possible = probabilities > 0
    paths = np.argwhere(possible)  # a row for each episode, in which states and actions alternate
    states, actions = paths[:, 0::2], paths[:, 1::2]
    return _end_to_end(mdp, states, actions, probabilities[possible])


def _end_to_end(mdp: MDP, states: Indices, actions: Indices, weights: Array) -> WeightedEpisodes:
    """Flattens tables [episode, t] into a list of steps, without those in a terminal state.

    `states` has one column more than `actions`, for the state after the last step.
    """
    before, after = states[:, :-1], states[:, 1:]
    played = ~mdp.terminal[before]
    episode, time = np.nonzero(played)
    # Nothing is earned after the horizon, so reaching it ends an episode like a terminal state.
    ends = torch.tensor(mdp.terminal[after[played]] | (time == mdp.horizon - 1)).double()
    return WeightedEpisodes(
        weights=weights,
        episode=episode,
        time=time,
        states=before[played],
        actions=actions[played],
        next_states=after[played],
        rewards=torch.tensor(mdp.rewards[before[played], actions[played]]),
        terminated=ends,
        last=ends,
    )
