"""Tiny environments with known answers. Each takes two choices, or a number from 2 to 6."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from policybench.training.spaces import Array

GAMMA = 0.5
Step = tuple[Array, float, bool, bool, dict[str, Any]]


class Probe(gymnasium.Env[Array, Any]):
    """Its observation is a one-hot state, and `lean` says where the action lies from 0 to 1."""

    def __init__(self, discrete: bool) -> None:
        self.observation_space = spaces.Box(0, 1, (3,))
        self.action_space = spaces.Discrete(2, start=-1) if discrete else spaces.Box(2, 6, (1,))
        self.state = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self.start()
        return observe(self.state), {}

    def step(self, action: Any) -> Step:
        if not self.action_space.contains(action):
            raise OutOfBounds(f"the action {action!r} is outside {self.action_space}")
        self.state, reward, terminated, truncated = self.move(lean(action))
        return observe(self.state), reward, terminated, truncated, {}

    def start(self) -> int:
        return 0

    def move(self, lean: float) -> tuple[int, float, bool, bool]:
        raise NotImplementedError


class OutOfBounds(Exception):
    """An algorithm sent an action that its space does not hold."""


def observe(state: int) -> Array:
    return np.eye(1, 3, state, np.float32).ravel()


def lean(action: Any) -> float:
    return float(action + 1 if np.ndim(action) == 0 else (action[0] - 2) / 4)


class BestAction(Probe):
    """One step. State 0 pays for leaning to 1, and state 1 for leaning to 0."""

    def start(self) -> int:
        return int(self.np_random.integers(2))

    def move(self, lean: float) -> tuple[int, float, bool, bool]:
        return 2, 2 * (lean if self.state == 0 else 1 - lean) - 1, True, False


class Chain(Probe):
    """0, 1, then a terminal state with reward 1. The values are γ and 1.

    The terminal state looks like state 1, so bootstrapping from it would show.
    """

    def move(self, lean: float) -> tuple[int, float, bool, bool]:
        return 1, float(self.state), self.state == 1, False


class TimeLimit(Probe):
    """Pays 1 and stays put, but is cut after every step. The value is 1 / (1 − γ), not 1."""

    def move(self, lean: float) -> tuple[int, float, bool, bool]:
        return 0, 1.0, False, True


class Patience(Probe):
    """Pays 1 now, or for leaning to 1, 1.2 two steps later: worth 0.3 discounted, so worse."""

    def move(self, lean: float) -> tuple[int, float, bool, bool]:
        if self.state == 0 and self.np_random.random() >= lean:
            return 0, 1.0, True, False
        return min(self.state + 1, 2), 1.2 * (self.state == 2), self.state == 2, False


class StayOrLeave(Probe):
    """Pays 1 and ends, or for leaning to 1, pays 0.8 and is cut: worth 1.3 or more, so better."""

    def move(self, lean: float) -> tuple[int, float, bool, bool]:
        stays = bool(self.np_random.random() < lean)
        return 0, 0.8 if stays else 1.0, not stays, stays


class Wander(Probe):
    """Random states, rewards and lengths, for the checks that compare two runs."""

    def move(self, lean: float) -> tuple[int, float, bool, bool]:
        state, luck = int(self.np_random.integers(3)), self.np_random.random()
        return state, lean * (self.state - 1) + luck, luck < 0.05, luck > 0.95


def task_id(probe: type[Probe], discrete: bool) -> str:
    name = f"policybench/{probe.__name__}{'Discrete' if discrete else 'Continuous'}-v0"
    if name not in gymnasium.registry:
        gymnasium.register(name, f"{__name__}:{probe.__name__}", kwargs={"discrete": discrete})
    return name
