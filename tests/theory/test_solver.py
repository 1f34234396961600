"""The solver and the exact moments, against values worked out by hand."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from policybench.errors import UsageError
from policybench.theory import trust_region
from policybench.theory.examples import bandit, gridworld, random_logits
from policybench.theory.mdp import MDP
from policybench.theory.moments import exact_moments
from policybench.theory.solver import FiniteHorizon, InfiniteHorizon

# Action a leads to state a, and state 1 pays 1.
SWITCH = MDP(
    "switch",
    transitions=np.array([np.eye(2), np.eye(2)]),
    rewards=np.array([[0.0, 0], [1, 1]]),
    start=np.array([1.0, 0]),
    terminal=np.zeros(2, dtype=bool),
    gamma=0.5,
    horizon=3,
)

MOSTLY_ONE = np.log([[0.25, 0.75], [0.25, 0.75]])

close = partial(np.testing.assert_allclose, rtol=0, atol=1e-8)


def test_infinite_horizon_by_hand():
    policy = InfiniteHorizon(SWITCH, MOSTLY_ONE)
    close(policy.values, [0.75, 1.75])
    close(policy.q, [[0.375, 0.875], [1.375, 1.875]])
    close(policy.advantages, [[-0.375, 0.125]] * 2)
    close(policy.visitation, [0.625, 0.375])
    close(policy.occupancy, np.array([[5, 15], [3, 9]]) / 32)
    close(policy.stationary, [0.25, 0.75])
    close([policy.objective, policy.average_reward, policy.average_value], [0.75, 0.75, 1.5])
    close(trust_region.penalty_coefficient(policy), 3)


def test_finite_horizon_by_hand():
    policy = FiniteHorizon(SWITCH, MOSTLY_ONE)
    close(policy.marginals(3), [[1, 0], [0.25, 0.75], [0.25, 0.75]])
    close(policy.objective, 0.75 * (0.5 + 0.25))
    close(FiniteHorizon(replace(SWITCH, gamma=1), MOSTLY_ONE).objective, 1.5)


def test_bandit_gradient_and_variance_by_hand():
    policy = FiniteHorizon(bandit(), np.zeros((2, 4)))
    close(policy.gradient[0], np.array([-1.5, -0.5, 1.5, 0.5]) / 4)
    # Every score has the squared length 3/4, and the mean squared reward is 7.5.
    close(exact_moments(policy, np.zeros((2, 2))).variance, 0.75 * 7.5 - 5 / 16)


def test_with_two_actions_b_star_weights_each_by_the_other_s_probability():
    policy = FiniteHorizon(SWITCH, MOSTLY_ONE)
    close(policy.optimal_baseline(np.array([[4.0, 8], [0, 4]])), [5, 1])


def test_several_stationary_distributions_are_refused():
    with pytest.raises(UsageError, match="several stationary distributions"):
        _ = InfiniteHorizon(gridworld(), random_logits(gridworld())).average_reward


def test_a_shift_of_the_rewards_leaves_the_gradient():
    mdp, logits = gridworld(), random_logits(gridworld())
    close(FiniteHorizon(mdp.shifted(10), logits).gradient, FiniteHorizon(mdp, logits).gradient)


def test_one_step_variance_is_a_parabola_with_its_least_value_at_b_star(policy):
    step = FiniteHorizon(replace(policy.mdp, horizon=1), policy.logits)
    best = step.optimal_baseline(step.q[0])
    curvature = step.mdp.start @ step.average((step.scores**2).sum(-1))

    def variance(baseline):
        return exact_moments(step, np.stack([baseline, 0 * baseline])).variance

    for offset in (-3, -0.01, 0.01, 1):
        close(variance(best + offset), variance(best) + curvature * offset**2)
    assert variance(best) < variance(step.values[0]) < variance(0 * best)


def test_the_example_in_the_manual_runs(capsys):
    manual = (Path(__file__).parents[2] / "docs/theory.md").read_text()
    [example] = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    exec(example, {})
    *_, variance = capsys.readouterr().out.splitlines()
    assert float(variance) > 0
