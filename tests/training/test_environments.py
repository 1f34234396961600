"""Tasks as people write them, with their faults."""

import itertools
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from task_helpers import assert_repeats_and_resumes
from training_helpers import (
    Counter,
    register,
    train,
)

from policybench.checking.subject import Snapshot, outcome
from policybench.errors import TrainingError
from policybench.training.environments import Environments, ReplayMismatch
from policybench.training.tasks import Task


@pytest.mark.parametrize("name", ["a3c", "td3"])
def test_a_hand_written_environment_repeats_and_resumes(name):
    assert_repeats_and_resumes(name, "own_tasks:Unruly-v0")


def test_a_replay_that_strays_only_for_a_while_is_noticed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(Environments(Task("own_tasks:ReadsFile-v0"), 0, "training")) as group:
        env = group.add()
        for _ in range(25):
            env.step(np.zeros(1))
        saved = group.state_dict()

    def replay():
        with closing(Environments(group.task, 0, "training")) as resumed:
            resumed.add()
            resumed.load_state_dict(saved)
            return resumed.episodes

    assert replay() == group.episodes
    Path("bonus").touch()  # changes one reward of the first episode, and nothing else
    with pytest.raises(ReplayMismatch):
        replay()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("task", ["BipedalWalker-v3", "LunarLander-v3"])
def test_box2d_resumes(task):
    pytest.importorskip("Box2D", reason="needs Box2D: pip install box2d")
    settings, snapshot = {"envs": 1, "rollout_steps": 500}, Snapshot()
    unbroken = train("a2c", task, 4000, settings, keeper=snapshot)
    assert next(unbroken.environments.finished_episodes()).step < 2000  # before the snapshot
    assert outcome(train("a2c", task, 4000, settings, keeper=snapshot)) == outcome(unbroken)


class Faulty(Counter):
    """Only the copy that trains has the fault. It is the second, after the one that is examined."""

    def __init__(self, fault, copies):
        super().__init__(length=50)
        self.fault = fault if next(copies) == 1 else (1, 0)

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
        task = register(Faulty, fault=fault, copies=itertools.count())
        train(name, task, 100, {"envs": 1}, compiled=True)


def test_no_two_environments_share_a_stream():
    task, firsts = Task("CartPole-v1"), set()
    for seed in range(10):
        for purpose in ("training", "evaluation at 100"):
            group = Environments(task, seed, purpose)
            firsts |= {group.add().observation.tobytes() for _ in range(4)}
    assert len(firsts) == 80
