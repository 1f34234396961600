"""Solves for the mean and variance of one episode's gradient estimate, with no sampling.

The estimate is g = Σ_t γ^t A_t ∇ ln π(a_t|s_t), where A is the advantage that GAE(λ) gives. Write
g_t for the part of that sum from step t onwards, and δ_t for the TD error. Then

    A_t = δ_t + γλ A_{t+1}
    g_t = γ^t A_t ∇ ln π(a_t|s_t) + g_{t+1}

Given the next state, A_{t+1} and g_{t+1} are independent of what came before. Multiplying out the
two equations therefore gives five moments of A_t and g_t from the same five moments one step later,
and they can be computed backwards from the horizon, as values are.
"""

from dataclasses import dataclass

import numpy as np

from policybench.theory.mdp import Array
from policybench.theory.solver import FiniteHorizon


@dataclass(frozen=True)
class GradientMoments:
    """The mean and the variance of the gradient estimate from one episode."""

    mean: Array  # [state, action]
    variance: float  # summed over the logits


@dataclass(frozen=True)
class _TailMoments:
    """The five moments of A_t and g_t. The first axis of each is the state at step t."""

    advantage: Array  # E[A]
    squared_advantage: Array  # E[A²]
    gradient: Array  # E[g], with two more axes for the logits
    advantage_times_gradient: Array  # E[A g], with two more axes for the logits
    squared_gradient: Array  # E[‖g‖²]


def exact_moments(
    policy: FiniteHorizon, critic: Array, gae_lambda: float = 1.0, discounted: bool = True
) -> GradientMoments:
    """Returns the mean and variance of the gradient estimate that uses GAE(λ) on `critic`.

    `critic` is a table [t, state] like `policy.values`. It must be zero in terminal states and at
    the horizon. At λ = 1 the advantage is the reward-to-go minus the critic, so passing a baseline
    as the critic gives the moments of REINFORCE with that baseline. If `discounted` is false, the
    weight γ^t is left out of the estimate.
    """
    mdp = policy.mdp
    states, actions = mdp.rewards.shape
    tail = _TailMoments(  # nothing follows the horizon
        advantage=np.zeros(states),
        squared_advantage=np.zeros(states),
        gradient=np.zeros((states, states, actions)),
        advantage_times_gradient=np.zeros((states, states, actions)),
        squared_gradient=np.zeros(states),
    )
    for t in reversed(range(mdp.horizon)):
        deltas = mdp.rewards[:, :, None] + mdp.gamma * critic[t + 1] - critic[t][:, None, None]
        weight = mdp.gamma**t if discounted else 1.0
        tail = _step_back(policy, tail, deltas, decay=mdp.gamma * gae_lambda, weight=weight)

    mean = np.tensordot(mdp.start, tail.gradient, 1)
    return GradientMoments(mean, float(mdp.start @ tail.squared_gradient - (mean**2).sum()))


def _step_back(
    policy: FiniteHorizon, later: _TailMoments, deltas: Array, decay: float, weight: float
) -> _TailMoments:
    """Returns the moments of A = δ + decay A′ and of g = weight A ∇ ln π + g′.

    `later` holds the moments of A′ and g′, and `deltas` is δ as [state, action, next state].
    """
    scores, chain = policy.scores, policy.chain
    chances = policy.probabilities[:, :, None] * policy.mdp.transitions  # [s, a, next state]

    # E[A], E[A²] and E[A ∇ ln π · g′] for each state and action, each multiplied by π(a|s).
    advantage = (chances * (deltas + decay * later.advantage)).sum(-1)
    squares = deltas**2 + 2 * decay * deltas * later.advantage + decay**2 * later.squared_advantage
    squared_advantage = (chances * squares).sum(-1)
    cross = np.einsum("san,sab,nsb->sa", chances * deltas, scores, later.gradient)
    cross += decay * np.einsum("san,sab,nsb->sa", chances, scores, later.advantage_times_gradient)

    # A step in state s has a score only for the logits of s, so it adds to the entries [s, s].
    own_logits = np.diag_indices(len(chain))

    # E[g] = E[g′] + weight E[A ∇ ln π]
    gradient = np.tensordot(chain, later.gradient, 1)
    gradient[own_logits] += weight * np.einsum("sa,sab->sb", advantage, scores)

    # E[A g] = decay E[A′ g′] + E[δ g′] + weight E[A² ∇ ln π]
    product = decay * np.tensordot(chain, later.advantage_times_gradient, 1)
    product += np.tensordot((chances * deltas).sum(1), later.gradient, 1)
    product[own_logits] += weight * np.einsum("sa,sab->sb", squared_advantage, scores)

    # E[‖g‖²] = weight² E[A² ‖∇ ln π‖²] + 2 weight E[A ∇ ln π · g′] + E[‖g′‖²]
    from_this_step = weight**2 * (scores**2).sum(-1) * squared_advantage + 2 * weight * cross
    squared_gradient = from_this_step.sum(1) + chain @ later.squared_gradient

    return _TailMoments(
        advantage=advantage.sum(1),
        squared_advantage=squared_advantage.sum(1),
        gradient=gradient,
        advantage_times_gradient=product,
        squared_gradient=squared_gradient,
    )
