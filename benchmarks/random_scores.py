"""Measures the score of a random policy on each task, and prints it as an entry of anchors.toml.

    python -m policybench.benchmarks.random_scores [TASK ...]

Without a task, it measures all those that have built-in anchors.
"""

import sys

import numpy as np

from policybench.analysis.anchors import load_anchors
from policybench.experiments.environments import make_env
from policybench.training.simulators import deepmind_control

EPISODES = 100
DEEPMIND_CONTROL_EPISODES = 30  # they are long, and those of the dog are slow


def random_returns(task: str) -> list[float]:
    """The returns of uniformly random actions. Episode i is reset with seed i."""
    episodes = DEEPMIND_CONTROL_EPISODES if task in deepmind_control.SPECS else EPISODES
    with make_env(task) as env:
        env.action_space.seed(EPISODES)  # a seed that no episode uses
        returns = []
        for episode in range(episodes):
            env.reset(seed=episode)
            total, ended = 0.0, False
            while not ended:
                _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
                total += float(reward)
                ended = terminated or truncated
            returns.append(total)
    return returns


if __name__ == "__main__":
    for task in sys.argv[1:] or load_anchors():
        returns = random_returns(task)
        error = np.std(returns, ddof=1) / np.sqrt(len(returns))
        print(f'[tasks."{task}"]\nrandom = {np.mean(returns):.2f} # standard error {error:.2f}\n')
