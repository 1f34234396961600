"""Compares a critic with the discounted return that its deterministic policy really gets."""

import math

import numpy as np

from policybench.errors import UsageError
from policybench.training.acting import Actor
from policybench.training.evaluation import separate_environments
from policybench.training.networks import QFunction
from policybench.training.run import Run

EPISODES = 5
NEGLIGIBLE_DISCOUNT = 1e-3


def measure_value_bias(run: Run, critic: QFunction, gamma: float, reward_scale: float) -> None:
    """Adds the columns `value_estimate` and `value_monte_carlo` to each evaluation."""
    if not 0 < gamma < 1:
        raise UsageError("measure_value_bias needs a gamma between 0 and 1")
    counted_steps = run.task.time_limit
    # The critic bootstraps at the time limit, so the true return must go on past it too.
    horizon = counted_steps + math.ceil(math.log(NEGLIGIBLE_DISCOUNT) / math.log(gamma))

    def measure(actor: Actor, step: int) -> dict[str, float]:
        no_noise = np.zeros((1, run.task.actions.size), np.float32)
        observations, actions, returns = [], [], []
        with separate_environments(run.task, run.seed, f"value bias at {step}") as group:
            # The rewards are those that the critic learned from, so normalisers keep their scale.
            env = group.add(run.environments.statistics(), max_episode_steps=horizon)
            for _ in range(EPISODES):
                rewards: list[float] = []
                terminated = truncated = False
                while not (terminated or truncated):
                    action = actor(env.observation[None], no_noise)
                    if env.time < counted_steps:
                        observations.append(env.observation)
                        actions.append(action[0])
                    _, reward, terminated, truncated = env.step(actor.policy.to_task(action)[0])
                    rewards.append(reward)
                returns += _discounted_returns(rewards, gamma)[:counted_steps]
        inputs = actor.policy.normalizer.normalize(np.array(observations)), np.array(actions)
        estimate = float(critic.predict(*map(run.tensor, inputs)).mean()) / reward_scale
        return {"value_estimate": estimate, "value_monte_carlo": float(np.mean(returns))}

    run.measurements.append(measure)


def _discounted_returns(rewards: list[float], gamma: float) -> list[float]:
    """The discounted sum of the rewards from each step to the end."""
    returns = rewards.copy()
    for time in reversed(range(len(returns) - 1)):
        returns[time] += gamma * returns[time + 1]
    return returns
