"""Critics and baselines to give the estimators, as tables [t, state] like `policy.values`."""

import numpy as np
import torch
from torch import Tensor, nn

from policybench.theory.estimation.shipped import reinforce_baseline
from policybench.theory.mdp import Array
from policybench.theory.seeds import SeedUse, generator
from policybench.theory.solver import FiniteHorizon
from policybench.training.distributions import Categorical


def no_baseline(policy: FiniteHorizon) -> Array:
    return np.zeros_like(policy.values)


def zero_at_horizon(per_step: Array) -> Array:
    """Returns a table for the steps before the horizon, with a row of zeros for the horizon."""
    return np.vstack([per_step, np.zeros(per_step.shape[-1])])


def inexact_critic(policy: FiniteHorizon, seed: int) -> Array:
    """Returns the true V with a random error added for each state, the same at every step.

    The errors are normal, and their standard deviation is half the root mean square of V at the
    first step. The value stays zero in terminal states and at the horizon.
    """
    not_terminal = ~policy.mdp.terminal
    scale = np.sqrt(np.mean(policy.values[0, not_terminal] ** 2)) / 2
    noise = generator(seed, SeedUse.CRITIC_ERRORS).standard_normal(np.count_nonzero(not_terminal))
    critic = policy.values.copy()
    critic[: policy.mdp.horizon, not_terminal] += scale * noise
    return critic


def learned_optimal_baseline(policy: FiniteHorizon) -> Array:
    """Returns the baseline that reinforce_baseline would learn with `baseline = "optimal"`.

    That is the table which minimises the shipped loss, given unlimited data: every action appears
    at every step and state, weighted by its probability, and its return is the true Q.
    """
    states, actions = policy.logits.shape
    # A row for each pair of a state and an action, both one-hot, in the order of the logits.
    one_hot_states = torch.eye(states).double().repeat_interleave(actions, 0)
    one_hot_actions = torch.eye(actions).double().repeat(states, 1)
    squared_norms = reinforce_baseline.squared_score_norms(
        _TablePolicy(policy.logits), one_hot_states, one_hot_actions
    )
    weights = torch.tensor(policy.probabilities) * squared_norms.view(states, actions)

    baselines = torch.zeros(policy.mdp.horizon, states).double().requires_grad_()
    loss = reinforce_baseline.baseline_loss(baselines[..., None], torch.tensor(policy.q), weights)
    # The loss is a separate parabola in each entry, so one Newton step from zero reaches its
    # minimum, and the gradient of the summed slopes is each entry's own second derivative.
    (slope,) = torch.autograd.grad(loss, baselines, create_graph=True)
    (curvature,) = torch.autograd.grad(slope.sum(), baselines)
    return zero_at_horizon((-slope / curvature).detach().numpy())


class _TablePolicy(nn.Module):
    """A table of logits that can be called like a policy network."""

    def __init__(self, logits: Array) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.tensor(logits))

    def forward(self, one_hot_states: Tensor) -> Categorical:
        return Categorical(one_hot_states @ self.logits, [self.logits.shape[1]])
