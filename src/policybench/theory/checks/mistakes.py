"""Statements that look right and are not, each with a counter-example."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import torch

from policybench.theory.checks import autodiff
from policybench.theory.estimation.episodes import all_episodes
from policybench.theory.estimation.estimators import ShippedEstimators, clipped_objective
from policybench.theory.estimation.shipped import a2c, sac_v
from policybench.theory.examples import bandit, random_logits, random_mdp
from policybench.theory.mdp import Array
from policybench.theory.mdp_file import ActionOutcome, MDPDescription
from policybench.theory.moments import exact_moments
from policybench.theory.solver import FiniteHorizon, InfiniteHorizon


@dataclass(frozen=True)
class CounterExample:
    claim: str
    quantity: str
    wrong: float  # what the claim leads to
    right: float


def b_in_the_numerator() -> CounterExample:
    policy = FiniteHorizon(bandit(), np.zeros((2, 4)))

    def variance(numerator: Array) -> float:
        baseline = np.stack([policy.optimal_baseline(numerator), policy.values[-1]])
        return exact_moments(policy, baseline).variance

    return CounterExample(
        "The best baseline is E[(b − Q) ‖∇ln π‖²] / E[‖∇ln π‖²]",
        "The variance with that baseline, taken from b = 0, for a uniform policy on the bandit",
        wrong=variance(0 - policy.q[0]),
        right=variance(policy.q[0]),
    )


def discounted_q_for_average_reward() -> CounterExample:
    policy = InfiniteHorizon(random_mdp(), random_logits(random_mdp()))
    return CounterExample(
        "The discounted Q gives the gradient of the average reward too",
        "The derivative by the first logit, on the random MDP",
        wrong=policy.expected_score(policy.stationary, policy.q)[0, 0],
        right=autodiff.differentiate(autodiff.average_reward, policy.mdp, policy.logits)[1][0, 0],
    )


def moving_stationary_start() -> CounterExample:
    policy = InfiniteHorizon(random_mdp(), random_logits(random_mdp()))
    return CounterExample(
        "The stationary-start form holds when the start moves with the policy (average value)",
        "The derivative by the first logit, on the random MDP",
        wrong=policy.expected_score(policy.stationary, policy.q)[0, 0] / (1 - policy.mdp.gamma),
        right=autodiff.differentiate(autodiff.average_value, policy.mdp, policy.logits)[1][0, 0],
    )


def dropped_discount() -> CounterExample:
    states = {
        "first": {
            "a": ActionOutcome(reward=1, next={"second": 1}),
            "b": ActionOutcome(next={"second": 1}),
        },
        "second": {
            "a": ActionOutcome(next={"end": 1}),
            "b": ActionOutcome(reward=1.5, next={"end": 1}),
        },
    }
    mdp = MDPDescription(gamma=0.5, horizon=2, start={"first": 1}, terminal=["end"], states=states)
    policy = FiniteHorizon(mdp.build("two steps"), np.zeros((3, 2)))
    episodes = all_episodes(policy)

    def derivative(discounted: bool) -> float:
        estimates = ShippedEstimators(policy, episodes).with_baseline(policy.values, discounted)
        return float(episodes.chances @ estimates[:, :, 0].sum(1))

    return CounterExample(
        "Without γᵗ the update still points uphill",
        "The derivative by a logit that two steps share, whose action earns 1 in the first and "
        "forgoes 1.5 in the second; γ = 0.5",
        wrong=derivative(discounted=False),
        right=derivative(discounted=True),
    )


def no_gradient_outside_the_clip() -> CounterExample:
    return CounterExample(
        "In PPO a ratio outside the clip range has no gradient",
        "The derivative by the ratio at 1.5, with an advantage of −1",
        wrong=0,
        right=clipped_objective(np.array([1.5]), advantage=-1)[1][0],
    )


def one_critic_in_sac() -> CounterExample:
    first, second = torch.tensor([*product((-1.0, 1.0), repeat=4)]).view(-1, 2, 2).unbind(1)

    def target(critics: list[torch.Tensor]) -> float:
        return float(sac_v.soft_values(critics, torch.zeros(()), temperature=0).amax(1).mean())

    return CounterExample(
        "One Q network is as good a target for SAC's V as the smaller of two",
        "The mean target of a greedy policy with two actions worth 0, when each Q is off by ±1",
        wrong=target([first, first]),
        right=target([first, second]),
    )


def time_limit_as_terminal() -> CounterExample:
    return CounterExample(
        "A time limit ends an episode like a terminal state",
        "The value that TD learns for a state that pays 1 for ever; γ = 0.9, a limit of 5 steps",
        wrong=_td_fixed_point(terminated=[0, 0, 0, 0, 1]),
        right=_td_fixed_point(terminated=[0, 0, 0, 0, 0]),
    )


def bootstrap_at_terminal() -> CounterExample:
    return CounterExample(
        "The critic's target is always r + γV(s′)",
        "The value that TD learns for a state that pays 1 once and ends; γ = 0.9, s′ looks like s",
        wrong=_td_fixed_point(terminated=[0]),
        right=_td_fixed_point(terminated=[1]),
    )


def _td_fixed_point(terminated: list[int]) -> float:
    """The value at which the mean TD error, a straight line in it, is zero."""
    ends = torch.tensor(terminated).double()
    ones = torch.ones_like(ends)
    at_0, at_1 = (a2c.td_errors(ones, v * ones, v * ones, ends, 0.9).mean() for v in (0, 1))
    return float(at_0 / (at_0 - at_1))


MISTAKES = (
    b_in_the_numerator,
    discounted_q_for_average_reward,
    moving_stationary_start,
    dropped_discount,
    no_gradient_outside_the_clip,
    one_critic_in_sac,
    time_limit_as_terminal,
    bootstrap_at_terminal,
)
