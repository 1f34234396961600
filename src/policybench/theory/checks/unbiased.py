"""Every shipped estimator, in each setting where theory says that it has no bias."""

from collections.abc import Iterator

import numpy as np

from policybench.theory.estimation.episodes import WeightedEpisodes
from policybench.theory.estimation.estimators import ShippedEstimators, learned_optimal_baseline
from policybench.theory.estimation.shipped import a2c, npg, ppo, trpo, vpg
from policybench.theory.mdp import Array
from policybench.theory.solver import FiniteHorizon

PIECE = 3  # steps


def inexact_critic(policy: FiniteHorizon, seed: int) -> Array:
    """V plus a normal error for each state, whose scale is half the root mean square of V."""
    live = ~policy.mdp.terminal
    scale = np.sqrt(np.mean(policy.values[0, live] ** 2)) / 2
    critic = policy.values.copy()
    critic[:-1, live] += scale * np.random.default_rng([seed, 3]).standard_normal(live.sum())
    return critic


def unbiased_estimates(
    policy: FiniteHorizon, episodes: WeightedEpisodes, seed: int
) -> Iterator[tuple[str, Array]]:
    """A name, and the estimate from each episode.

    An exact critic makes every later δ zero on average, which would hide a wrong sum over them.
    The settings with an inexact critic expose that; those in pieces expose a wrong bootstrap.
    """
    whole, pieces = (
        ShippedEstimators(policy, episodes),
        ShippedEstimators(policy, episodes.cut(PIECE)),
    )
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
