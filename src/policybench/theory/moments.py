"""The exact mean and variance of one episode's gradient estimate, with no sampling."""

from dataclasses import dataclass

import numpy as np

from policybench.theory.mdp import Array
from policybench.theory.solver import FiniteHorizon


@dataclass(frozen=True)
class GradientMoments:
    mean: Array  # [state, action]
    variance: float  # summed over the logits


def exact_moments(
    policy: FiniteHorizon, critic: Array, gae_lambda: float = 1.0, discounted: bool = True
) -> GradientMoments:
    """The moments of g = Σ_t γ^t A_t ∇ ln π(a_t|s_t), where A is GAE(λ) on `critic` [t, state].

    At λ = 1, A is the reward-to-go less the critic, so any baseline is covered. The critic must be
    zero in terminal states and at the horizon. Without `discounted`, γ^t is dropped.

    Both A_t = δ_t + γλ A_{t+1} and the tail g_t = γ^t A_t ∇ ln π + g_{t+1} are linear recursions,
    so five moments given the state can be carried backwards from the horizon.
    """
    mdp, scores = policy.mdp, policy.scores
    states, actions = mdp.rewards.shape
    own = np.arange(states)
    decay = mdp.gamma * gae_lambda
    chance = policy.probabilities[:, :, None] * mdp.transitions  # [s, a, next state]

    mean_a, mean_aa, mean_gg = np.zeros((3, states))  # E[A], E[A²], E[‖g‖²]
    mean_g, mean_ag = np.zeros((2, states, states, actions))  # E[g], E[A g]
    for t in reversed(range(mdp.horizon)):
        weight = mdp.gamma**t if discounted else 1.0
        delta = mdp.rewards[:, :, None] + mdp.gamma * critic[t + 1] - critic[t][:, None, None]
        # Each of these is [s, a], already multiplied by π(a|s).
        first = (chance * (delta + decay * mean_a)).sum(-1)
        second = (chance * (delta**2 + 2 * decay * delta * mean_a + decay**2 * mean_aa)).sum(-1)
        cross = np.einsum("san,sab,nsb->sa", chance * delta, scores, mean_g)
        cross += decay * np.einsum("san,sab,nsb->sa", chance, scores, mean_ag)

        added = weight**2 * (scores**2).sum(-1) * second + 2 * weight * cross
        mean_gg = added.sum(1) + policy.chain @ mean_gg
        mean_ag = decay * np.tensordot(policy.chain, mean_ag, 1)
        mean_ag += np.tensordot((chance * delta).sum(1), mean_g, 1)
        mean_ag[own, own] += weight * np.einsum("sa,sab->sb", second, scores)
        mean_g = np.tensordot(policy.chain, mean_g, 1)
        mean_g[own, own] += weight * np.einsum("sa,sab->sb", first, scores)
        mean_a, mean_aa = first.sum(1), second.sum(1)

    mean = np.tensordot(mdp.start, mean_g, 1)
    return GradientMoments(mean, float(mdp.start @ mean_gg - (mean**2).sum()))
