"""Computes TRPO's surrogate, lower bound and updates exactly, from the true advantages.

The theory is that of Schulman et al. (2015), sections 2 to 4. Throughout, `old` is the solved
policy before an update, and `logits` define the policy after it.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from policybench.theory.mdp import Array
from policybench.theory.solver import InfiniteHorizon

Update = Callable[[InfiniteHorizon], Array]  # takes a policy, and returns the next policy's logits

LOG_MULTIPLIER_LIMIT = 32.0  # `trust_region_update` searches for ln m within ± this limit
BISECTIONS = 36
LOG_RADIUS_RANGE = (-30, 3)  # where `penalty_update` searches; e^−30 is about 1e-13


def surrogate(old: InfiniteHorizon, logits: Array) -> float:
    """Returns L, which predicts the new policy's return from the states the old one visits."""
    gains = (softmax(logits, axis=1) * old.advantages).sum(1)
    return old.objective + float(old.visitation @ gains) / (1 - old.mdp.gamma)


def divergences(old: InfiniteHorizon, logits: Array) -> Array:
    """Returns KL(old ‖ new) in each state."""
    return old.average(log_softmax(old.logits, axis=1) - log_softmax(logits, axis=1))


def penalty_coefficient(old: InfiniteHorizon) -> float:
    """Returns C = 4εγ / (1 − γ)², where ε is the largest absolute advantage."""
    return 4 * float(np.abs(old.advantages).max()) * old.mdp.gamma / (1 - old.mdp.gamma) ** 2


def lower_bound(old: InfiniteHorizon, logits: Array) -> float:
    """Returns L − C max KL. The new policy's return is never below it (theorem 1)."""
    return surrogate(old, logits) - penalty_coefficient(old) * float(divergences(old, logits).max())


def trust_region_update(old: InfiniteHorizon, radius: float) -> Array:
    """Returns the logits that maximise L while the KL is at most `radius` in every state.

    L is a sum over states, so each state can be solved separately. With a Lagrange multiplier
    m > 0, the solution is π ∝ π_old / (1 + gap / m), where an action's gap is how far its advantage
    falls short of the best one. A larger m gives a smaller KL, so bisection finds the m at which
    the KL reaches the radius.
    """
    gaps = old.advantages.max(1, keepdims=True) - old.advantages
    gaps /= max(gaps.max(), np.finfo(float).tiny)  # so that m does not depend on the reward's scale
    # Start with the largest m, and lower ln m by ever smaller steps wherever the KL allows it.
    log_multiplier = np.full((len(gaps), 1), LOG_MULTIPLIER_LIMIT)
    for step in LOG_MULTIPLIER_LIMIT / 2 ** np.arange(BISECTIONS):
        divisors = 1 + gaps / np.exp(log_multiplier - step)
        kl = old.average(np.log(divisors)) + np.log(old.average(1 / divisors))
        log_multiplier[kl <= radius] -= step
    return np.asarray(old.logits - np.log1p(gaps / np.exp(log_multiplier)))


def penalty_update(old: InfiniteHorizon) -> Array:
    """Returns the logits that maximise the lower bound.

    Among the policies with a given largest KL, the trust-region update has the highest L. So it is
    enough to search over the radius of that update.
    """

    def update(log_radius: float) -> Array:
        return trust_region_update(old, np.exp(log_radius))

    best = minimize_scalar(
        lambda log_radius: -lower_bound(old, update(log_radius)),
        bounds=LOG_RADIUS_RANGE,
        method="bounded",
        options={"xatol": 1e-2},
    )
    # If the best radius is smaller than any that was searched, it is better not to move at all.
    best_bound = -best.fun
    return update(best.x) if best_bound > old.objective else old.logits


def improve(policy: InfiniteHorizon, update: Update, iterations: int) -> list[InfiniteHorizon]:
    """Applies `update` repeatedly. Returns the first policy, then the one after each update."""
    policies = [policy]
    for _ in range(iterations):
        policies.append(InfiniteHorizon(policy.mdp, update(policies[-1])))
    return policies
