"""Asynchronous advantage actor-critic (Mnih et al., 2016, arXiv:1602.01783, algorithm S3).

Each worker copies the shared weights, takes k steps in its own environment, and pushes

    Σ_t (R_t − V(s_t)) ∇ln π(a_t|s_t),    R_t = r_t + γ R_{t+1},    R_k = V(s_k)

to a shared RMSProp. Other workers have pushed since it copied, so its gradient is stale.

Departures: workers take turns on one thread, in an order drawn from the seed, so a run repeats;
every worker has the same learning rate; the policy and the critic share no layers; the critic
learns standardised returns; RMSProp adds ε = 1e-5 to the root of the mean square, where the paper
adds its ε under the root.
"""

import copy
from dataclasses import dataclass

from torch import Tensor

from policybench.training.networks import ValueFunction
from policybench.training.normalizers import ReturnScale
from policybench.training.optimizers import RMSProp, Weights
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
from policybench.training.rollouts import Collector, explained_variance
from policybench.training.run import Run


@dataclass(frozen=True)
class Config:
    gamma: Fraction = 0.99  # discount
    learning_rate: Positive = 5e-4  # of the shared RMSProp
    envs: Count = 4  # workers, each with its own environment
    k: Count = 20  # steps that a worker takes for each gradient
    value_weight: NonNegative = 0.5  # of the value loss
    entropy_weight: NonNegative = 0.0  # of the entropy bonus
    max_grad_norm: NonNegative = 0.5  # gradients are clipped to this norm; 0 turns that off
    normalize_advantages: bool = False  # to mean 0 and standard deviation 1 in each rollout
    normalize_returns: bool = True  # the critic learns standardised returns
    decay_learning_rate: bool = True  # linearly, to zero
    decay_steps: CountOrZero = 0  # the step where the rate reaches zero; 0 means the budget
    normalize_observations: bool = True  # by their running mean and standard deviation
    normalize_rewards: bool = False  # by the running standard deviation of their discounted sum
    bootstrap_time_limits: bool = True  # false treats a time limit as a terminal state
    hidden_sizes: Layers = (64, 64)  # units in each hidden layer
    activation: Activation = "tanh"  # of the hidden layers
    initialization: Initialization = "orthogonal"  # "uniform" is PyTorch's default
    initial_log_std: float = -0.5  # of continuous actions, whose bounds are scaled to ±1
    action_bound: ActionBound = "clip"  # how a continuous action is brought within its bounds


def k_step_returns(
    rewards: Tensor, next_values: Tensor, terminated: Tensor, last: Tensor, gamma: float
) -> Tensor:
    """R_t = r_t + γ R_{t+1}, started from V where the worker or a time limit stopped."""
    returns = (rewards + gamma * last * (1 - terminated) * next_values).tolist()
    discounts = (gamma * (1 - last)).tolist()
    for t in reversed(range(len(returns) - 1)):
        returns[t] += discounts[t] * returns[t + 1]
    return rewards.new_tensor(returns)


def standardize(advantages: Tensor) -> Tensor:
    return (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)


def policy_loss(log_probs: Tensor, advantages: Tensor) -> Tensor:
    """Its gradient is −E[A ∇ln π(a|s)]."""
    return -(log_probs * advantages).mean()


def value_loss(values: Tensor, targets: Tensor) -> Tensor:
    return ((values - targets) ** 2).mean()


def train(config: Config, run: Run) -> None:
    policy = stochastic_policy(run.task, config)
    return_scale = ReturnScale()  # the running mean and standard deviation of the returns
    critic = ValueFunction(run.task, config, scale=return_scale)
    # All workers use this one pair of networks. Each loads its own weights when its turn comes.
    worker_policy, worker_critic = copy.deepcopy((policy, critic))
    worker_weights = Weights(worker_policy, worker_critic)
    optimizer = RMSProp(
        policy,
        critic,
        learning_rate=config.learning_rate,
        max_grad_norm=config.max_grad_norm,
        epsilon=1e-5,
    )
    shared_weights = optimizer.weights.vector
    stale_weights = shared_weights.repeat(config.envs, 1)
    collector = Collector(run, policy, config)

    @run.update
    def update(
        observations: Tensor, actions: Tensor, advantages: Tensor, targets: Tensor
    ) -> dict[str, Tensor]:
        if config.normalize_advantages:
            advantages = standardize(advantages)
        distribution = worker_policy(observations)
        actor_loss = policy_loss(distribution.log_prob(actions), advantages)
        critic_loss = value_loss(worker_critic(observations), targets)
        entropy = distribution.entropy().mean()
        loss = actor_loss + config.value_weight * critic_loss - config.entropy_weight * entropy
        return {
            "policy_loss": actor_loss,
            "value_loss": critic_loss,
            "entropy": entropy,
            "grad_norm": optimizer.descend(worker_weights.gradient(loss)),
        }

    for _ in run.iterations(critic, optimizer, stale_weights):
        if config.decay_learning_rate:
            optimizer.scale_learning_rate(run.remaining(config.decay_steps))
        worker = int(run.sampling.integers(config.envs))
        worker_weights.vector.copy_(stale_weights[worker])
        rollout = collector.collect_from(worker, worker_policy, config.k)
        values = return_scale.unstandardize(worker_critic.outputs(rollout.observations))
        next_values = return_scale.unstandardize(worker_critic.outputs(rollout.next_observations))
        returns = k_step_returns(
            rollout.rewards, next_values, rollout.terminated, rollout.last, config.gamma
        )
        advantages = returns - values
        run.log(explained_variance=explained_variance(values, returns))
        if config.normalize_returns:
            return_scale.observe(returns)
        update(rollout.observations, rollout.actions, advantages, return_scale.standardize(returns))
        stale_weights[worker] = shared_weights


if __name__ == "__main__":
    from policybench.cli import train_main

    train_main(__file__)
