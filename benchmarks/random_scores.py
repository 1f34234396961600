"""Measures the score of a random policy on each task, and prints it as an entry of anchors.toml.

    python -m policybench.benchmarks.random_scores [TASK ...]

Without a task, it measures all those that have built-in anchors.
"""

import sys

import gymnasium as gym
import mujoco
import numpy as np

from policybench.analysis.anchors import load_anchors

EPISODES = 100


def random_returns(task: str) -> list[float]:
    """The returns of uniformly random actions. Episode i is reset with seed i."""
    with gym.make(task) as env:
        env.action_space.seed(EPISODES)  # a seed that no episode uses
        returns = []
        for episode in range(EPISODES):
            env.reset(seed=episode)
            total, ended = 0.0, False
            while not ended:
                _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
                total += float(reward)
                ended = terminated or truncated
            returns.append(total)
    return returns


if __name__ == "__main__":
    # MuJoCo's own handler writes a log file into the working directory.
    mujoco.set_mju_user_warning(lambda message: None)
    for task in sys.argv[1:] or load_anchors():
        returns = random_returns(task)
        error = np.std(returns, ddof=1) / np.sqrt(EPISODES)
        print(f'[tasks."{task}"]\nrandom = {np.mean(returns):.2f} # standard error {error:.2f}\n')
