"""Applies the gradient estimators of algorithms/ to episodes of a finite MDP.

No estimator is written again here. Returns, advantages and losses all come from the shipped
functions, which are given values from a table where training would give them a network's.
"""

from collections.abc import Callable
from types import ModuleType

import numpy as np
import torch
from torch import Tensor

from policybench.theory.estimation.episodes import WeightedEpisodes
from policybench.theory.estimation.shipped import (
    a2c,
    a3c,
    actor_critic,
    ppo,
    reinforce,
    reinforce_baseline,
    trpo,
)
from policybench.theory.mdp import Array
from policybench.theory.solver import FiniteHorizon

PolicyLoss = Callable[[Tensor, Tensor], Tensor]  # takes the log-probabilities and the advantages

# A network gives some value even for a terminal state, and a correct estimator ignores it. This
# arbitrary value stands in for it, so that an estimator that fails to ignore it shows a bias.
VALUE_AFTER_THE_END = 7.0


class ShippedEstimators:
    """The shipped estimators of the policy gradient, on one set of episodes.

    Each public method returns one estimate for each episode, as [episode, state, action]. A
    `critic` or `baseline` is a table [t, state], like `policy.values`.
    """

    def __init__(self, policy: FiniteHorizon, episodes: WeightedEpisodes) -> None:
        self.policy = policy
        self.episodes = episodes
        self.gamma = policy.mdp.gamma

    def whole_trajectory(self) -> Array:
        """Weights every step by G_0, the return of its whole episode."""
        returns = self._returns(reinforce.rewards_to_go, self.policy.values)
        returns = reinforce.whole_trajectory_returns(returns, self.episodes.last)
        # G_0 already discounts each reward from the start, so it needs no further weight γ^t.
        return self._gradients(reinforce.policy_loss, returns, discounted=False)

    def reward_to_go(self) -> Array:
        """Weights each step by G_t, the return from that step onwards."""
        returns = self._returns(reinforce.rewards_to_go, self.policy.values)
        return self._gradients(reinforce.policy_loss, returns)

    def with_baseline(self, baseline: Array, discounted: bool = True) -> Array:
        """Weights each step by G_t − b(s_t). If `discounted` is false, γ^t is left out."""
        returns = self._returns(reinforce_baseline.rewards_to_go, self.policy.values)
        advantages = returns - self._values(baseline)
        return self._gradients(reinforce_baseline.policy_loss, advantages, discounted)

    def exact_q(self) -> Array:
        """Weights each step by the true Q(s_t, a_t), as actor_critic with a perfect critic."""
        q = self.policy.q[self.episodes.time, self.episodes.states, self.episodes.actions]
        return self._gradients(actor_critic.policy_loss, torch.tensor(q))

    def q_target(self) -> Array:
        """Weights each step by r + γQ(s′, a′), the target that actor_critic fits its Q to.

        The true V(s′) is passed for Q(s′, a′), since it is the mean of that over the next action.
        """
        steps, next_q = self.episodes, self._next_values(self.policy.values)
        targets = actor_critic.td_target(steps.rewards, next_q, steps.terminated, self.gamma)
        return self._gradients(actor_critic.policy_loss, targets)

    def k_step(self, critic: Array, k: int) -> Array:
        """Weights each step by a2c's advantage, the discounted sum of the next k TD errors."""
        steps, values, next_values = self.episodes, self._values(critic), self._next_values(critic)
        deltas = a2c.td_errors(steps.rewards, values, next_values, steps.terminated, self.gamma)
        advantages = a2c.k_step_advantages(deltas, steps.last, self.gamma, k)
        return self._gradients(a2c.policy_loss, advantages)

    def to_end_of_rollout(self, critic: Array) -> Array:
        """Weights each step by a3c's advantage, which sums the rewards until the rollout ends."""
        advantages = self._returns(a3c.k_step_returns, critic) - self._values(critic)
        return self._gradients(a3c.policy_loss, advantages)

    def gae(self, critic: Array, gae_lambda: float, algorithm: ModuleType = a2c) -> Array:
        """Weights each step by GAE(λ), using that algorithm's own copy of GAE and its own loss."""
        steps, values, next_values = self.episodes, self._values(critic), self._next_values(critic)
        advantages = algorithm.gae(
            steps.rewards, values, next_values, steps.terminated, steps.last, self.gamma, gae_lambda
        )
        return self._gradients(_policy_loss_of(algorithm), advantages)

    def _values(self, critic: Array) -> Tensor:
        return torch.tensor(critic[self.episodes.time, self.episodes.states])

    def _next_values(self, critic: Array) -> Tensor:
        steps = self.episodes
        next_values = torch.tensor(critic[steps.time + 1, steps.next_states])
        next_values[steps.terminated.bool()] = VALUE_AFTER_THE_END
        return next_values

    def _returns(self, shipped_function: Callable[..., Tensor], critic: Array) -> Tensor:
        """Returns each step's return. Where an episode is cut, `critic` stands for the rest."""
        steps, next_values = self.episodes, self._next_values(critic)
        return shipped_function(
            steps.rewards, next_values, steps.terminated, steps.last, self.gamma
        )

    def _gradients(self, loss: PolicyLoss, advantages: Tensor, discounted: bool = True) -> Array:
        """Returns the direction in which each episode's steps push the logits under `loss`."""
        steps = self.episodes
        if discounted:
            times = torch.tensor(steps.time).double()
            advantages = advantages * reinforce.discount_weights(times, self.gamma)
        # Each episode gets its own copy of the logits, so that a single backward pass gives a
        # separate gradient for every episode.
        logits = torch.tensor(self.policy.logits).repeat(len(steps.weights), 1, 1).requires_grad_()
        taken = np.ravel_multi_index((steps.episode, steps.states, steps.actions), logits.shape)
        log_probs = logits.log_softmax(-1).flatten().gather(0, torch.tensor(taken))
        # A shipped loss is the negated mean over the steps, and the estimate needs their sum.
        objective = -loss(log_probs, advantages) * len(advantages)
        (gradients,) = torch.autograd.grad(objective, logits)
        return gradients.numpy()


def _policy_loss_of(algorithm: ModuleType) -> PolicyLoss:
    """Returns the algorithm's policy loss. TRPO and PPO have a surrogate objective instead."""
    if algorithm is trpo:
        return _trpo_loss
    if algorithm is ppo:
        return _ppo_loss
    loss: PolicyLoss = algorithm.policy_loss
    return loss


def _trpo_loss(log_probs: Tensor, advantages: Tensor) -> Tensor:
    """Returns TRPO's loss at the start of an update, when the policy still equals the old one."""
    return torch.neg(trpo.surrogate(log_probs, log_probs.detach(), advantages))


def _ppo_loss(log_probs: Tensor, advantages: Tensor) -> Tensor:
    """Returns PPO's loss at the start of an update, when every ratio is still 1."""
    ratios = (log_probs - log_probs.detach()).exp()
    return torch.neg(ppo.clipped_objective(ratios, advantages, ppo.Config.clip))
