"""When and how policies are scored."""

import numpy as np
import pytest
import torch
from training_helpers import (
    ALGORITHMS,
    Counter,
    register,
    train,
    weights,
)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_budget_grid_and_episode_statistics(name):
    seen = []
    run = train(name, register(Counter, seen=seen), 250, {"envs": 4}, eval_every=100)
    assert len(seen) == 250 + 3 * 3  # and one episode for each evaluation
    assert run.evaluations == [{"step": step, "return": 6} for step in (100, 200, 250)]
    episodes = np.reshape(run.environments.episodes, (-1, 3))
    assert len(episodes) >= 80 and (episodes[:, 1:] == [6, 3]).all()


def test_evaluation_weighs_short_and_long_episodes_equally():
    class Alternating(Counter):
        def reset(self, **arguments):
            self.length = 11 - self.length
            return super().reset(**arguments)

        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, 1, *rest

    run = train("ppo", register(Alternating, length=1), 10, eval_episodes=4)
    assert run.evaluations[0]["return"] == 5.5


@pytest.mark.parametrize("name", ["ddpg", "td3"])
def test_value_bias_is_measured_past_the_time_limit_and_changes_nothing(name):
    class Steady(Counter):
        def step(self, action):
            return super().step(action)[0], 1, False, False, {}

    task = register(Steady, 5)
    measured = train(name, task, settings={"gamma": 0.5, "measure_value_bias": True})
    assert measured.evaluations[0]["value_monte_carlo"] == pytest.approx(2, abs=0.002)
    assert torch.equal(weights(measured), weights(train(name, task, settings={"gamma": 0.5})))
