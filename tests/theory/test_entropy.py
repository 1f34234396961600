"""The policies that an entropy bonus and entropy in the return converge to."""

from functools import partial

import numpy as np
import pytest
import torch

from policybench.theory.checks import autodiff
from policybench.theory.entropy import converged_logits
from policybench.theory.examples import FORK_START, FORK_WIDE_PATH, fork
from policybench.theory.solver import InfiniteHorizon

close = partial(np.testing.assert_allclose, rtol=0, atol=1e-8)


@pytest.mark.parametrize("temperature", [0.1, 0.5])
def test_each_use_of_entropy_converges_where_its_own_gradient_is_zero(temperature):
    mdp = fork()

    def entropy(policy):
        return -(policy * policy.log()).sum(1).masked_fill(torch.tensor(mdp.terminal), 0)

    def with_bonus(mdp, policy):
        # A bonus takes the visited states as given, so no gradient flows through the visits.
        visits = InfiniteHorizon(mdp, policy.detach().log().numpy()).visitation / (1 - mdp.gamma)
        bonus = torch.tensor(visits) @ entropy(policy)
        return autodiff.discounted_return(mdp, policy) + temperature * bonus

    def in_return(mdp, policy):
        second_state = policy[FORK_START] @ torch.tensor(mdp.transitions[FORK_START])
        bonus = entropy(policy)[FORK_START] + mdp.gamma * second_state @ entropy(policy)
        return autodiff.discounted_return(mdp, policy) + temperature * bonus

    for own, other, entropy_in_return in (
        (with_bonus, in_return, False),
        (in_return, with_bonus, True),
    ):
        logits = converged_logits(mdp, temperature, entropy_in_return=entropy_in_return)
        close(autodiff.differentiate(own, mdp, logits).gradient, 0)
        assert np.abs(autodiff.differentiate(other, mdp, logits).gradient).max() > 1e-3


def test_only_entropy_in_the_return_prefers_the_wide_path():
    def wide(entropy_in_return):
        policy = InfiniteHorizon(fork(), converged_logits(fork(), 0.5, entropy_in_return))
        return policy.chain[FORK_START, FORK_WIDE_PATH]

    close(wide(False), 1 / (1 + np.exp(-0.9 * (0.8 - 1) / 0.5)))
    close(wide(True), 1 / (1 + np.exp(-0.9 * (0.8 + 0.5 * np.log(4) - 1) / 0.5)))
    assert wide(False) < 0.5 < wide(True)
