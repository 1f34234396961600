"""An MDP, a policy and a sample of episodes, on which estimators are measured."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from policybench.theory.estimation.critics import no_baseline
from policybench.theory.estimation.episodes import sample_episodes
from policybench.theory.estimation.estimators import ShippedEstimators
from policybench.theory.estimation.measurement import GradientMeasurement, measure
from policybench.theory.examples import random_logits
from policybench.theory.mdp import MDP, Array
from policybench.theory.moments import exact_moments
from policybench.theory.solver import FiniteHorizon

# A sample is not trusted if its variance differs from the exact one by this factor or more.
VARIANCE_FACTOR = 2


class BiasAndVariance(NamedTuple):
    """An estimator's exact bias and variance, in the units of a `GradientMeasurement`."""

    bias: float
    variance: float


@dataclass(frozen=True)
class EstimationSetting:
    """A random policy on an MDP, with episodes sampled from it. The seed decides both."""

    mdp: MDP
    episodes: int
    seed: int

    def with_mdp(self, mdp: MDP) -> "EstimationSetting":
        return replace(self, mdp=mdp)

    @cached_property
    def policy(self) -> FiniteHorizon:
        return FiniteHorizon(self.mdp, random_logits(self.mdp, self.seed))

    @cached_property
    def estimators(self) -> ShippedEstimators:
        """The shipped estimators, on the sampled episodes."""
        episodes = sample_episodes(self.policy, self.episodes, self.seed)
        return ShippedEstimators(self.policy, episodes)

    @cached_property
    def representative(self) -> bool:
        """Whether the sample shows about the true variance of the reward-to-go estimator.

        If it does not, most of the variance comes from events that are too rare for a sample of
        this size. Sampled values and their error bars are then misleading.
        """
        sampled = self.measure(self.estimators.reward_to_go()).variance
        exact = self.solve(no_baseline(self.policy)).variance
        return 1 / VARIANCE_FACTOR < sampled / exact < VARIANCE_FACTOR

    def measure(self, estimates: Array) -> GradientMeasurement:
        """Compares sampled estimates with the exact gradient."""
        return measure(estimates, self.policy.gradient)

    def solve(self, critic: Array, gae_lambda: float = 1.0) -> BiasAndVariance:
        """Returns the exact bias and variance of GAE(λ). At λ = 1 the critic is only a baseline."""
        moments, gradient = exact_moments(self.policy, critic, gae_lambda), self.policy.gradient
        squared_length = (gradient**2).sum()
        squared_bias = ((moments.mean - gradient) ** 2).sum() / squared_length
        return BiasAndVariance(bias=squared_bias**0.5, variance=moments.variance / squared_length)
