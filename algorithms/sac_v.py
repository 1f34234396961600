"""Soft actor-critic as first published (Haarnoja et al., 2018, arXiv:1801.01290).

The return includes the policy's entropy, at a fixed temperature α. With ã ~ π(·|s):

    V(s) → min_i Q_i(s, ã) − α ln π(ã|s)    (eq. 5)
    Q_i(s, a) → r + γ V′(s′)    (eqs. 7, 8)
    π minimises E[α ln π(ã|s) − min_i Q_i(s, ã)], through the reparameterised ã    (eq. 12)

V′ is a slowly moving copy of V. Departures: the paper fixes α = 1 and scales the reward, where
the default here is the equivalent α = 0.2; entropy is that of actions scaled to ±1.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from policybench.training.networks import QFunction, ValueFunction, mlp, soft_update, target_copy
from policybench.training.optimizers import Adam
from policybench.training.options import (
    Activation,
    Count,
    CountOrZero,
    Fraction,
    Initialization,
    Layers,
    NonNegative,
    Positive,
)
from policybench.training.policies import SquashedGaussianPolicy
from policybench.training.replay import Batch, Replay
from policybench.training.run import Run


@dataclass(frozen=True)
class Config:
    gamma: Fraction = 0.99  # discount
    learning_rate: Positive = 3e-4  # of Adam, for every network
    tau: Fraction = 0.005  # how far a target network moves at each of its updates
    batch_size: Count = 256  # transitions per gradient step
    buffer_size: Count = 1_000_000  # transitions kept for replay
    warmup_steps: CountOrZero = 1000  # steps of uniformly random actions before learning
    collect_steps: Count = 1  # environment steps between rounds of learning
    gradient_steps: Count = 1  # gradient steps in each round
    reward_scale: Positive = 1.0  # multiplies every reward
    decay_learning_rate: bool = False  # linearly, to zero at the budget
    normalize_observations: bool = False  # by their running mean and standard deviation
    bootstrap_time_limits: bool = True  # false treats a time limit as a terminal state
    hidden_sizes: Layers = (256, 256)  # units in each hidden layer
    activation: Activation = "relu"  # of the hidden layers
    initialization: Initialization = "uniform"  # "uniform" is PyTorch's default
    temperature: NonNegative = 0.2  # α, the weight of the entropy
    target_interval: Count = 1  # gradient steps per update of the target network


def td_target(rewards: Tensor, next_values: Tensor, terminated: Tensor, gamma: float) -> Tensor:
    """Eq. 8."""
    return rewards + gamma * (1 - terminated) * next_values


def soft_values(q_values: list[Tensor], log_probs: Tensor, temperature: float) -> Tensor:
    """A one-sample estimate of V (eq. 3): the target for V, and what the policy maximises."""
    return torch.minimum(*q_values) - temperature * log_probs


def squared_error(predictions: Tensor, targets: Tensor) -> Tensor:
    return 0.5 * ((predictions - targets) ** 2).mean()


def train(config: Config, run: Run) -> None:
    network = mlp(run.task.observation_size, 2 * run.task.actions.size, config)
    policy = SquashedGaussianPolicy(network, run.task)
    critics = nn.ModuleList(QFunction(run.task, config) for _ in range(2))
    value = ValueFunction(run.task, config)
    target_value = target_copy(value)
    policy_optimizer = Adam(policy, learning_rate=config.learning_rate)
    critic_optimizer = Adam(critics, value, learning_rate=config.learning_rate)
    optimizers = (policy_optimizer, critic_optimizer)
    replay = Replay(run, policy, config)

    @run.update
    def update(batch: Batch, noise: Tensor, move_target: bool) -> dict[str, Tensor]:
        actions, log_probs = policy(batch.observations, noise)
        new_q = [critic(batch.observations, actions) for critic in critics]
        sampled_values = soft_values(new_q, log_probs, config.temperature)
        policy_loss = -sampled_values.mean()
        grad_norm = policy_optimizer.minimize(policy_loss)

        with torch.no_grad():
            next_values = target_value(batch.next_observations)
            targets = td_target(batch.rewards, next_values, batch.terminated, config.gamma)
        q_values = [critic(batch.observations, batch.actions) for critic in critics]
        q_loss = squared_error(q_values[0], targets) + squared_error(q_values[1], targets)
        value_loss = squared_error(value(batch.observations), sampled_values.detach())
        critic_grad_norm = critic_optimizer.minimize(q_loss + value_loss)

        if move_target:
            soft_update(target_value, value, config.tau)
        return {
            "q_loss": q_loss,
            "value_loss": value_loss,
            "q": q_values[0].mean(),
            "q_grad_norm": critic_grad_norm,
            "policy_loss": policy_loss,
            "entropy": -log_probs.mean(),
            "grad_norm": grad_norm,
        }

    for _ in run.iterations(critics, value, target_value, *optimizers):
        if config.decay_learning_rate:
            for optimizer in optimizers:
                optimizer.scale_learning_rate(run.remaining())
        replay.collect(config.collect_steps)
        for count, batch in replay.batches(config.gradient_steps):
            update(batch, run.noise(config.batch_size), count % config.target_interval == 0)


if __name__ == "__main__":
    from policybench.cli import train_main

    train_main(__file__)
