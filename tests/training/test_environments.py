"""Tasks as people write them, with their faults."""

import random

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from training_helpers import (
    Counter,
    register,
    train,
)

from policybench.checking.subject import Snapshot, outcome
from policybench.errors import TrainingError
from policybench.training.environments import Environments
from policybench.training.tasks import Task


class Unruly(gymnasium.Env):
    """Global streams, memory across episodes, lists, array rewards, and a changed action."""

    observation_space, action_space = spaces.Box(-9, 9, (2,)), spaces.Box(-1, 1, (1,))
    episodes = 0

    def reset(self, *, seed=None, options=None):
        self.episodes += 1
        return [np.random.rand(), self.np_random.random()], {}

    def step(self, action):
        action *= 0.5
        return (random.random(), 1), action * self.episodes, int(np.random.rand() < 0.2), None, {}


@pytest.mark.parametrize("name", ["a3c", "ppo", "td3"])
def test_a_hand_written_environment_repeats_and_resumes(name):
    task, snapshot = register(Unruly), Snapshot()
    unbroken = outcome(train(name, task, 200, keeper=snapshot))
    assert outcome(train(name, task, 200, eval_every=10)) == unbroken
    assert snapshot.taken and outcome(train(name, task, 200, keeper=snapshot)) == unbroken


def test_an_endless_task_gets_a_time_limit():
    assert train("ppo", register(Counter, length=-1), 10).evaluations[0]["return"] == 50_005_000


class Faulty(Counter):
    def __init__(self, fault):
        super().__init__(length=50)
        self.fault = fault

    def step(self, action):
        result = list(super().step(action))
        if self.count[0] == 30:
            result[self.fault[0]] = self.fault[1]
        return result


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["reinforce", "ppo", "sac"])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ((0, [np.nan]), "at step 30: .* observation with a NaN"),
        ((0, [np.inf]), "at step 30: .* observation with a NaN or infinity"),
        ((0, [1, 2]), "at step 30: an observation has 2 numbers"),
        ((1, -np.inf), "at step 30: .* reward -inf"),
        ((1, 1e300), r"at step \d+: \w+ is (nan|-?inf)"),
    ],
)
def test_a_number_that_is_not_finite_fails_the_run_at_once(name, fault, message):
    with pytest.raises(TrainingError, match=message):
        train(name, register(Faulty, fault=fault), 100, {"envs": 1}, compiled=True)


def test_no_two_environments_share_a_stream():
    task, firsts = Task("CartPole-v1"), set()
    for seed in range(10):
        for purpose in ("training", "evaluation at 100"):
            group = Environments(task, seed, purpose)
            firsts |= {group.add().observation.tobytes() for _ in range(4)}
    assert len(firsts) == 80
