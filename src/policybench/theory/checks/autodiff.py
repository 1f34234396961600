"""Computes each objective from its definition in PyTorch, so that autograd can differentiate it.

The solver is checked against these functions. They therefore share no code with it, and they sum
over time steps where it solves linear systems. Each takes the policy as probabilities
[state, action].
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from policybench.theory.mdp import MDP, Array

Objective = Callable[[MDP, Tensor], Tensor]
DOUBLINGS = 16  # an infinite horizon is approximated by 2^16 steps


class ValueAndGradient(NamedTuple):
    value: float
    gradient: Array


def differentiate(objective: Objective, mdp: MDP, logits: Array) -> ValueAndGradient:
    """Returns the objective's value and its gradient with respect to the logits."""
    parameters = torch.tensor(logits, requires_grad=True)
    value = objective(mdp, parameters.softmax(1))
    (gradient,) = torch.autograd.grad(value, parameters)
    return ValueAndGradient(value.item(), gradient.numpy())


def episodic_return(mdp: MDP, policy: Tensor) -> Tensor:
    """Returns the expected discounted sum of the rewards up to the horizon."""
    chain, rewards = _chain(mdp, policy), _rewards(mdp, policy)
    terms = [
        torch.tensor(mdp.start) @ torch.linalg.matrix_power(mdp.gamma * chain, t) @ rewards
        for t in range(mdp.horizon)
    ]
    return torch.stack(terms).sum()


def discounted_return(mdp: MDP, policy: Tensor) -> Tensor:
    """Returns the expected discounted sum of the rewards, with no horizon."""
    return torch.tensor(mdp.start) @ _values(mdp, policy)


def average_reward(mdp: MDP, policy: Tensor) -> Tensor:
    return _long_run_distribution(mdp, policy) @ _rewards(mdp, policy)


def average_value(mdp: MDP, policy: Tensor) -> Tensor:
    return _long_run_distribution(mdp, policy) @ _values(mdp, policy)


def _chain(mdp: MDP, policy: Tensor) -> Tensor:
    """Returns P, the probability of each next state under the policy, as [state, next state]."""
    return (policy[:, :, None] * torch.tensor(mdp.transitions)).sum(1)


def _rewards(mdp: MDP, policy: Tensor) -> Tensor:
    """Returns r, the expected reward in each state."""
    return (policy * torch.tensor(mdp.rewards)).sum(1)


def _values(mdp: MDP, policy: Tensor) -> Tensor:
    """Returns V = Σ_t (γP)^t r, by doubling the number of terms in each round."""
    # While `values` is the sum of the first n terms, `jump` is (γP)^n.
    values, jump = _rewards(mdp, policy), mdp.gamma * _chain(mdp, policy)
    for _ in range(DOUBLINGS):
        jump, values = jump @ jump, values + jump @ values
    return values


def _long_run_distribution(mdp: MDP, policy: Tensor) -> Tensor:
    """Returns the distribution of the state after very many steps, by squaring P repeatedly."""
    jump = _chain(mdp, policy)
    for _ in range(DOUBLINGS):
        jump = jump @ jump
        # Each row must add up to 1. Without this, every squaring would double its rounding error.
        jump = jump / jump.sum(1, keepdim=True)
    return torch.tensor(mdp.start) @ jump
