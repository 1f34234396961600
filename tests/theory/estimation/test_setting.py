"""Sampled bias and variance against the exact ones, and what theory predicts of both."""

import numpy as np
import pytest

from policybench.theory.estimation.critics import inexact_critic
from policybench.theory.estimation.setting import EstimationSetting
from policybench.theory.examples import chain, gridworld


@pytest.mark.parametrize("gae_lambda", [0, 0.7, 1])
def test_sampled_bias_and_variance_match_the_solver(gae_lambda):
    setting = EstimationSetting(gridworld(), 5000, seed=0)
    critic = inexact_critic(setting.policy, seed=0)
    found = setting.measure(setting.estimators.gae(critic, gae_lambda))
    bias, variance = setting.solve(critic, gae_lambda)
    assert abs(found.error - bias) <= found.sampling_error
    assert abs(found.variance - variance) <= 2 * found.variance_margin
    assert (bias < 1e-8) == (gae_lambda == 1)


def test_lambda_trades_bias_for_variance():
    setting = EstimationSetting(gridworld(), 1, seed=0)
    critic = inexact_critic(setting.policy, seed=0)
    biases, variances = zip(*(setting.solve(critic, value) for value in (0, 0.5, 1)), strict=True)
    assert biases[0] > biases[1] > biases[2]
    assert variances[0] < variances[2]


def test_a_constant_in_the_rewards_raises_the_variance_only_without_a_baseline():
    plain, shifted = (EstimationSetting(chain().shifted(constant), 1000, 0) for constant in (0, 10))
    with_v = [s.estimators.with_baseline(s.policy.values) for s in (plain, shifted)]
    np.testing.assert_allclose(*with_v, atol=1e-8)
    without = [s.measure(s.estimators.reward_to_go()).variance for s in (plain, shifted)]
    assert without[1] > 100 * without[0]


def test_a_sample_of_an_ordinary_mdp_is_trusted():
    assert EstimationSetting(chain(), 1000, seed=0).representative
