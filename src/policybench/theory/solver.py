"""Everything about a softmax policy on a finite MDP, in closed form.

The policy has one logit per state and action, so a gradient has the shape [state, action].
"""

from functools import cached_property

import numpy as np
from scipy.special import softmax

from policybench.errors import UsageError
from policybench.theory.mdp import MDP, Array


class SoftmaxPolicy:
    """What does not depend on the horizon."""

    def __init__(self, mdp: MDP, logits: Array) -> None:
        self.mdp = mdp
        self.logits = logits
        self.probabilities: Array = softmax(logits, axis=1)
        self.chain: Array = np.einsum("sa,san->sn", self.probabilities, mdp.transitions)
        # ∇ ln π(a|s) as [s, a, logit of s]. It is zero for the logits of every other state.
        self.scores: Array = np.eye(logits.shape[1]) - self.probabilities[:, None, :]

    def average(self, per_action: Array) -> Array:
        """The mean over the policy's actions, for each state."""
        return np.asarray((self.probabilities * per_action).sum(-1))

    def expected_score(self, state_weights: Array, per_action: Array) -> Array:
        """Σ_s weight(s) Σ_a π(a|s) f(s, a) ∇ ln π(a|s): the form of every policy gradient."""
        weights = state_weights[:, None] * self.probabilities * per_action
        return np.asarray(np.einsum("sa,sab->sb", weights, self.scores))

    def optimal_baseline(self, q: Array) -> Array:
        """b* = E[q ‖∇ ln π‖²] / E[‖∇ ln π‖²], which gives one step's term its least variance."""
        norms = (self.scores**2).sum(-1)
        return self.average(q * norms) / self.average(norms)

    def marginals(self, steps: int) -> Array:
        """b_t(s), the probability of being in s at step t, as [t, state]."""
        marginals = [self.mdp.start]
        for _ in range(steps - 1):
            marginals.append(marginals[-1] @ self.chain)
        return np.array(marginals)


class FiniteHorizon(SoftmaxPolicy):
    """Episodes of at most `mdp.horizon` steps. Values depend on the step t, their first axis."""

    def __init__(self, mdp: MDP, logits: Array) -> None:
        super().__init__(mdp, logits)
        self.q = np.zeros((mdp.horizon, *logits.shape))
        self.values = np.zeros((mdp.horizon + 1, len(logits)))  # nothing follows the last step
        for t in reversed(range(mdp.horizon)):
            self.q[t] = mdp.rewards + mdp.gamma * mdp.transitions @ self.values[t + 1]
            self.values[t] = self.average(self.q[t])
        self.objective = float(mdp.start @ self.values[0])

    @cached_property
    def gradient(self) -> Array:
        terms = [
            self.expected_score(self.mdp.gamma**t * marginal, self.q[t])
            for t, marginal in enumerate(self.marginals(self.mdp.horizon))
        ]
        return np.asarray(np.sum(terms, axis=0))


class InfiniteHorizon(SoftmaxPolicy):
    """No limit on the steps: the discounted return, the average reward and the average value."""

    def __init__(self, mdp: MDP, logits: Array) -> None:
        super().__init__(mdp, logits)
        discounting = np.eye(len(logits)) - mdp.gamma * self.chain
        self.values: Array = np.asarray(np.linalg.solve(discounting, self.average(mdp.rewards)))
        self.q: Array = mdp.rewards + mdp.gamma * mdp.transitions @ self.values
        self.advantages: Array = self.q - self.values[:, None]
        self.objective = float(mdp.start @ self.values)
        self.visitation: Array = (1 - mdp.gamma) * np.linalg.solve(discounting.T, mdp.start)
        self.occupancy: Array = self.visitation[:, None] * self.probabilities

    @cached_property
    def gradient(self) -> Array:
        return self.expected_score(self.visitation, self.q) / (1 - self.mdp.gamma)

    @cached_property
    def stationary(self) -> Array:
        # ι (I − P + 11ᵀ) = 1ᵀ holds just when ι P = ι and ι sums to one.
        system = np.eye(len(self.chain)) - self.chain + 1
        if np.linalg.matrix_rank(system) < len(system):
            raise UsageError(
                f"{self.mdp.name} has several stationary distributions, so no single average "
                "reward; use an MDP in which one set of states is reached from everywhere"
            )
        return np.asarray(np.linalg.solve(system.T, np.ones(len(system))))

    @cached_property
    def average_reward(self) -> float:
        return float(self.stationary @ self.average(self.mdp.rewards))

    @cached_property
    def average_value(self) -> float:
        return float(self.stationary @ self.values)

    @cached_property
    def differential_q(self) -> Array:
        """The expected sum of the rewards less their long-run average, undiscounted."""
        excess = self.mdp.rewards - self.average_reward
        system = np.eye(len(self.chain)) - self.chain + self.stationary
        values = np.linalg.solve(system, self.average(excess))
        return np.asarray(excess + self.mdp.transitions @ values)

    @cached_property
    def average_reward_gradient(self) -> Array:
        return self.expected_score(self.stationary, self.differential_q)

    @cached_property
    def average_value_gradient(self) -> Array:
        return self.average_reward_gradient / (1 - self.mdp.gamma)
