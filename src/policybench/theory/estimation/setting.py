"""What the sections of the report share."""

from dataclasses import dataclass, replace
from functools import cached_property

from policybench.theory.estimation.episodes import sample_episodes
from policybench.theory.estimation.estimators import ShippedEstimators
from policybench.theory.estimation.measurement import GradientMeasurement, measure
from policybench.theory.examples import random_logits
from policybench.theory.mdp import MDP, Array
from policybench.theory.moments import exact_moments
from policybench.theory.solver import FiniteHorizon


@dataclass(frozen=True)
class EstimationSetting:
    """A policy on an MDP, with episodes sampled from it."""

    mdp: MDP
    episodes: int
    seed: int

    def on(self, mdp: MDP) -> "EstimationSetting":
        return replace(self, mdp=mdp)

    @cached_property
    def policy(self) -> FiniteHorizon:
        return FiniteHorizon(self.mdp, random_logits(self.mdp, self.seed))

    @cached_property
    def shipped(self) -> ShippedEstimators:
        return ShippedEstimators(
            self.policy, sample_episodes(self.policy, self.episodes, self.seed)
        )

    @cached_property
    def representative(self) -> bool:
        """False if rare events dominate the variance: then sampled error bars mislead."""
        sampled = self.measure(self.shipped.reward_to_go()).variance
        return 0.5 < sampled / self.exact(0 * self.policy.values)[1] < 2

    def measure(self, estimates: Array) -> GradientMeasurement:
        return measure(estimates, self.policy.gradient)

    def exact(self, critic: Array, gae_lambda: float = 1.0) -> tuple[float, float]:
        """The bias and variance of GAE(λ) without sampling, in the units of a `GradientMeasurement`."""
        moments, gradient = exact_moments(self.policy, critic, gae_lambda), self.policy.gradient
        unit = (gradient**2).sum()
        return (((moments.mean - gradient) ** 2).sum() / unit) ** 0.5, moments.variance / unit
