"""The identities of policy-gradient theory, each as two sides that are computed apart."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from policybench.theory import trust_region
from policybench.theory.checks import autodiff
from policybench.theory.checks.autodiff import differentiate
from policybench.theory.checks.unbiased import inexact_critic, unbiased_estimates
from policybench.theory.estimation.episodes import all_episodes
from policybench.theory.estimation.estimators import ShippedEstimators, learned_optimal_baseline
from policybench.theory.estimation.shipped import trpo
from policybench.theory.examples import random_logits, random_mdp, tiny_mdp
from policybench.theory.mdp import MDP, Array
from policybench.theory.moments import exact_moments
from policybench.theory.solver import FiniteHorizon, InfiniteHorizon

TOLERANCE = 1e-8
Sides = Iterator[tuple[str, ArrayLike, ArrayLike]]


def identity_errors(seeds: Iterable[int]) -> dict[str, float]:
    """For each identity, the largest difference between its sides on these random MDPs."""
    return _largest_errors(sides for seed in seeds for sides in _identities(seed))


def estimator_errors(seeds: Iterable[int]) -> dict[str, float]:
    """For each estimator, the largest error of its expectation over a tiny MDP's episodes."""
    return _largest_errors(_expectations(seed) for seed in seeds)


def _largest_errors(groups: Iterable[Sides]) -> dict[str, float]:
    errors = defaultdict(list)
    for group in groups:
        for statement, left, right in group:
            errors[statement].append(np.abs(np.subtract(left, right)).max())
    return {statement: float(np.max(found)) for statement, found in errors.items()}


def _identities(seed: int) -> list[Sides]:
    gamma = (0.9, 0.5, 0.99)[seed % 3]
    mdp = replace(random_mdp(seed, states=3 + seed % 5, actions=2 + seed % 4), gamma=gamma)
    policy = InfiniteHorizon(mdp, random_logits(mdp, seed))
    other = InfiniteHorizon(mdp, random_logits(mdp, seed + 1))
    return [
        _objectives(policy),
        _distributions(policy),
        _gradients(policy),
        _baselines(seed),
        _updates(policy, other),
    ]


def _objectives(policy: InfiniteHorizon) -> Sides:
    mdp = policy.mdp
    for statement, objective, solved in [
        ("Discounted return J = Σ b₀V", autodiff.discounted_return, policy.objective),
        ("Average reward = Σ ιπr", autodiff.average_reward, policy.average_reward),
        ("Average value = Σ ιV", autodiff.average_value, policy.average_value),
    ]:
        yield statement, solved, differentiate(objective, mdp, policy.logits)[0]
    from_reward = policy.average_reward / (1 - mdp.gamma)
    yield "Average value = average reward / (1 − γ)", policy.average_value, from_reward


def _distributions(policy: InfiniteHorizon) -> Sides:
    mdp, visitation, stationary = policy.mdp, policy.visitation, policy.stationary
    marginals = policy.marginals(3000)
    series = (1 - mdp.gamma) * mdp.gamma ** np.arange(len(marginals)) @ marginals
    yield "Visitation ν = (1 − γ) Σ γᵗ bₜ", visitation, series
    one_step_on = (1 - mdp.gamma) * mdp.start + mdp.gamma * visitation @ policy.chain
    yield "Fixed point ν = (1 − γ) b₀ + γ νP", visitation, one_step_on
    earned = (policy.occupancy * mdp.rewards).sum() / (1 - mdp.gamma)
    yield "Occupancy ρ = νπ gives J = Σ ρr / (1 − γ)", policy.objective, earned
    limits = [stationary @ policy.chain, marginals[-1]]
    yield "Stationary distribution ι = ιP = lim bₜ", stationary, limits


def _gradients(policy: InfiniteHorizon) -> Sides:
    mdp, logits = policy.mdp, policy.logits

    def true(objective: autodiff.Objective, of: MDP = mdp) -> Array:
        return differentiate(objective, of, logits)[1]

    statement = "One step: ∇J = E[r ∇ln π]"
    one_step = true(autodiff.episodic_return, replace(mdp, horizon=1))
    yield statement, policy.expected_score(mdp.start, mdp.rewards), one_step
    for episodic in (mdp, replace(mdp, gamma=1)):
        statement = "Finite horizon, also at γ = 1: ∇J = Σ γᵗ E[Qₜ ∇ln π] over bₜ"
        solved = FiniteHorizon(episodic, logits).gradient
        yield statement, solved, true(autodiff.episodic_return, episodic)
    statement = "Infinite horizon: ∇J = E[Q ∇ln π] / (1 − γ) over ν"
    yield statement, policy.gradient, true(autodiff.discounted_return)
    statement = "Stationary start, held fixed: ∇J = E[Q ∇ln π] / (1 − γ) over ι"
    solved = policy.expected_score(policy.stationary, policy.q) / (1 - mdp.gamma)
    yield statement, solved, true(autodiff.discounted_return, replace(mdp, start=policy.stationary))
    statement = "∇ average reward = E[differential Q ∇ln π] over ι"
    yield statement, policy.average_reward_gradient, true(autodiff.average_reward)
    statement = "∇ average value = E[differential Q ∇ln π] / (1 − γ) over ι"
    yield statement, policy.average_value_gradient, true(autodiff.average_value)


def _baselines(seed: int) -> Sides:
    mdp = tiny_mdp(seed)
    policy = FiniteHorizon(mdp, random_logits(mdp, seed))
    episodes, critic = all_episodes(policy), inexact_critic(policy, seed)
    shipped = ShippedEstimators(policy, episodes)

    def expected(estimates: Array) -> Array:
        return np.tensordot(episodes.chances, estimates, 1)

    earlier = expected(shipped.whole_trajectory() - shipped.reward_to_go())
    yield "Rewards before an action add nothing to ∇J", earlier, 0
    baseline_term = expected(shipped.reward_to_go() - shipped.with_baseline(critic))
    yield "A baseline adds nothing to ∇J", baseline_term, 0
    statement = "reinforce_baseline's loss is least at b* = E[Q ‖∇ln π‖²] / E[‖∇ln π‖²]"
    yield statement, learned_optimal_baseline(policy)[:-1], policy.optimal_baseline(policy.q)
    yield "GAE(0) = δ, in every episode", shipped.gae(critic, 0), shipped.k_step(critic, 1)
    yield "GAE(1) = G − V, in every episode", shipped.gae(critic, 1), shipped.with_baseline(critic)
    estimates, solved = shipped.gae(critic, 0.5), exact_moments(policy, critic, 0.5)
    variance = expected((estimates - solved.mean) ** 2).sum()
    statement = "The solver's mean and variance of GAE(0.5) are those of all episodes"
    yield (
        statement,
        np.append(solved.mean, solved.variance),
        np.append(expected(estimates), variance),
    )


def _updates(old: InfiniteHorizon, new: InfiniteHorizon) -> Sides:
    gamma = old.mdp.gamma
    statement = "Performance difference: J(π′) − J(π) = Σ ρ′A / (1 − γ)"
    gain = (new.occupancy * old.advantages).sum() / (1 - gamma)
    yield statement, new.objective - old.objective, gain

    def sampled_surrogate(_: MDP, policy: Tensor) -> Tensor:
        # trpo takes a plain mean over samples, so the occupancy goes into the advantages.
        weighted = torch.tensor(old.occupancy.size * old.occupancy * old.advantages)
        old_log_probs = torch.tensor(old.probabilities).log()
        gain: Tensor = trpo.surrogate(policy.log(), old_log_probs, weighted)
        return old.objective + gain / (1 - gamma)

    statement = "trpo's importance-sampled surrogate is L"
    sampled = differentiate(sampled_surrogate, old.mdp, new.logits)[0]
    yield statement, sampled, trust_region.surrogate(old, new.logits)
    statement = "L has the value and the gradient of J at the old policy"
    surrogate = differentiate(sampled_surrogate, old.mdp, old.logits)
    true = differentiate(autodiff.discounted_return, old.mdp, old.logits)
    yield statement, np.append(*surrogate), np.append(*true)


def _expectations(seed: int) -> Sides:
    mdp = tiny_mdp(seed)
    policy = FiniteHorizon(mdp, random_logits(mdp, seed))
    episodes = all_episodes(policy)
    gradient = differentiate(autodiff.episodic_return, mdp, policy.logits)[1]
    for name, estimates in unbiased_estimates(policy, episodes, seed):
        yield name, np.tensordot(episodes.chances, estimates, 1), gradient
