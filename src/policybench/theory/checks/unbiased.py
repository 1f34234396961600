"""Checks every shipped estimator for bias, in each case where theory says that it has none."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from policybench.theory.checks import autodiff
from policybench.theory.checks.equalities import Equality, failures, largest_errors
from policybench.theory.estimation.critics import inexact_critic, learned_optimal_baseline
from policybench.theory.estimation.episodes import WeightedEpisodes, all_episodes
from policybench.theory.estimation.estimators import ShippedEstimators
from policybench.theory.estimation.measurement import GradientMeasurement
from policybench.theory.estimation.setting import EstimationSetting
from policybench.theory.estimation.shipped import a2c, npg, ppo, trpo, vpg
from policybench.theory.examples import random_logits, tiny_mdp
from policybench.theory.mdp import Array
from policybench.theory.solver import FiniteHorizon

TINY_MDPS = 3  # the number that the report makes the exact check on
PIECE_STEPS = 3  # the length of the pieces into which some cases cut the episodes


@dataclass(frozen=True)
class EstimatorResults:
    """The results of the exact check and of the sampled check, by the name of the case."""

    exact_errors: dict[str, float]
    sampled: dict[str, GradientMeasurement]

    @property
    def biased(self) -> list[str]:
        """The cases whose exact expectation is not the gradient."""
        return failures(self.exact_errors)

    @property
    def missed(self) -> list[str]:
        """The cases whose sampled mean is further from the gradient than chance explains."""
        return [name for name, found in self.sampled.items() if not found.within_sampling_error]


def check_estimators(
    setting: EstimationSetting, tiny_mdp_seeds: Iterable[int] = range(TINY_MDPS)
) -> EstimatorResults:
    """Checks each case exactly on the tiny MDPs, and by sampling on the MDP of `setting`."""
    exact = (equality for seed in tiny_mdp_seeds for equality in _exact_expectations(seed))
    sampled = _unbiased_cases(setting.policy, setting.estimators.episodes, setting.seed)
    return EstimatorResults(
        exact_errors=largest_errors(exact),
        sampled={name: setting.measure(estimates) for name, estimates in sampled},
    )


def _exact_expectations(seed: int) -> Iterator[Equality]:
    """Yields each case's mean over all episodes of a tiny MDP, paired with the true gradient."""
    mdp = tiny_mdp(seed)
    policy = FiniteHorizon(mdp, random_logits(mdp, seed))
    episodes = all_episodes(policy)
    gradient = autodiff.differentiate(autodiff.episodic_return, mdp, policy.logits).gradient
    for name, estimates in _unbiased_cases(policy, episodes, seed):
        yield Equality(name, episodes.expectation(estimates), gradient)


def _unbiased_cases(
    policy: FiniteHorizon, episodes: WeightedEpisodes, seed: int
) -> Iterator[tuple[str, Array]]:
    """Yields the name of each case, and its gradient estimate from every episode.

    With an exact critic, the TD errors of later steps are zero on average, so an estimator could
    sum them wrongly and still be unbiased. The cases with an inexact critic catch that fault. The
    cases that cut episodes into pieces catch a wrong bootstrap where a rollout ends.
    """
    whole = ShippedEstimators(policy, episodes)
    pieces = ShippedEstimators(policy, episodes.cut(PIECE_STEPS))
    exact, inexact = policy.values, inexact_critic(policy, seed)
    yield "reinforce: whole-trajectory return", whole.whole_trajectory()
    yield "reinforce: reward-to-go G", whole.reward_to_go()
    yield "reinforce: G, in pieces", pieces.reward_to_go()
    yield "reinforce_baseline: G − V, in pieces", pieces.with_baseline(exact)
    yield "reinforce_baseline: G − inexact V", whole.with_baseline(inexact)
    yield "reinforce_baseline: G − b*", whole.with_baseline(learned_optimal_baseline(policy))
    yield "actor_critic: Q", whole.exact_q()
    yield "actor_critic: the target for Q", whole.q_target()
    yield "a2c: TD error δ", whole.k_step(exact, 1)
    yield "a2c: 2-step, in pieces", pieces.k_step(exact, 2)
    yield "a2c: k = horizon, inexact V", whole.k_step(inexact, policy.mdp.horizon)
    yield "a3c: k-step, in pieces", pieces.to_end_of_rollout(exact)
    yield "a3c: k = horizon, inexact V", whole.to_end_of_rollout(inexact)
    for name, algorithm in {"a2c": a2c, "vpg": vpg, "npg": npg, "trpo": trpo, "ppo": ppo}.items():
        yield f"{name}: GAE(0.5), in pieces", pieces.gae(exact, 0.5, algorithm)
        yield f"{name}: GAE(1), inexact V", whole.gae(inexact, 1, algorithm)
