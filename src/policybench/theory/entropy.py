"""Where learning comes to rest when entropy is a bonus (PPO), and when it is a reward (SAC)."""

import numpy as np
from scipy.special import entr, softmax

from policybench.theory.mdp import MDP, Array


def resting_logits(mdp: MDP, temperature: float, entropy_in_return: bool) -> Array:
    """Both rest at π ∝ exp(Q / temperature). They differ in whether Q counts later entropy.

    This is backward induction: exact if every episode reaches a terminal state by the horizon.
    """
    values = np.zeros(len(mdp.start))
    for _ in range(mdp.horizon):
        q = mdp.rewards + mdp.gamma * mdp.transitions @ values
        policy = softmax(q / temperature, axis=1)
        values = (policy * q).sum(1)
        if entropy_in_return:
            values += temperature * entr(policy).sum(1) * ~mdp.terminal
    return np.asarray(q / temperature)
