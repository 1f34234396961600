"""Claims that look right but are false, each with a small example in which it fails."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from torch import Tensor

from policybench.theory.checks import autodiff
from policybench.theory.estimation.clipping import clip_curve
from policybench.theory.estimation.critics import zero_at_horizon
from policybench.theory.estimation.episodes import all_episodes
from policybench.theory.estimation.estimators import ShippedEstimators
from policybench.theory.estimation.shipped import a2c, sac_v
from policybench.theory.examples import bandit, random_logits, random_mdp
from policybench.theory.mdp import Array
from policybench.theory.mdp_file import ActionOutcome, MDPDescription
from policybench.theory.moments import exact_moments
from policybench.theory.solver import FiniteHorizon, InfiniteHorizon

FIRST_LOGIT = (0, 0)  # that of the first action in the first state


@dataclass(frozen=True)
class CounterExample:
    """A false claim, and a quantity that comes out wrong if the claim is believed."""

    claim: str
    quantity: str
    wrong: float  # the quantity, computed as the claim says
    right: float  # the quantity, computed without the mistake


def b_in_the_numerator() -> CounterExample:
    mdp = bandit()
    uniform = FiniteHorizon(mdp, logits=np.zeros_like(mdp.rewards))

    def variance(numerator: Array) -> float:
        """Returns the variance with the baseline E[numerator ‖∇ ln π‖²] / E[‖∇ ln π‖²]."""
        baseline = zero_at_horizon(uniform.optimal_baseline(numerator))
        return exact_moments(uniform, baseline).variance

    b = 0
    return CounterExample(
        claim="The best baseline is E[(b − Q) ‖∇ln π‖²] / E[‖∇ln π‖²]",
        quantity="The variance of the gradient estimate for a uniform policy on the bandit, "
        "with that formula evaluated at b = 0",
        wrong=variance(b - uniform.q),
        right=variance(uniform.q),
    )


def discounted_q_for_average_reward() -> CounterExample:
    mdp = random_mdp()
    policy = InfiniteHorizon(mdp, random_logits(mdp))
    claimed = policy.expected_score(policy.stationary, policy.q)
    true = autodiff.differentiate(autodiff.average_reward, mdp, policy.logits).gradient
    return CounterExample(
        claim="The discounted Q gives the gradient of the average reward too",
        quantity="The derivative of the average reward by the first logit, on the random MDP",
        wrong=claimed[FIRST_LOGIT],
        right=true[FIRST_LOGIT],
    )


def moving_stationary_start() -> CounterExample:
    mdp = random_mdp()
    policy = InfiniteHorizon(mdp, random_logits(mdp))
    claimed = policy.expected_score(policy.stationary, policy.q) / (1 - mdp.gamma)
    true = autodiff.differentiate(autodiff.average_value, mdp, policy.logits).gradient
    return CounterExample(
        claim="The gradient for a start held fixed at the stationary distribution is also that of "
        "the average value, in which the stationary distribution moves with the policy",
        quantity="The derivative of the average value by the first logit, on the random MDP",
        wrong=claimed[FIRST_LOGIT],
        right=true[FIRST_LOGIT],
    )


def dropped_discount() -> CounterExample:
    states = {
        "first": {
            "a": ActionOutcome(reward=1, next={"second": 1}),
            "b": ActionOutcome(reward=0, next={"second": 1}),
        },
        "second": {
            "a": ActionOutcome(reward=0, next={"end": 1}),
            "b": ActionOutcome(reward=1.5, next={"end": 1}),
        },
    }
    mdp = MDPDescription(
        gamma=0.5, horizon=2, start={"first": 1}, terminal=["end"], states=states
    ).build("two steps")
    uniform = FiniteHorizon(mdp, logits=np.zeros_like(mdp.rewards))
    episodes = all_episodes(uniform)

    def expected_update(discounted: bool) -> float:
        estimates = ShippedEstimators(uniform, episodes).with_baseline(uniform.values, discounted)
        # If the states share one logit for action a, its derivative is the sum of theirs.
        for_action_a = estimates[:, :, 0]
        return float(episodes.expectation(for_action_a.sum(1)))

    return CounterExample(
        claim="Without the weight γᵗ, the expected update still raises the discounted return",
        quantity="The expected update to a logit that two steps share. Its action earns 1 more "
        "than the other in the first step, and 1.5 less in the second, with γ = 0.5",
        wrong=expected_update(discounted=False),
        right=expected_update(discounted=True),
    )


def no_gradient_outside_the_clip() -> CounterExample:
    (slope,) = clip_curve(ratios=np.array([1.5]), advantage=-1).slopes
    return CounterExample(
        claim="In PPO, a step whose ratio is outside the clip range has no gradient",
        quantity="The objective's derivative by the ratio, at a ratio of 1.5 and an advantage "
        "of −1",
        wrong=0,
        right=slope,
    )


def one_critic_in_sac() -> CounterExample:
    # Both actions are worth 0, so a critic's Q is just its error. These are the 16 equally likely
    # ways in which two critics can be off by ±1 on two actions, as [case, critic, action].
    errors = torch.tensor(list(product((-1.0, 1.0), repeat=4))).view(16, 2, 2)
    first_critic, second_critic = errors.unbind(1)

    def mean_target(critics: list[Tensor]) -> float:
        per_action = sac_v.soft_values(critics, log_probs=torch.zeros(()), temperature=0)
        of_greedy_action = per_action.amax(1)
        return float(of_greedy_action.mean())

    return CounterExample(
        claim="One Q network is as good a target for SAC's V as the smaller of two",
        quantity="The mean target under a greedy policy, when both actions are worth 0 and each "
        "estimate of Q is off by ±1 at random",
        wrong=mean_target([first_critic, first_critic]),
        right=mean_target([first_critic, second_critic]),
    )


def time_limit_as_terminal() -> CounterExample:
    return CounterExample(
        claim="A time limit ends an episode like a terminal state",
        quantity="The value that TD learns for a state that pays 1 for ever, with γ = 0.9 and a "
        "time limit of 5 steps",
        wrong=_learned_value(terminated=[0, 0, 0, 0, 1]),
        right=_learned_value(terminated=[0, 0, 0, 0, 0]),
    )


def bootstrap_at_terminal() -> CounterExample:
    return CounterExample(
        claim="The critic's target is always r + γV(s′)",
        quantity="The value that TD learns for a state that pays 1 and ends the episode, with "
        "γ = 0.9, when the terminal state s′ looks the same as s",
        wrong=_learned_value(terminated=[0]),
        right=_learned_value(terminated=[1]),
    )


def _learned_value(terminated: list[int]) -> float:
    """Returns the value that TD converges to, for one state that pays 1 and leads to itself.

    `terminated` has an entry for each step of an episode, which is 1 if TD treats that step as the
    end. TD converges where the mean TD error is zero.
    """
    ends = torch.tensor(terminated).double()
    rewards = torch.ones_like(ends)

    def mean_td_error(value: float) -> float:
        values = torch.full_like(ends, value)
        return float(a2c.td_errors(rewards, values, values, ends, gamma=0.9).mean())

    # The mean TD error is linear in the value, so two points show where it crosses zero.
    return mean_td_error(0) / (mean_td_error(0) - mean_td_error(1))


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
