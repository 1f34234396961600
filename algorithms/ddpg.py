"""Deep deterministic policy gradient (Lillicrap et al., 2016, arXiv:1509.02971).

    Q(s, a) → r + γ Q′(s′, μ′(s′))    (eqs. 4, 5)
    ∇J = E[∇_a Q(s, a)|_{a=μ(s)} ∇μ(s)]    (eq. 6)

Transitions come from a replay buffer; Q′ and μ′ are slowly moving copies of Q and μ.

Departures, all from "Our DDPG" of Fujimoto et al. (2018): uncorrelated Gaussian exploration; no
batch normalisation or weight decay; the action enters the critic's first layer.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from policybench.training.networks import QFunction, mlp, soft_update, target_copy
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
from policybench.training.policies import DeterministicPolicy
from policybench.training.replay import Batch, Replay
from policybench.training.run import Run
from policybench.training.value_bias import measure_value_bias


@dataclass(frozen=True)
class Config:
    gamma: Fraction = 0.99  # discount
    learning_rate: Positive = 1e-3  # of Adam, for every network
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
    exploration_noise: NonNegative = 0.1  # standard deviation, with the action bounds scaled to ±1
    measure_value_bias: bool = False  # compare Q with the true return at each evaluation


def td_target(rewards: Tensor, next_q: Tensor, terminated: Tensor, gamma: float) -> Tensor:
    return rewards + gamma * (1 - terminated) * next_q


def q_loss(q_values: Tensor, targets: Tensor) -> Tensor:
    return ((q_values - targets) ** 2).mean()


def policy_loss(q_values: Tensor) -> Tensor:
    """Given Q(s, μ(s)), the chain rule makes its gradient that of eq. 6."""
    return -q_values.mean()


def train(config: Config, run: Run) -> None:
    network = mlp(run.task.observation_size, run.task.actions.size, config)
    policy = DeterministicPolicy(network, run.task, config.exploration_noise)
    critic = QFunction(run.task, config)
    target_policy, target_critic = target_copy(policy), target_copy(critic)
    policy_optimizer = Adam(policy, learning_rate=config.learning_rate)
    critic_optimizer = Adam(critic, learning_rate=config.learning_rate)
    optimizers = (policy_optimizer, critic_optimizer)
    replay = Replay(run, policy, config)
    if config.measure_value_bias:
        measure_value_bias(run, critic, config.gamma, config.reward_scale)

    @run.update
    def update(batch: Batch) -> dict[str, Tensor]:
        with torch.no_grad():
            next_q = target_critic(batch.next_observations, target_policy(batch.next_observations))
            targets = td_target(batch.rewards, next_q, batch.terminated, config.gamma)
        q_values = critic(batch.observations, batch.actions)
        critic_loss = q_loss(q_values, targets)
        critic_grad_norm = critic_optimizer.minimize(critic_loss)

        actor_loss = policy_loss(critic(batch.observations, policy(batch.observations)))
        grad_norm = policy_optimizer.minimize(actor_loss)

        soft_update(target_critic, critic, config.tau)
        soft_update(target_policy, policy, config.tau)
        return {
            "q_loss": critic_loss,
            "q": q_values.mean(),
            "q_grad_norm": critic_grad_norm,
            "policy_loss": actor_loss,
            "grad_norm": grad_norm,
        }

    for _ in run.iterations(critic, target_policy, target_critic, *optimizers):
        if config.decay_learning_rate:
            for optimizer in optimizers:
                optimizer.scale_learning_rate(run.remaining())
        replay.collect(config.collect_steps)
        for _, batch in replay.batches(config.gradient_steps):
            update(batch)


if __name__ == "__main__":
    from policybench.cli import train_main

    train_main(__file__)
