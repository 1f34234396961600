"""The theory behind TRPO (Schulman et al. 2015, sections 2 to 4), with nothing estimated."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from policybench.theory.mdp import Array
from policybench.theory.solver import InfiniteHorizon

Update = Callable[[InfiniteHorizon], Array]


def surrogate(old: InfiniteHorizon, logits: Array) -> float:
    """L: the new policy's advantage, counted in the states that the old policy visits."""
    gains = (softmax(logits, axis=1) * old.advantages).sum(1)
    return old.objective + float(old.visitation @ gains) / (1 - old.mdp.gamma)


def divergences(old: InfiniteHorizon, logits: Array) -> Array:
    """KL(old ‖ new) in each state."""
    return old.average(log_softmax(old.logits, axis=1) - log_softmax(logits, axis=1))


def penalty_coefficient(old: InfiniteHorizon) -> float:
    """C = 4εγ / (1 − γ)², where ε is the largest advantage in size."""
    return 4 * float(np.abs(old.advantages).max()) * old.mdp.gamma / (1 - old.mdp.gamma) ** 2


def lower_bound(old: InfiniteHorizon, logits: Array) -> float:
    return surrogate(old, logits) - penalty_coefficient(old) * float(divergences(old, logits).max())


def trust_region_update(old: InfiniteHorizon, radius: float) -> Array:
    """The logits that maximise L with the KL at most `radius` in every state.

    Each state is a problem of its own, solved by π ∝ π_old / (max A − A + m). The KL falls as the
    multiplier m grows, so bisection finds it.
    """
    gaps = old.advantages.max(1, keepdims=True) - old.advantages
    gaps /= max(gaps.max(), np.finfo(float).tiny)
    log_multiplier = np.full((len(gaps), 1), 32.0)  # stays on the side where the KL is in range
    for step in 32 / 2 ** np.arange(36):
        growth = 1 + gaps / np.exp(log_multiplier - step)
        kl = old.average(np.log(growth)) + np.log(old.average(1 / growth))
        log_multiplier[kl <= radius] -= step
    return np.asarray(old.logits - np.log1p(gaps / np.exp(log_multiplier)))


def penalty_update(old: InfiniteHorizon) -> Array:
    """The logits that maximise the lower bound: the trust-region update of the best radius."""

    def update(log_radius: float) -> Array:
        return trust_region_update(old, np.exp(log_radius))

    best = minimize_scalar(
        lambda log_radius: -lower_bound(old, update(log_radius)),
        bounds=(-30, 3),
        method="bounded",
        options={"xatol": 1e-2},
    )
    # The old policy is a candidate too: it wins when the best radius is below those searched.
    return update(best.x) if -best.fun > old.objective else old.logits


def improve(policy: InfiniteHorizon, update: Update, iterations: int) -> list[InfiniteHorizon]:
    """The policy, followed by the result of each update."""
    policies = [policy]
    for _ in range(iterations):
        policies.append(InfiniteHorizon(policy.mdp, update(policies[-1])))
    return policies
