"""The shipped estimators pass the checks for bias, and fail them once a fault is planted."""

import inspect
from pathlib import Path

import pytest

from policybench.theory.checks.unbiased import check_estimators
from policybench.theory.estimation.setting import EstimationSetting
from policybench.theory.estimation.shipped import a2c, a3c, ppo, reinforce, reinforce_baseline
from policybench.theory.examples import (
    bandit,
    chain,
    gridworld,
    random_mdp,
)


def plant(monkeypatch, module, function, right, wrong):
    """Swaps a shipped function for its own source with one edit."""
    source = inspect.getsource(getattr(module, function))
    assert source.count(right) == 1
    scope = dict(vars(module))
    exec(source.replace(right, wrong), scope)
    monkeypatch.setattr(module, function, scope[function])


def test_over_all_episodes_every_estimator_expects_the_exact_gradient():
    results = check_estimators(EstimationSetting(bandit(), 10, seed=0), tiny_mdp_seeds=range(5))
    assert len(results.exact_errors) == 23
    assert results.biased == []


@pytest.mark.parametrize("mdp", [gridworld, chain, random_mdp])
def test_every_estimator_is_unbiased_within_sampling_error(mdp):
    results = check_estimators(EstimationSetting(mdp(), 5000, seed=0), tiny_mdp_seeds=[])
    assert len(results.sampled) == 23
    assert results.missed == []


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
    results = check_estimators(EstimationSetting(gridworld(), 5000, seed=0), tiny_mdp_seeds=[0])
    for cases in (results.biased, results.missed):
        blamed = {name.split(":")[0] for name in cases}
        assert blamed == {Path(module.__file__).stem}


def test_the_exact_check_finds_an_off_by_one_that_sampling_error_would_hide(monkeypatch):
    plant(monkeypatch, reinforce, "whole_trajectory_returns", "last.roll(1)", "last.roll(2)")
    results = check_estimators(EstimationSetting(bandit(), 10, seed=0), tiny_mdp_seeds=[0])
    assert results.biased == ["reinforce: whole-trajectory return"]
