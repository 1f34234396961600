"""The objectives once more, from their definitions, for automatic differentiation.

This is the reference for the solver, so it shares no code with it and solves no linear system.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from policybench.theory.mdp import MDP, Array

Objective = Callable[[MDP, Tensor], Tensor]
DOUBLINGS = 16  # 2^16 steps stand for infinitely many


def differentiate(objective: Objective, mdp: MDP, logits: Array) -> tuple[float, Array]:
    """The objective's value and its gradient with respect to the logits."""
    parameters = torch.tensor(logits, requires_grad=True)
    value = objective(mdp, parameters.softmax(1))
    return value.item(), torch.autograd.grad(value, parameters)[0].numpy()


def episodic_return(mdp: MDP, policy: Tensor) -> Tensor:
    chain, rewards = _chain(mdp, policy), _rewards(mdp, policy)
    terms = [
        torch.tensor(mdp.start) @ torch.linalg.matrix_power(mdp.gamma * chain, t) @ rewards
        for t in range(mdp.horizon)
    ]
    return torch.stack(terms).sum()


def discounted_return(mdp: MDP, policy: Tensor) -> Tensor:
    return torch.tensor(mdp.start) @ _values(mdp, policy)


def average_reward(mdp: MDP, policy: Tensor) -> Tensor:
    return _long_run(mdp, policy) @ _rewards(mdp, policy)


def average_value(mdp: MDP, policy: Tensor) -> Tensor:
    return _long_run(mdp, policy) @ _values(mdp, policy)


def _chain(mdp: MDP, policy: Tensor) -> Tensor:
    return (policy[:, :, None] * torch.tensor(mdp.transitions)).sum(1)


def _rewards(mdp: MDP, policy: Tensor) -> Tensor:
    return (policy * torch.tensor(mdp.rewards)).sum(1)


def _values(mdp: MDP, policy: Tensor) -> Tensor:
    jump, values = mdp.gamma * _chain(mdp, policy), _rewards(mdp, policy)
    for _ in range(DOUBLINGS):
        jump, values = jump @ jump, values + jump @ values
    return values


def _long_run(mdp: MDP, policy: Tensor) -> Tensor:
    jump = _chain(mdp, policy)
    for _ in range(DOUBLINGS):
        jump = jump @ jump
        jump = jump / jump.sum(1, keepdim=True)  # squaring doubles the rounding error too
    return torch.tensor(mdp.start) @ jump
