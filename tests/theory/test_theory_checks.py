"""The identities, the shipped estimators and the counter-examples."""

import inspect
from pathlib import Path

import numpy as np
import pytest

from policybench.theory.checks.identities import estimator_errors, identity_errors
from policybench.theory.checks.mistakes import MISTAKES
from policybench.theory.checks.unbiased import inexact_critic, unbiased_estimates
from policybench.theory.estimation.estimators import clipped_objective
from policybench.theory.estimation.measurement import _radius, angle, measure
from policybench.theory.estimation.setting import EstimationSetting
from policybench.theory.estimation.shipped import a2c, a3c, ppo, reinforce, reinforce_baseline
from policybench.theory.examples import chain, gridworld, random_mdp


def plant(monkeypatch, module, function, right, wrong):
    """Swaps a shipped function for its own source with one edit."""
    source = inspect.getsource(getattr(module, function))
    assert source.count(right) == 1
    scope = dict(vars(module))
    exec(source.replace(right, wrong), scope)
    monkeypatch.setattr(module, function, scope[function])


def sampled_misses(setting):
    estimates = unbiased_estimates(setting.policy, setting.shipped.episodes, setting.seed)
    return [name for name, values in estimates if not setting.measure(values).unbiased]


def exact_misses(seeds):
    return [name for name, error in estimator_errors(seeds).items() if not error < 1e-8]


@pytest.mark.parametrize("seed", range(15))
def test_every_identity_holds_on_a_random_mdp(seed):
    errors = identity_errors([seed])
    assert len(errors) == 23
    assert [statement for statement, error in errors.items() if not error < 1e-8] == []


def test_over_all_episodes_every_estimator_expects_the_exact_gradient():
    assert exact_misses(range(5)) == []


@pytest.mark.parametrize("mdp", [gridworld, chain, random_mdp])
def test_every_estimator_is_unbiased_within_sampling_error(mdp):
    assert sampled_misses(EstimationSetting(mdp(), 5000, seed=0)) == []


@pytest.mark.parametrize(
    ("module", "function", "right", "wrong"),
    [
        (reinforce, "rewards_to_go", "discounts[t]", "discounts[t + 1]"),
        (reinforce_baseline, "rewards_to_go", "(rewards + ", "(rewards.roll(-1) + "),
        (a2c, "td_errors", "(1 - terminated)", "(1 - terminated.roll(1))"),
        (a2c, "k_step_advantages", "roll(-1)", "roll(1)"),
        (a3c, "k_step_returns", "* next_values", "* next_values.roll(1)"),
        (ppo, "gae", "* advantages[t + 1]", "* advantages[t - 1]"),
    ],
)
def test_a_planted_off_by_one_fails_both_checks(monkeypatch, module, function, right, wrong):
    plant(monkeypatch, module, function, right, wrong)
    for misses in (exact_misses([0]), sampled_misses(EstimationSetting(gridworld(), 5000, seed=0))):
        blamed = {name.split(":")[0] for name in misses}
        assert blamed == {Path(module.__file__).stem}


def test_the_exact_check_finds_an_off_by_one_that_sampling_error_would_hide(monkeypatch):
    plant(monkeypatch, reinforce, "whole_trajectory_returns", "last.roll(1)", "last.roll(2)")
    assert exact_misses([0]) == ["reinforce: whole-trajectory return"]


@pytest.mark.parametrize("gae_lambda", [0, 0.7, 1])
def test_sampled_bias_and_variance_match_the_solver(gae_lambda):
    setting = EstimationSetting(gridworld(), 5000, seed=0)
    critic = inexact_critic(setting.policy, seed=0)
    found = setting.measure(setting.shipped.gae(critic, gae_lambda))
    bias, variance = setting.exact(critic, gae_lambda)
    assert abs(found.error - bias) <= found.noise
    assert abs(found.variance - variance) <= 2 * found.variance_margin
    assert (bias < 1e-8) == (gae_lambda == 1)


def test_lambda_trades_bias_for_variance():
    setting = EstimationSetting(gridworld(), 1, seed=0)
    critic = inexact_critic(setting.policy, seed=0)
    biases, variances = zip(*(setting.exact(critic, value) for value in (0, 0.5, 1)), strict=True)
    assert biases[0] > biases[1] > biases[2]
    assert variances[0] < variances[2]


def test_a_constant_in_the_rewards_raises_the_variance_only_without_a_baseline():
    plain, shifted = (EstimationSetting(chain().shifted(constant), 1000, 0) for constant in (0, 10))
    with_v = [s.shipped.with_baseline(s.policy.values) for s in (plain, shifted)]
    np.testing.assert_allclose(*with_v, atol=1e-8)
    without = [s.measure(s.shipped.reward_to_go()).variance for s in (plain, shifted)]
    assert without[1] > 100 * without[0]


def test_the_clip_takes_the_gradient_only_on_the_side_that_gains():
    ratios = np.array([0.5, 1.1, 1.5])
    np.testing.assert_allclose(clipped_objective(ratios, 2.0), [[1, 2.2, 2.4], [2, 2, 0]])
    np.testing.assert_allclose(clipped_objective(ratios, -2.0), [[-1.6, -2.2, -3], [0, -2, -2]])


def test_measurement_by_hand():
    found = measure(np.array([[2.0, 0], [2, 4], [2, 2]]), gradient=np.array([2.0, 0]))
    assert (found.error, found.variance) == pytest.approx((1, 1))
    assert found.noise == pytest.approx(3.8906 / np.sqrt(3), rel=1e-4)  # the normal quantile
    assert angle(found.mean, np.array([2.0, 0])) == pytest.approx(45)
    assert _radius(np.eye(2)) == pytest.approx(np.sqrt(-2 * np.log(1e-4)))  # Rayleigh's


def test_the_counter_examples():
    found = {mistake.__name__: (mistake().wrong, mistake().right) for mistake in MISTAKES}
    by_hand = {
        "b_in_the_numerator": (0.625 + 0.75 * 5**2, 0.625),  # it gives −b* = −2.5
        "dropped_discount": ((1 - 1.5) / 4, (1 - 0.5 * 1.5) / 4),
        "no_gradient_outside_the_clip": (0, -1),
        "one_critic_in_sac": (3 / 4 - 1 / 4, 7 / 16 - 9 / 16),
        "time_limit_as_terminal": (1 / (1 - 0.9 * 4 / 5), 10),
        "bootstrap_at_terminal": (10, 1),
    }
    for name, expected in by_hand.items():
        assert found.pop(name) == pytest.approx(expected)
    assert found.keys() == {"discounted_q_for_average_reward", "moving_stationary_start"}
    for wrong, right in found.values():  # close, but far beyond rounding
        assert 1e-3 < abs(wrong / right - 1) < 0.1
