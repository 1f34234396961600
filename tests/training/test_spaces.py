"""Every usual kind of action and observation space."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from training_helpers import (
    ALGORITHMS,
    BOXES,
    OFF_POLICY,
    OTHERS,
    Counter,
    register,
    train,
    weights,
)

from policybench.errors import UsageError
from policybench.storage.policy_files import load_policy, save_policy
from policybench.training.spaces import action_codec


def test_actions_are_scaled_once_and_clipped_per_dimension():
    assert action_codec(spaces.Box(2, 6, (1,))).to_task(np.zeros((1, 1))).tolist() == [[4]]
    uneven = action_codec(spaces.Box(np.float32([-1, 0]), np.float32([1, 10])))
    assert uneven.to_task(np.float32([[5, 0], [0, 5]])).tolist() == [[1, 5], [0, 10]]
    open_ended = action_codec(spaces.Box(np.float32([-np.inf, 1]), np.float32([np.inf, np.inf])))
    assert open_ended.to_task(np.float32([[-7, -7], [7, 7]])).tolist() == [[-7, 1], [7, 8]]


@pytest.mark.parametrize("name", ALGORITHMS)
def test_any_usual_action_space_trains_or_is_refused(name, tmp_path):
    for space in BOXES + OTHERS:
        seen = []
        task = register(Counter, action_space=space, seen=seen)  # asserts on any action outside
        if name in OFF_POLICY and space in OTHERS:
            with pytest.raises(UsageError, match="needs continuous actions with finite bounds"):
                train(name, task)
            assert not seen
            continue
        run = train(name, task, 70)
        if space == OTHERS[0]:
            assert {int(action) for action in seen} == {-1, 0, 1}
        save_policy(tmp_path, run.actor.policy, run.task)
        action = load_policy(tmp_path)([2.0])
        assert space.contains(action) and np.array_equal(action, seen[-1])


class Structured(gymnasium.Env):
    action_space = spaces.Box(-1, 1, (1,))
    observation_space = spaces.Dict(
        [
            ("z", spaces.Discrete(3, start=4)),
            ("a", spaces.Tuple([spaces.Box(0, 1, (2, 2)), spaces.MultiBinary(2)])),
        ]
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step([0])[0], {}

    def step(self, action):
        rng = self.np_random
        observation = {"a": (rng.random((2, 2)), rng.integers(2, size=2)), "z": rng.integers(4, 7)}
        return observation, action[0], False, False, {}


@pytest.mark.parametrize("name", ["ppo", "sac"])
def test_structured_observations_equal_their_flattened_twin(name, tmp_path):
    twin = register(lambda: gymnasium.wrappers.FlattenObservation(Structured()), 10)
    run = train(name, register(Structured, 10))
    assert torch.equal(weights(run), weights(train(name, twin)))
    save_policy(tmp_path, run.actor.policy, run.task)
    observation, _ = Structured().reset(seed=1)
    flat = spaces.flatten(Structured.observation_space, observation).astype(np.float32)
    assert load_policy(tmp_path)(observation) == run.actor.task_action(flat, None)
