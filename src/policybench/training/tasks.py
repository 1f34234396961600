"""A Gymnasium id, and what training needs to know about it."""

import logging
import warnings
from typing import Any

import gymnasium
import mujoco

from policybench.training.spaces import action_codec, observation_size

# Cuts the episodes of a task that is registered without a time limit, so that evaluation ends.
DEFAULT_TIME_LIMIT = 10_000

# MuJoCo's own handler writes a log file into the working directory.
mujoco.set_mju_user_warning(logging.getLogger("mujoco").info)


def make(task_id: str, **arguments: Any) -> gymnasium.Env[Any, Any]:
    with warnings.catch_warnings():
        # Published results need the older task versions.
        warnings.filterwarnings("ignore", ".*is out of date")
        return gymnasium.make(task_id, disable_env_checker=True, **arguments)


class Task:
    def __init__(self, task_id: str) -> None:
        self.id = task_id
        with make(task_id) as env:
            assert env.spec is not None
            self.time_limit = env.spec.max_episode_steps or DEFAULT_TIME_LIMIT
            self.module = type(env.unwrapped).__module__
            self.observation_space = env.observation_space
            self.observation_size = observation_size(env.observation_space)
            self.actions = action_codec(env.action_space)
            # Gymnasium's own tasks carry nothing across a reset but their random stream.
            self.forgets_on_reset = (
                self.module.startswith("gymnasium.envs.") and not env.spec.additional_wrappers
            )
