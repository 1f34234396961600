"""Solves for the values, state distributions and gradient of a softmax policy on a finite MDP.

The policy has one logit per state and action, so a gradient has the shape [state, action]. In
`einsum` subscripts, s is a state, a an action, n the next state and b one of the logits of s.
"""

from functools import cached_property

import numpy as np
from scipy.special import softmax

from policybench.errors import UsageError
from policybench.theory.mdp import MDP, Array


class SoftmaxPolicy:
    """A softmax policy on an MDP, with the quantities that do not depend on the horizon."""

    def __init__(self, mdp: MDP, logits: Array) -> None:
        self.mdp = mdp
        self.logits = logits
        self.probabilities: Array = softmax(logits, axis=1)
        # P, the Markov chain that the policy makes of the MDP, as [state, next state].
        self.chain: Array = np.einsum("sa,san->sn", self.probabilities, mdp.transitions)
        # The scores ∇ ln π(a|s), as [s, a, logit of s]. The derivatives by the logits of other
        # states are zero, so they are not stored.
        self.scores: Array = np.eye(logits.shape[1]) - self.probabilities[:, None, :]

    def average(self, per_action: Array) -> Array:
        """Returns the mean of a table [..., state, action] over the policy's choice of action."""
        return np.asarray((self.probabilities * per_action).sum(-1))

    def expected_score(self, state_weights: Array, per_action: Array) -> Array:
        """Returns Σ_s w(s) Σ_a π(a|s) f(s, a) ∇ ln π(a|s), for state weights w and a table f.

        Every form of the policy gradient theorem is this sum, with its own w and f.
        """
        weights = state_weights[:, None] * self.probabilities * per_action
        return np.asarray(np.einsum("sa,sab->sb", weights, self.scores))

    def optimal_baseline(self, q: Array) -> Array:
        """Returns b* = E[q ‖∇ ln π‖²] / E[‖∇ ln π‖²] for each state.

        This baseline minimises the variance of a single step's term (q − b) ∇ ln π.
        """
        squared_norms = (self.scores**2).sum(-1)
        return self.average(q * squared_norms) / self.average(squared_norms)

    def marginals(self, steps: int) -> Array:
        """Returns b_t(s), the probability of being in s at step t, as [t, state]."""
        marginals = [self.mdp.start]
        for _ in range(steps - 1):
            marginals.append(marginals[-1] @ self.chain)
        return np.array(marginals)


class FiniteHorizon(SoftmaxPolicy):
    """The solution for episodes of at most `mdp.horizon` steps.

    Values depend on how many steps are left, so `q` is [t, state, action] and `values` is
    [t, state]. `values` has one more row, for t = horizon, which is zero. `objective` is the
    expected discounted return J.
    """

    def __init__(self, mdp: MDP, logits: Array) -> None:
        super().__init__(mdp, logits)
        self.q = np.zeros((mdp.horizon, *logits.shape))
        self.values = np.zeros((mdp.horizon + 1, len(logits)))
        for t in reversed(range(mdp.horizon)):
            self.q[t] = mdp.rewards + mdp.gamma * mdp.transitions @ self.values[t + 1]
            self.values[t] = self.average(self.q[t])
        self.objective = float(mdp.start @ self.values[0])

    @cached_property
    def gradient(self) -> Array:
        """∇J = Σ_t γ^t E[Q_t ∇ ln π], with the state at step t drawn from b_t."""
        terms = [
            self.expected_score(self.mdp.gamma**t * marginal, self.q[t])
            for t, marginal in enumerate(self.marginals(self.mdp.horizon))
        ]
        return np.asarray(np.sum(terms, axis=0))


class InfiniteHorizon(SoftmaxPolicy):
    """The solution with no limit on the number of steps.

    It covers three objectives: the discounted return J from the start distribution (`objective`),
    `average_reward` and `average_value`.
    """

    def __init__(self, mdp: MDP, logits: Array) -> None:
        super().__init__(mdp, logits)
        # The Bellman equation V = r + γPV is the linear system (I − γP) V = r.
        bellman = np.eye(len(logits)) - mdp.gamma * self.chain
        self.values: Array = np.asarray(np.linalg.solve(bellman, self.average(mdp.rewards)))
        self.q: Array = mdp.rewards + mdp.gamma * mdp.transitions @ self.values
        self.advantages: Array = self.q - self.values[:, None]
        self.objective = float(mdp.start @ self.values)
        # ν = (1 − γ) Σ_t γ^t b_t is the discounted share of the time spent in each state.
        self.visitation: Array = (1 - mdp.gamma) * np.linalg.solve(bellman.T, mdp.start)
        # ρ = νπ is the same share for each state and action.
        self.occupancy: Array = self.visitation[:, None] * self.probabilities

    @cached_property
    def gradient(self) -> Array:
        """∇J = E[Q ∇ ln π] / (1 − γ), with states drawn from ν."""
        return self.expected_score(self.visitation, self.q) / (1 - self.mdp.gamma)

    @cached_property
    def stationary(self) -> Array:
        """The distribution ι over states that a step of the policy leaves unchanged."""
        # The two conditions, ιP = ι and Σ ι = 1, are equivalent to the one linear system
        # ι (I − P + E) = (1, …, 1), where every entry of the matrix E is 1.
        system = np.eye(len(self.chain)) - self.chain + 1
        if np.linalg.matrix_rank(system) < len(system):
            raise UsageError(
                f"{self.mdp.name} has several stationary distributions, so no single average "
                "reward; use an MDP in which one set of states is reached from everywhere"
            )
        return np.asarray(np.linalg.solve(system.T, np.ones(len(system))))

    @cached_property
    def average_reward(self) -> float:
        """The long-run mean of the reward per step."""
        return float(self.stationary @ self.average(self.mdp.rewards))

    @cached_property
    def average_value(self) -> float:
        """The mean of the discounted value V over the stationary distribution."""
        return float(self.stationary @ self.values)

    @cached_property
    def differential_q(self) -> Array:
        """Q for the average reward: the expected undiscounted sum of r − `average_reward`."""
        excess = self.mdp.rewards - self.average_reward
        # (I − P) V = excess fixes V only up to a constant. Adding ι to every row of the matrix
        # picks the solution whose mean under ι is zero.
        system = np.eye(len(self.chain)) - self.chain + self.stationary
        values = np.linalg.solve(system, self.average(excess))
        return np.asarray(excess + self.mdp.transitions @ values)

    @cached_property
    def average_reward_gradient(self) -> Array:
        return self.expected_score(self.stationary, self.differential_q)

    @cached_property
    def average_value_gradient(self) -> Array:
        return self.average_reward_gradient / (1 - self.mdp.gamma)
