"""Solves for the policy that learning converges to, under each of the two uses of entropy."""

import numpy as np
from scipy.special import entr, softmax

from policybench.theory.mdp import MDP, Array


def converged_logits(mdp: MDP, temperature: float, entropy_in_return: bool) -> Array:
    """Returns the logits at which the expected update is zero.

    PPO adds the entropy of the current state to its objective as a bonus. SAC counts the entropy
    of every later state as part of the return too. Both converge to π ∝ exp(Q / temperature), and
    they differ only in whether Q includes that later entropy.

    Q is found by backward induction, which is exact if every episode reaches a terminal state
    within the horizon.
    """
    values = np.zeros(len(mdp.start))
    for _ in range(mdp.horizon):
        q = mdp.rewards + mdp.gamma * mdp.transitions @ values
        policy = softmax(q / temperature, axis=1)
        values = (policy * q).sum(1)
        if entropy_in_return:
            entropies = np.where(mdp.terminal, 0, entr(policy).sum(1))
            values += temperature * entropies
    return np.asarray(q / temperature)
