"""The built-in MDPs as Gymnasium environments."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from policybench.theory.examples import EXAMPLES, gridworld, random_logits
from policybench.theory.solver import FiniteHorizon

MODULE = "policybench.theory.environments"


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_example_is_a_valid_environment(name):
    env = gym.make(f"{MODULE}:{name.capitalize()}-v0").unwrapped
    check_env(env, skip_render_check=True)
    np.testing.assert_allclose(env.mdp.transitions.sum(-1), 1)


def test_playing_the_environment_earns_the_solved_return():
    policy = FiniteHorizon(gridworld(), random_logits(gridworld()) + np.array([2, 2, 0, 0]))
    env, random = gym.make(f"{MODULE}:Gridworld-v0"), np.random.default_rng(0)
    returns = np.zeros(1000)
    for episode in range(len(returns)):
        state, _ = env.reset(seed=episode)
        for t in range(policy.mdp.horizon):
            action = random.choice(4, p=policy.probabilities[state])
            state, reward, terminated, _, _ = env.step(action)
            returns[episode] += policy.mdp.gamma**t * reward
            if terminated:
                break
    assert abs(returns.mean() - policy.objective) < 4 * returns.std() / np.sqrt(len(returns))
