"""The estimators of algorithms/, applied to episodes of a finite MDP.

Nothing is estimated here. Each function hands a table of values to the shipped code in place of
a network, and returns the gradient of the shipped loss for every episode.
"""

from collections.abc import Callable
from types import ModuleType

import numpy as np
import torch
from torch import Tensor, nn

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
from policybench.training.distributions import Categorical

Loss = Callable[[Tensor, Tensor], Tensor]  # of the log-probabilities and the advantages
# A network gives some value for a terminal state too, and an estimator has to ignore it.
VALUE_AFTER_THE_END = 7.0


class ShippedEstimators:
    """Each method gives one gradient estimate per episode, as [episode, state, action].

    A `critic` or `baseline` is a table [t, state], like `policy.values`.
    """

    def __init__(self, policy: FiniteHorizon, episodes: WeightedEpisodes) -> None:
        self.policy, self.episodes, self.gamma = policy, episodes, policy.mdp.gamma

    def whole_trajectory(self) -> Array:
        returns = self._returns(reinforce.rewards_to_go, self.policy.values)
        returns = reinforce.whole_trajectory_returns(returns, self.episodes.last)
        return self._gradients(reinforce.policy_loss, returns, discounted=False)  # G_0 holds γ^t

    def reward_to_go(self) -> Array:
        returns = self._returns(reinforce.rewards_to_go, self.policy.values)
        return self._gradients(reinforce.policy_loss, returns)

    def with_baseline(self, baseline: Array, discounted: bool = True) -> Array:
        returns = self._returns(reinforce_baseline.rewards_to_go, self.policy.values)
        advantages = returns - self._values(baseline)
        return self._gradients(reinforce_baseline.policy_loss, advantages, discounted)

    def exact_q(self) -> Array:
        q = self.policy.q[self.episodes.time, self.episodes.states, self.episodes.actions]
        return self._gradients(actor_critic.policy_loss, torch.tensor(q))

    def q_target(self) -> Array:
        """What actor_critic fits its Q to, with the next action averaged out."""
        rewards, _, next_q, terminated = self._steps(self.policy.values)
        targets = actor_critic.td_target(rewards, next_q, terminated, self.gamma)
        return self._gradients(actor_critic.policy_loss, targets)

    def k_step(self, critic: Array, k: int) -> Array:
        deltas = a2c.td_errors(*self._steps(critic), self.gamma)
        advantages = a2c.k_step_advantages(deltas, self.episodes.last, self.gamma, k)
        return self._gradients(a2c.policy_loss, advantages)

    def to_end_of_rollout(self, critic: Array) -> Array:
        advantages = self._returns(a3c.k_step_returns, critic) - self._values(critic)
        return self._gradients(a3c.policy_loss, advantages)

    def gae(self, critic: Array, gae_lambda: float, algorithm: ModuleType = a2c) -> Array:
        advantages = algorithm.gae(*self._steps(critic), self.episodes.last, self.gamma, gae_lambda)
        return self._gradients(SURROGATES.get(algorithm) or algorithm.policy_loss, advantages)

    def _values(self, critic: Array) -> Tensor:
        return torch.tensor(critic[self.episodes.time, self.episodes.states])

    def _steps(self, critic: Array) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        steps = self.episodes
        next_values = torch.tensor(critic[steps.time + 1, steps.next_states])
        next_values[steps.terminated.bool()] = VALUE_AFTER_THE_END
        return steps.rewards, self._values(critic), next_values, steps.terminated

    def _returns(self, shipped: Callable[..., Tensor], critic: Array) -> Tensor:
        rewards, _, next_values, terminated = self._steps(critic)
        return shipped(rewards, next_values, terminated, self.episodes.last, self.gamma)

    def _gradients(self, loss: Loss, advantages: Tensor, discounted: bool = True) -> Array:
        steps = self.episodes
        if discounted:
            times = torch.tensor(steps.time).double()
            advantages = advantages * reinforce.discount_weights(times, self.gamma)
        # With a copy of the logits for each episode, one backward pass keeps their gradients apart.
        logits = torch.tensor(self.policy.logits).repeat(len(steps.chances), 1, 1).requires_grad_()
        taken = np.ravel_multi_index((steps.episode, steps.states, steps.actions), logits.shape)
        log_probs = logits.log_softmax(-1).flatten().gather(0, torch.tensor(taken))
        total = -loss(log_probs, advantages) * len(advantages)  # every loss is a mean over steps
        return torch.autograd.grad(total, logits)[0].numpy()


def _trpo_loss(log_probs: Tensor, advantages: Tensor) -> Tensor:
    return torch.neg(trpo.surrogate(log_probs, log_probs.detach(), advantages))


def _ppo_loss(log_probs: Tensor, advantages: Tensor) -> Tensor:
    ratios = (log_probs - log_probs.detach()).exp()
    return torch.neg(ppo.clipped_objective(ratios, advantages, ppo.Config.clip))


SURROGATES: dict[ModuleType, Loss] = {trpo: _trpo_loss, ppo: _ppo_loss}


def clipped_objective(ratios: Array, advantage: float) -> tuple[Array, Array]:
    """PPO's objective for a single step at each ratio, and its derivative by the ratio."""
    inputs = torch.tensor(ratios, requires_grad=True)
    objectives = torch.stack(
        [ppo.clipped_objective(ratio, torch.tensor(advantage), ppo.Config.clip) for ratio in inputs]
    )
    return objectives.detach().numpy(), torch.autograd.grad(objectives.sum(), inputs)[0].numpy()


class _TablePolicy(nn.Module):
    def __init__(self, logits: Array) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.tensor(logits))

    def forward(self, one_hot_states: Tensor) -> Categorical:
        return Categorical(one_hot_states @ self.logits, [self.logits.shape[1]])


def learned_optimal_baseline(policy: FiniteHorizon) -> Array:
    """What reinforce_baseline's b* converges to: its loss's minimum over every step and action."""
    states, actions = (torch.eye(size).double() for size in policy.logits.shape)
    pairs = states.repeat_interleave(len(actions), 0), actions.repeat(len(states), 1)
    norms = reinforce_baseline.squared_score_norms(_TablePolicy(policy.logits), *pairs)
    weights = torch.tensor(policy.probabilities) * norms.view(policy.logits.shape)

    returns = torch.tensor(policy.q)
    baselines = torch.zeros(returns.shape[:2]).double().requires_grad_()
    loss = reinforce_baseline.baseline_loss(baselines[..., None], returns, weights)
    # The loss is a parabola in each entry, so one Newton step reaches its minimum.
    (slope,) = torch.autograd.grad(loss, baselines, create_graph=True)
    (curvature,) = torch.autograd.grad(slope.sum(), baselines)
    return np.vstack([(-slope / curvature).detach().numpy(), policy.values[-1]])
