"""Evaluates the shipped PPO objective on a single step, to show where its gradient is zero."""

from typing import NamedTuple

import torch

from policybench.theory.estimation.shipped import ppo
from policybench.theory.mdp import Array

CLIP: float = ppo.Config.clip  # ε, at its default


class ClipCurve(NamedTuple):
    """PPO's objective at a range of probability ratios."""

    objectives: Array
    slopes: Array  # the derivative of the objective by the ratio


def clip_curve(ratios: Array, advantage: float) -> ClipCurve:
    """Returns the objective and its slope at each ratio, for one step with this advantage."""
    inputs = torch.tensor(ratios, requires_grad=True)
    objectives = torch.stack(
        [ppo.clipped_objective(ratio, torch.tensor(advantage), CLIP) for ratio in inputs]
    )
    (slopes,) = torch.autograd.grad(objectives.sum(), inputs)
    return ClipCurve(objectives.detach().numpy(), slopes.numpy())
