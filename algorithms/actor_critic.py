"""Q actor-critic (Sutton, McAllester, Singh and Mansour, 2000): a learned Q replaces the return.

    ∇J = E[Q(s, a) ∇ln π(a|s)]
    Q(s, a) → r + γ Q(s′, a′),    a′ ~ π(·|s′)

Departures: neural networks in place of compatible features; updates on short rollouts; a′ is a
fresh sample from the policy, which also exists where a time limit ended the episode.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from policybench.training.networks import QFunction
from policybench.training.optimizers import Adam
from policybench.training.options import (
    ActionBound,
    Activation,
    Count,
    CountOrZero,
    Fraction,
    Initialization,
    Layers,
    NonNegative,
    Positive,
)
from policybench.training.policies import stochastic_policy
from policybench.training.rollouts import Collector, Rollout
from policybench.training.run import Run


@dataclass(frozen=True)
class Config:
    gamma: Fraction = 0.99  # discount
    learning_rate: Positive = 1e-3  # of the policy's Adam
    envs: Count = 8  # environments stepped side by side
    rollout_steps: Count = 64  # steps per update, over all environments
    critic_learning_rate: Positive = 2e-3  # of the critic's Adam
    critic_steps: Count = 4  # the critic's gradient steps on each rollout, each with a new target
    entropy_weight: NonNegative = 0.0  # of the entropy bonus
    max_grad_norm: NonNegative = 0.5  # gradients are clipped to this norm; 0 turns that off
    normalize_advantages: bool = True  # standardise Q in each rollout, as a constant baseline
    decay_learning_rate: bool = True  # linearly, to zero
    decay_steps: CountOrZero = 0  # the step where the rate reaches zero; 0 means the budget
    normalize_observations: bool = True  # by their running mean and standard deviation
    normalize_rewards: bool = True  # by the running standard deviation of their discounted sum
    bootstrap_time_limits: bool = True  # false treats a time limit as a terminal state
    hidden_sizes: Layers = (64, 64)  # units in each hidden layer
    activation: Activation = "tanh"  # of the hidden layers
    initialization: Initialization = "orthogonal"  # "uniform" is PyTorch's default
    initial_log_std: float = -0.5  # of continuous actions, whose bounds are scaled to ±1
    action_bound: ActionBound = "clip"  # how a continuous action is brought within its bounds


def td_target(rewards: Tensor, next_q: Tensor, terminated: Tensor, gamma: float) -> Tensor:
    return rewards + gamma * (1 - terminated) * next_q


def standardize(advantages: Tensor) -> Tensor:
    return (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)


def policy_loss(log_probs: Tensor, q_values: Tensor) -> Tensor:
    """Its gradient is −E[Q ∇ln π(a|s)]."""
    return -(log_probs * q_values).mean()


def value_loss(values: Tensor, targets: Tensor) -> Tensor:
    return ((values - targets) ** 2).mean()


def train(config: Config, run: Run) -> None:
    policy = stochastic_policy(run.task, config)
    critic = QFunction(run.task, config)
    optimizer = Adam(policy, learning_rate=config.learning_rate, max_grad_norm=config.max_grad_norm)
    critic_optimizer = Adam(
        critic, learning_rate=config.critic_learning_rate, max_grad_norm=config.max_grad_norm
    )
    collector = Collector(run, policy, config)

    @run.update
    def update_critic(rollout: Rollout, next_actions: Tensor) -> dict[str, Tensor]:
        next_q = critic.predict(rollout.next_observations, next_actions)
        targets = td_target(rollout.rewards, next_q, rollout.terminated, config.gamma)
        q_values = critic(rollout.observations, rollout.actions)
        loss = value_loss(q_values, targets)
        grad_norm = critic_optimizer.minimize(loss)
        return {"q_loss": loss, "q": q_values.mean(), "q_grad_norm": grad_norm}

    @run.update
    def update_policy(observations: Tensor, actions: Tensor) -> dict[str, Tensor]:
        q_values = critic.predict(observations, actions)
        if config.normalize_advantages:
            q_values = standardize(q_values)
        distribution = policy(observations)
        loss = policy_loss(distribution.log_prob(actions), q_values)
        entropy = distribution.entropy().mean()
        grad_norm = optimizer.minimize(loss - config.entropy_weight * entropy)
        return {"policy_loss": loss, "entropy": entropy, "grad_norm": grad_norm}

    for _ in run.iterations(critic, optimizer, critic_optimizer):
        if config.decay_learning_rate:
            optimizer.scale_learning_rate(run.remaining(config.decay_steps))
            critic_optimizer.scale_learning_rate(run.remaining(config.decay_steps))
        rollout = collector.collect(config.rollout_steps)
        with torch.no_grad():
            next_actions = policy(rollout.next_observations).sample(run.noise(len(rollout.rewards)))
        for _ in range(config.critic_steps):
            update_critic(rollout, next_actions)
        update_policy(rollout.observations, rollout.actions)


if __name__ == "__main__":
    from policybench.cli import train_main

    train_main(__file__)
