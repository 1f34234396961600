"""Twin delayed DDPG (Fujimoto, van Hoof and Meger, 2018, arXiv:1802.09477, algorithm 1).

    Q_i(s, a) → r + γ min_j Q′_j(s′, μ′(s′) + ε),    ε ~ clip(N(0, σ), −c, c)

Three changes to DDPG hold back its overestimation: the smaller of two critics, noise on the target
action, and a policy that moves less often than the critics. Each can be turned off.

Departures: the defaults are those of the authors' later code (256-256, batch 256, rate 3e-4).
"""

from dataclasses import dataclass
from functools import reduce

import torch
from torch import Tensor, nn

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
from policybench.training.replay import MultiStepBatch, Replay
from policybench.training.run import Run
from policybench.training.value_bias import measure_value_bias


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
    exploration_noise: NonNegative = 0.1  # standard deviation, with the action bounds scaled to ±1
    clipped_double_q: bool = True  # false keeps one critic
    smoothing_noise: NonNegative = 0.2  # σ of the target action's noise; 0 turns smoothing off
    smoothing_clip: NonNegative = 0.5  # c, the bound on the smoothing noise
    policy_delay: Count = 2  # critic steps per policy and target step; 1 turns the delay off
    measure_value_bias: bool = False  # compare Q with the true return at each evaluation
    n_steps: Count = 1  # rewards that a target sums before it uses the critic


def smoothed(actions: Tensor, noise: Tensor, sigma: float, clip: float) -> Tensor:
    """Eq. 14, given standard normal noise."""
    return (actions + (sigma * noise).clamp(-clip, clip)).clamp(-1, 1)


def td_target(
    rewards: Tensor, next_q: list[Tensor], terminated: Tensor, discount: Tensor
) -> Tensor:
    """Eq. 10. The discount is γ^k if the rewards are those of k steps."""
    return rewards + discount * (1 - terminated) * reduce(torch.minimum, next_q)


def q_loss(q_values: list[Tensor], targets: Tensor) -> Tensor:
    return torch.stack([((q - targets) ** 2).mean() for q in q_values]).sum()


def policy_loss(q_values: Tensor) -> Tensor:
    return -q_values.mean()


def train(config: Config, run: Run) -> None:
    network = mlp(run.task.observation_size, run.task.actions.size, config)
    policy = DeterministicPolicy(network, run.task, config.exploration_noise)
    first_critic = QFunction(run.task, config)
    critics = nn.ModuleList([first_critic])
    if config.clipped_double_q:
        critics.append(QFunction(run.task, config))
    target_policy, target_critics = target_copy(policy), target_copy(critics)
    policy_optimizer = Adam(policy, learning_rate=config.learning_rate)
    critic_optimizer = Adam(critics, learning_rate=config.learning_rate)
    optimizers = (policy_optimizer, critic_optimizer)
    replay = Replay(run, policy, config)
    if config.measure_value_bias:
        measure_value_bias(run, first_critic, config.gamma, config.reward_scale)

    @run.update
    def update_critics(batch: MultiStepBatch, noise: Tensor) -> dict[str, Tensor]:
        with torch.no_grad():
            actions = target_policy(batch.next_observations)
            actions = smoothed(actions, noise, config.smoothing_noise, config.smoothing_clip)
            next_q = [critic(batch.next_observations, actions) for critic in target_critics]
            targets = td_target(batch.rewards, next_q, batch.terminated, batch.discounts)
        q_values = [critic(batch.observations, batch.actions) for critic in critics]
        loss = q_loss(q_values, targets)
        grad_norm = critic_optimizer.minimize(loss)
        return {"q_loss": loss, "q": q_values[0].mean(), "q_grad_norm": grad_norm}

    @run.update
    def update_policy(observations: Tensor) -> dict[str, Tensor]:
        loss = policy_loss(first_critic(observations, policy(observations)))
        grad_norm = policy_optimizer.minimize(loss)
        soft_update(target_critics, critics, config.tau)
        soft_update(target_policy, policy, config.tau)
        return {"policy_loss": loss, "grad_norm": grad_norm}

    for _ in run.iterations(critics, target_policy, target_critics, *optimizers):
        if config.decay_learning_rate:
            for optimizer in optimizers:
                optimizer.scale_learning_rate(run.remaining())
        replay.collect(config.collect_steps)
        batches = replay.multi_step_batches(config.gradient_steps, config.n_steps, config.gamma)
        for count, batch in batches:
            update_critics(batch, run.noise(config.batch_size))
            if count % config.policy_delay == 0:
                update_policy(batch.observations)


if __name__ == "__main__":
    from policybench.cli import train_main

    train_main(__file__)
