"""Steps a task's environments: checks what they return, counts steps, and can be restored."""

import math
from array import array
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces

from policybench.errors import TrainingError
from policybench.training.spaces import Array, flatten
from policybench.training.streams import stream
from policybench.training.tasks import Task, make


class ReplayMismatch(Exception):
    """Replaying an environment's actions did not lead back to its saved state."""


class FinishedEpisode(NamedTuple):
    step: int  # of the whole run, when the episode ended
    episode_return: float
    length: int


class Environment:
    """One copy of a task. It resets itself when an episode ends."""

    observation: Array

    def __init__(self, group: "Environments", source: np.random.Generator, **make_with: Any):
        task = group.task
        self._group, self._index = group, len(group.members)
        self.env = make(task.id, **{"max_episode_steps": task.time_limit} | make_with)
        self._zeros = np.zeros(task.observation_size, np.float32)
        self._cast = int if isinstance(task.actions.space, spaces.Discrete) else np.asarray
        self._actions = bytearray()
        seed, action_seed, observation_seed = source.integers(2**32, size=3).tolist()
        self.env.action_space.seed(action_seed)
        self.env.observation_space.seed(observation_seed)
        self.env.unwrapped.np_random = source  # for a `reset` that ignores its seed
        self._reset(seed)

    def step(self, action: Array) -> tuple[Array, float, bool, bool]:
        """Returns the observation that the action led to, even where a reset follows it."""
        group = self._group
        group.step += 1
        self._actions += action.tobytes()
        if not group.task.forgets_on_reset:
            group.order.append(self._index)
        observation, reward, terminated, truncated, _ = self.env.step(self._cast(action))
        self.observation = observation = self._checked(observation)
        reward = float(reward) if isinstance(reward, float) else float(np.asarray(reward).item())
        if not math.isfinite(reward):
            raise TrainingError(f"the environment returned the reward {reward}")
        self.time += 1
        self.episode_return += reward
        if terminated or truncated:
            group.episodes.extend((group.step, self.episode_return, self.time))
            self._reset()
        return observation, reward, bool(terminated), bool(truncated)

    def _reset(self, seed: int | None = None) -> None:
        self._reset_from = None
        if self._group.task.forgets_on_reset and seed is None:
            self._reset_from = self.env.unwrapped.np_random.bit_generator.state
            self._actions.clear()
        observation, _ = self.env.reset(seed=seed)
        self.observation = self._checked(observation)
        self.time = 0
        self.episode_return = 0.0

    def _checked(self, observation: Any) -> Array:
        flat = flatten(self._group.task.observation_space, observation)
        if len(flat) != len(self._zeros):
            raise TrainingError(
                f"an observation has {len(flat)} numbers, but its space has {len(self._zeros)}"
            )
        if flat.dot(self._zeros) != 0:  # NaN for any NaN or infinity, and faster than isfinite
            raise TrainingError("the environment returned an observation with a NaN or infinity")
        return flat

    def position(self) -> tuple[list[float], int, float]:
        return self.observation.tolist(), self.time, self.episode_return

    def history(self) -> dict[str, Any]:
        return {"reset_from": self._reset_from, "actions": _as_tensor(self._actions, np.uint8)}

    def rewind(self, history: dict[str, Any]) -> Array:
        """Go to where the history starts, and return the actions that follow."""
        if history["reset_from"] is not None:
            self.env.unwrapped.np_random.bit_generator.state = history["reset_from"]
            self._reset()
        space = self._group.task.actions.space
        actions = np.frombuffer(history["actions"].numpy().tobytes(), space.dtype)
        return actions.reshape(-1, *(space.shape or ())).copy()


class Environments:
    """The environments of one purpose, with their shared step count and finished episodes.

    Simulators do not copy faithfully, so a saved state is the actions to replay: those of the
    current episode, or for a task that may remember things across resets, all of them.
    """

    def __init__(self, task: Task, seed: int, purpose: str) -> None:
        self.task, self._seed, self._purpose = task, seed, purpose
        self.members: list[Environment] = []
        self.step = 0
        self.episodes = array("d")  # three numbers for each `FinishedEpisode`, to save memory
        self.order = array("i")  # which member took each step

    def add(self, **make_with: Any) -> Environment:
        source = stream(self._seed, self._purpose, len(self.members))
        self.members.append(Environment(self, source, **make_with))
        return self.members[-1]

    def finished_episodes(self) -> Iterator[FinishedEpisode]:
        for start in range(0, len(self.episodes), 3):
            step, episode_return, length = self.episodes[start : start + 3]
            yield FinishedEpisode(int(step), episode_return, int(length))

    def close(self) -> None:
        for member in self.members:
            member.env.close()

    def state_dict(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "episodes": _as_tensor(self.episodes, np.float64),
            "order": _as_tensor(self.order, np.intc),
            "histories": [member.history() for member in self.members],
            "positions": [member.position() for member in self.members],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pairs = zip(self.members, state["histories"], strict=True)
        actions = [member.rewind(history) for member, history in pairs]
        order = state["order"].tolist() or [i for i, own in enumerate(actions) for _ in own]
        remaining = [iter(own) for own in actions]
        for index in order:
            self.members[index].step(next(remaining[index]))
        if [member.position() for member in self.members] != state["positions"]:
            raise ReplayMismatch(f"{self.task.id} does not repeat when its actions are replayed")
        self.step = state["step"]
        self.episodes = array("d", state["episodes"].tolist())


def _as_tensor(buffer: Any, dtype: type) -> torch.Tensor:
    return torch.from_numpy(np.frombuffer(buffer, dtype).copy())
