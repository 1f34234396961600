"""Compares a critic with the discounted return that its deterministic policy really gets."""

import math

import numpy as np

from policybench.errors import UsageError
from policybench.training.acting import Actor
from policybench.training.evaluation import separate_environment
from policybench.training.networks import QFunction
from policybench.training.run import Run

EPISODES = 5
NEGLIGIBLE_DISCOUNT = 1e-3


def measure_value_bias(run: Run, critic: QFunction, gamma: float, reward_scale: float) -> None:
    """Adds the columns `value_estimate` and `value_monte_carlo` to each evaluation."""
    if not 0 < gamma < 1:
        raise UsageError("measure_value_bias needs a gamma between 0 and 1")
    states = run.task.time_limit
    # The critic bootstraps at the time limit, so the true return must go on past it too.
    horizon = states + math.ceil(math.log(NEGLIGIBLE_DISCOUNT) / math.log(gamma))

    def measure(actor: Actor, step: int) -> dict[str, float]:
        no_noise = np.zeros((1, run.task.actions.size), np.float32)
        observations, actions, returns = [], [], []
        purpose = f"value bias at {step}"
        with separate_environment(run.task, run.seed, purpose, max_episode_steps=horizon) as env:
            for _ in range(EPISODES):
                rewards: list[float] = []
                while not rewards or env.time > 0:
                    action = actor(env.observation[None], no_noise)
                    if env.time < states:
                        observations.append(env.observation)
                        actions.append(action[0])
                    rewards.append(env.step(actor.policy.to_task(action)[0])[1])
                for time in reversed(range(len(rewards) - 1)):
                    rewards[time] += gamma * rewards[time + 1]
                returns += rewards[:states]
        inputs = actor.policy.normalizer.normalize(np.array(observations)), np.array(actions)
        estimate = float(critic.predict(*map(run.tensor, inputs)).mean()) / reward_scale
        return {"value_estimate": estimate, "value_monte_carlo": float(np.mean(returns))}

    run.measurements.append(measure)
