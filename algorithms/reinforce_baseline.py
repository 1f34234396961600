"""REINFORCE with a learned baseline (Williams, 1992; Sutton and Barto, 2018, section 13.4).

    ∇J = E[Σ_t (G_t − b(s_t)) ∇ln π(a_t|s_t)]

Any b(s) leaves the gradient unbiased. V(s) = E[G] is the usual one. The variance of a step's term
is least at b*(s) = E[G ‖∇ln π‖²] / E[‖∇ln π‖²] (Greensmith, Bartlett and Baxter, 2004).

Departures: Adam on batches of episodes; no γ^t weight; the baseline learns standardised returns; V
stands in for whatever would have followed a time limit.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from policybench.training.networks import ValueFunction
from policybench.training.normalizers import ReturnScale
from policybench.training.optimizers import Adam
from policybench.training.options import (
    ActionBound,
    Activation,
    Count,
    CountOrZero,
    Fraction,
    Initialization,
    Layers,
    Positive,
)
from policybench.training.policies import stochastic_policy
from policybench.training.rollouts import Collector, explained_variance
from policybench.training.run import Run


@dataclass(frozen=True)
class Config:
    gamma: Fraction = 0.99  # discount
    learning_rate: Positive = 3e-3  # of the policy's Adam
    envs: Count = 1  # environments stepped side by side
    rollout_steps: Count = 500  # steps per update, over all environments
    whole_episodes: bool = True  # go on past rollout_steps until the episodes have ended
    baseline: Literal["value", "optimal"] = "value"  # V, or a second network that learns b*
    critic_learning_rate: Positive = 3e-3  # of the baseline's Adam
    critic_steps: Count = 10  # the baseline's gradient steps on each batch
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


def rewards_to_go(
    rewards: Tensor, next_values: Tensor, terminated: Tensor, last: Tensor, gamma: float
) -> Tensor:
    """G_t = r_t + γ G_{t+1}. Where an episode is cut short, `next_values` stands for the rest."""
    returns = (rewards + gamma * last * (1 - terminated) * next_values).tolist()
    discounts = (gamma * (1 - last)).tolist()
    for t in reversed(range(len(returns) - 1)):
        returns[t] += discounts[t] * returns[t + 1]
    return rewards.new_tensor(returns)


def squared_score_norms(policy: nn.Module, observations: Tensor, actions: Tensor) -> Tensor:
    """‖∇ln π(a|s)‖² for each step."""

    def log_prob(weights: dict[str, Tensor], observation: Tensor, action: Tensor) -> Tensor:
        return torch.sum(functional_call(policy, weights, observation).log_prob(action))

    def squared_norm(observation: Tensor, action: Tensor) -> Tensor:
        score = grad(log_prob)(weights, observation, action)
        return torch.stack([part.square().sum() for part in score.values()]).sum()

    weights = {name: weight.detach() for name, weight in policy.named_parameters()}
    norms: Tensor = vmap(squared_norm, chunk_size=256)(observations, actions)
    return norms


def baseline_loss(baselines: Tensor, returns: Tensor, weights: Tensor) -> Tensor:
    """A weighted squared error, whose minimum is V for equal weights and b* for w = ‖∇ln π‖²."""
    return (weights * (baselines - returns) ** 2).sum() / (weights.sum() + 1e-12)


def standardize(advantages: Tensor) -> Tensor:
    return (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)


def policy_loss(log_probs: Tensor, advantages: Tensor) -> Tensor:
    """Its gradient is −E[A ∇ln π(a|s)]."""
    return -(log_probs * advantages).mean()


def train(config: Config, run: Run) -> None:
    policy = stochastic_policy(run.task, config)
    return_scale = ReturnScale()  # the running mean and standard deviation of the returns
    critic = baseline = ValueFunction(run.task, config, scale=return_scale)
    if config.baseline == "optimal":  # b* is not a value, so time limits still need V
        baseline = ValueFunction(run.task, config, scale=return_scale)
    optimizer = Adam(policy, learning_rate=config.learning_rate)
    critic_optimizer = Adam(critic, baseline, learning_rate=config.critic_learning_rate)
    collector = Collector(run, policy, config)

    for _ in run.iterations(critic, baseline, optimizer, critic_optimizer):
        if config.decay_learning_rate:
            optimizer.scale_learning_rate(run.remaining(config.decay_steps))
            critic_optimizer.scale_learning_rate(run.remaining(config.decay_steps))
        rollout = collector.collect(config.rollout_steps, config.whole_episodes)
        observations = rollout.observations
        next_values = return_scale.unstandardize(critic.outputs(rollout.next_observations))
        returns = rewards_to_go(
            rollout.rewards, next_values, rollout.terminated, rollout.last, config.gamma
        )
        # The baseline is fitted only later. Fitting it to this batch first would add bias.
        baselines = return_scale.unstandardize(baseline.outputs(observations))
        advantages = returns - baselines
        if config.normalize_advantages:
            advantages = standardize(advantages)

        if config.normalize_returns:
            return_scale.observe(returns)
        targets = return_scale.standardize(returns)
        step_weights = {critic: torch.ones_like(returns)}  # in each network's regression
        if config.baseline == "optimal":
            step_weights[baseline] = squared_score_norms(policy, observations, rollout.actions)

        distribution = policy(observations)
        loss = policy_loss(distribution.log_prob(rollout.actions), advantages)
        run.log(
            policy_loss=loss,
            entropy=distribution.entropy().mean(),
            grad_norm=optimizer.minimize(loss),
            explained_variance=explained_variance(baselines, returns),
        )

        for _ in range(config.critic_steps):
            losses = [
                baseline_loss(network(observations), targets, weights)
                for network, weights in step_weights.items()
            ]
            grad_norm = critic_optimizer.minimize(torch.stack(losses).sum())
            run.log(value_loss=losses[0], value_grad_norm=grad_norm)


if __name__ == "__main__":
    from policybench.cli import train_main

    train_main(__file__)
