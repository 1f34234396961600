"""The wrapper behind `action_repeat`."""

import copy
import math
from dataclasses import replace
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from policybench.training.simulators.info_values import InfoNumbers, numbers_in
from policybench.training.simulators.wrappers import Env


class ActionRepeat(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Takes each action several times, or until the episode ends, and adds up the rewards."""

    def __init__(self, env: Env, repeat: int) -> None:
        super().__init__(env)
        self._repeat = repeat
        self.infos: list[InfoNumbers] | None = None  # if this is a list, each `info` is added
        if rate := env.metadata.get("render_fps"):
            self.metadata = env.metadata | {"render_fps": rate / repeat}

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """The wrapped task's, with its time limit counted in actions."""
        spec = self.env.spec
        if spec is None or spec.max_episode_steps is None:
            return spec
        return replace(spec, max_episode_steps=math.ceil(spec.max_episode_steps / self._repeat))

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        total = 0.0
        for _ in range(self._repeat):
            # A task may change the action that it is given.
            observation, reward, terminated, truncated, info = self.env.step(copy.copy(action))
            total += float(np.asarray(reward).item())
            if self.infos is not None:
                self.infos.append(numbers_in(info))
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info
