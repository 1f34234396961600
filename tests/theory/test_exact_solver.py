"""The solver against values worked out by hand, and the inequalities on seeded random MDPs."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import softmax

from policybench.errors import UsageError
from policybench.theory import trust_region
from policybench.theory.checks import autodiff
from policybench.theory.entropy import resting_logits
from policybench.theory.examples import bandit, fork, gridworld, random_logits, random_mdp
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


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-8)


@pytest.fixture(params=range(10))
def policy(request):
    mdp = replace(random_mdp(request.param), gamma=(0.3, 0.6, 0.9)[request.param % 3])
    return InfiniteHorizon(mdp, random_logits(mdp, request.param))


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


def test_the_return_is_never_below_the_bound(policy):
    random = np.random.default_rng(0)
    for size in np.geomspace(1e-3, 10, 40):
        logits = policy.logits + size * random.standard_normal(policy.logits.shape)
        new = InfiniteHorizon(policy.mdp, logits)
        assert new.objective >= trust_region.lower_bound(policy, logits)


def test_maximising_the_bound_raises_the_return_but_slower_than_a_trust_region(policy):
    careful = trust_region.improve(policy, trust_region.penalty_update, 5)
    assert (np.diff([step.objective for step in careful]) > 0).all()
    bold = InfiniteHorizon(policy.mdp, trust_region.trust_region_update(policy, 0.05))
    assert bold.objective > careful[1].objective


def test_no_nearby_policy_has_a_higher_bound_than_the_penalty_update(policy):
    best, random = trust_region.penalty_update(policy), np.random.default_rng(0)
    step = best - policy.logits
    rivals = [policy.logits + scale * step for scale in (0, 0.9, 1.1)]
    rivals += [best + 0.1 * step.std() * random.standard_normal(step.shape) for _ in range(50)]
    bounds = [trust_region.lower_bound(policy, rival) for rival in rivals]
    assert max(bounds) < trust_region.lower_bound(policy, best)


def test_the_trust_region_update_uses_its_radius_in_every_state(policy):
    close(trust_region.divergences(policy, trust_region.trust_region_update(policy, 0.01)), 0.01)


@pytest.mark.parametrize("temperature", [0.1, 0.5])
def test_each_use_of_entropy_rests_where_its_own_gradient_is_zero(temperature):
    mdp = fork()

    def entropy(policy):
        return -(policy * policy.log()).sum(1) * torch.tensor(~mdp.terminal)

    def with_bonus(mdp, policy):  # the states are a batch: no gradient flows through them
        visits = InfiniteHorizon(mdp, policy.detach().log().numpy()).visitation / (1 - mdp.gamma)
        bonus = torch.tensor(visits) @ entropy(policy)
        return autodiff.discounted_return(mdp, policy) + temperature * bonus

    def in_return(mdp, policy):
        second = policy[0] @ torch.tensor(mdp.transitions[0])
        bonus = entropy(policy)[0] + mdp.gamma * second @ entropy(policy)
        return autodiff.discounted_return(mdp, policy) + temperature * bonus

    for own, other, counted in ((with_bonus, in_return, False), (in_return, with_bonus, True)):
        logits = resting_logits(mdp, temperature, entropy_in_return=counted)
        close(autodiff.differentiate(own, mdp, logits)[1], 0)
        assert np.abs(autodiff.differentiate(other, mdp, logits)[1]).max() > 1e-3


def test_only_entropy_in_the_return_prefers_the_wide_path():
    def wide(counted):
        return softmax(resting_logits(fork(), 0.5, counted)[0])[:2].sum()

    close(wide(False), 1 / (1 + np.exp(-0.9 * (0.8 - 1) / 0.5)))
    close(wide(True), 1 / (1 + np.exp(-0.9 * (0.8 + 0.5 * np.log(4) - 1) / 0.5)))
    assert wide(False) < 0.5 < wide(True)
