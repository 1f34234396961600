"""TRPO's bound and its two exact updates, on seeded random MDPs."""

from functools import partial

import numpy as np

from policybench.theory import trust_region
from policybench.theory.solver import InfiniteHorizon

close = partial(np.testing.assert_allclose, rtol=0, atol=1e-8)


def test_the_return_is_never_below_the_bound(policy):
    random = np.random.default_rng(0)
    for size in np.geomspace(1e-3, 10, 40):
        logits = policy.logits + size * random.standard_normal(policy.logits.shape)
        new = InfiniteHorizon(policy.mdp, logits)
        assert new.objective >= trust_region.lower_bound(policy, logits)


def test_maximising_the_bound_raises_the_return_but_slower_than_a_trust_region(policy):
    careful = trust_region.improve(policy, trust_region.penalty_update, 5)
    assert (np.diff([step.objective for step in careful]) > 0).all()
    bold = InfiniteHorizon(policy.mdp, trust_region.trust_region_update(policy, 0.05))
    assert bold.objective > careful[1].objective


def test_no_nearby_policy_has_a_higher_bound_than_the_penalty_update(policy):
    best, random = trust_region.penalty_update(policy), np.random.default_rng(0)
    step = best - policy.logits
    rivals = [policy.logits + scale * step for scale in (0, 0.9, 1.1)]
    rivals += [best + 0.1 * step.std() * random.standard_normal(step.shape) for _ in range(50)]
    bounds = [trust_region.lower_bound(policy, rival) for rival in rivals]
    assert max(bounds) < trust_region.lower_bound(policy, best)


def test_the_trust_region_update_uses_its_radius_in_every_state(policy):
    close(trust_region.divergences(policy, trust_region.trust_region_update(policy, 0.01)), 0.01)
