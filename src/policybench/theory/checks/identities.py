"""Checks the identities of policy-gradient theory, by computing their two sides independently."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from policybench.theory import trust_region
from policybench.theory.checks import autodiff
from policybench.theory.checks.autodiff import differentiate
from policybench.theory.checks.equalities import Equality, largest_errors
from policybench.theory.estimation.critics import (
    inexact_critic,
    learned_optimal_baseline,
    zero_at_horizon,
)
from policybench.theory.estimation.episodes import all_episodes
from policybench.theory.estimation.estimators import ShippedEstimators
from policybench.theory.estimation.shipped import trpo
from policybench.theory.examples import random_logits, random_mdp, tiny_mdp
from policybench.theory.mdp import MDP, Array
from policybench.theory.moments import exact_moments
from policybench.theory.solver import FiniteHorizon, InfiniteHorizon

RANDOM_MDPS = 12  # the number that the report checks each identity on
GAMMAS = (0.9, 0.5, 0.99)
MANY_STEPS = 3000  # enough for γ^t to fall far below the tolerance, even at γ = 0.99


def identity_errors(seeds: Iterable[int] = range(RANDOM_MDPS)) -> dict[str, float]:
    """Returns each identity's largest error, over the random MDPs that these seeds give."""
    return largest_errors(equality for seed in seeds for equality in _identities(seed))


def _identities(seed: int) -> Iterator[Equality]:
    # Successive seeds cycle through 3 to 7 states, 2 to 5 actions, and the discounts.
    mdp = random_mdp(seed, states=3 + seed % 5, actions=2 + seed % 4)
    mdp = replace(mdp, gamma=GAMMAS[seed % len(GAMMAS)])
    policy = InfiniteHorizon(mdp, random_logits(mdp, seed))
    yield from _objectives(policy)
    yield from _state_distributions(policy)
    yield from _gradients(policy)
    yield from _baselines_and_advantages(seed)
    yield from _surrogates(old=policy, new=InfiniteHorizon(mdp, random_logits(mdp, seed + 1)))


def _objectives(policy: InfiniteHorizon) -> Iterator[Equality]:
    def by_definition(objective: autodiff.Objective) -> float:
        return differentiate(objective, policy.mdp, policy.logits).value

    yield Equality(
        "Discounted return J = Σ b₀V", policy.objective, by_definition(autodiff.discounted_return)
    )
    yield Equality(
        "Average reward = Σ ιπr", policy.average_reward, by_definition(autodiff.average_reward)
    )
    yield Equality(
        "Average value = Σ ιV", policy.average_value, by_definition(autodiff.average_value)
    )
    yield Equality(
        "Average value = average reward / (1 − γ)",
        policy.average_value,
        policy.average_reward / (1 - policy.mdp.gamma),
    )


def _state_distributions(policy: InfiniteHorizon) -> Iterator[Equality]:
    mdp, marginals = policy.mdp, policy.marginals(MANY_STEPS)
    yield Equality(
        "Visitation ν = (1 − γ) Σ γᵗ bₜ",
        policy.visitation,
        (1 - mdp.gamma) * mdp.gamma ** np.arange(MANY_STEPS) @ marginals,
    )
    yield Equality(
        "Fixed point ν = (1 − γ) b₀ + γ νP",
        policy.visitation,
        (1 - mdp.gamma) * mdp.start + mdp.gamma * policy.visitation @ policy.chain,
    )
    yield Equality(
        "Occupancy ρ = νπ gives J = Σ ρr / (1 − γ)",
        policy.objective,
        (policy.occupancy * mdp.rewards).sum() / (1 - mdp.gamma),
    )
    for other_side in (policy.stationary @ policy.chain, marginals[-1]):
        yield Equality("Stationary distribution ι = ιP = lim bₜ", policy.stationary, other_side)


def _gradients(policy: InfiniteHorizon) -> Iterator[Equality]:
    """Yields the forms of the policy gradient theorem."""
    mdp, logits = policy.mdp, policy.logits

    def true_gradient(objective: autodiff.Objective, on: MDP = mdp) -> Array:
        return differentiate(objective, on, logits).gradient

    yield Equality(
        "One step: ∇J = E[r ∇ln π]",
        policy.expected_score(mdp.start, mdp.rewards),
        true_gradient(autodiff.episodic_return, on=replace(mdp, horizon=1)),
    )
    for episodic in (mdp, replace(mdp, gamma=1)):
        yield Equality(
            "Finite horizon, also at γ = 1: ∇J = Σ γᵗ E[Qₜ ∇ln π] over bₜ",
            FiniteHorizon(episodic, logits).gradient,
            true_gradient(autodiff.episodic_return, on=episodic),
        )
    yield Equality(
        "Infinite horizon: ∇J = E[Q ∇ln π] / (1 − γ) over ν",
        policy.gradient,
        true_gradient(autodiff.discounted_return),
    )
    yield Equality(
        "With the start distribution held fixed at ι: ∇J = E[Q ∇ln π] / (1 − γ) over ι",
        policy.expected_score(policy.stationary, policy.q) / (1 - mdp.gamma),
        true_gradient(autodiff.discounted_return, on=replace(mdp, start=policy.stationary)),
    )
    yield Equality(
        "∇ average reward = E[differential Q ∇ln π] over ι",
        policy.average_reward_gradient,
        true_gradient(autodiff.average_reward),
    )
    yield Equality(
        "∇ average value = E[differential Q ∇ln π] / (1 − γ) over ι",
        policy.average_value_gradient,
        true_gradient(autodiff.average_value),
    )


def _baselines_and_advantages(seed: int) -> Iterator[Equality]:
    """Yields the identities that concern episodes, on an MDP whose episodes can all be listed."""
    mdp = tiny_mdp(seed)
    policy = FiniteHorizon(mdp, random_logits(mdp, seed))
    episodes, critic = all_episodes(policy), inexact_critic(policy, seed)
    estimators = ShippedEstimators(policy, episodes)

    yield Equality(
        "Rewards before an action add nothing to ∇J",
        episodes.expectation(estimators.whole_trajectory() - estimators.reward_to_go()),
        0,
    )
    yield Equality(
        "A baseline adds nothing to ∇J",
        episodes.expectation(estimators.reward_to_go() - estimators.with_baseline(critic)),
        0,
    )
    yield Equality(
        "reinforce_baseline's loss is least at b* = E[Q ‖∇ln π‖²] / E[‖∇ln π‖²]",
        learned_optimal_baseline(policy),
        zero_at_horizon(policy.optimal_baseline(policy.q)),
    )
    yield Equality(
        "GAE(0) = δ, in every episode", estimators.gae(critic, 0), estimators.k_step(critic, 1)
    )
    yield Equality(
        "GAE(1) = G − V, in every episode",
        estimators.gae(critic, 1),
        estimators.with_baseline(critic),
    )
    estimates, solved = estimators.gae(critic, 0.5), exact_moments(policy, critic, 0.5)
    variance = episodes.expectation((estimates - solved.mean) ** 2).sum()
    statement = "The solved mean and variance of GAE(0.5) equal those over all possible episodes"
    yield Equality(statement, solved.mean, episodes.expectation(estimates))
    yield Equality(statement, solved.variance, variance)


def _surrogates(old: InfiniteHorizon, new: InfiniteHorizon) -> Iterator[Equality]:
    """Yields the identities behind TRPO, which relate two policies."""
    mdp = old.mdp
    yield Equality(
        "Performance difference: J(π′) − J(π) = Σ ρ′A / (1 − γ)",
        new.objective - old.objective,
        (new.occupancy * old.advantages).sum() / (1 - mdp.gamma),
    )

    def shipped_surrogate(_: MDP, policy: Tensor) -> Tensor:
        # trpo takes a plain mean over its samples. Here each state and action is one sample, so
        # its advantage is scaled to turn that mean into an expectation under the occupancy.
        weighted = torch.tensor(old.occupancy.size * old.occupancy * old.advantages)
        old_log_probs = torch.tensor(old.probabilities).log()
        gain: Tensor = trpo.surrogate(policy.log(), old_log_probs, weighted)
        return old.objective + gain / (1 - mdp.gamma)

    yield Equality(
        "trpo's importance-sampled objective equals the surrogate L",
        differentiate(shipped_surrogate, mdp, new.logits).value,
        trust_region.surrogate(old, new.logits),
    )
    surrogate = differentiate(shipped_surrogate, mdp, old.logits)
    true_return = differentiate(autodiff.discounted_return, mdp, old.logits)
    statement = "L has the value and the gradient of J at the old policy"
    yield Equality(statement, surrogate.value, true_return.value)
    yield Equality(statement, surrogate.gradient, true_return.gradient)
