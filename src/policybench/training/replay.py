"""Collects and stores experience for off-policy algorithms."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from policybench.training.policies import Policy
from policybench.training.run import Run


class Batch(NamedTuple):
    observations: Tensor
    actions: Tensor  # from −1 to 1, whatever the task's bounds
    rewards: Tensor
    next_observations: Tensor  # what the action led to, never the start of the next episode
    terminated: Tensor  # 1 where the episode reached a terminal state: no value follows
    truncated: Tensor  # 1 where a time limit cut the episode


class ReplayOptions(Protocol):
    @property
    def buffer_size(self) -> int: ...
    @property
    def batch_size(self) -> int: ...
    @property
    def warmup_steps(self) -> int: ...
    @property
    def reward_scale(self) -> float: ...
    @property
    def normalize_observations(self) -> bool: ...
    @property
    def bootstrap_time_limits(self) -> bool: ...


class Replay:
    def __init__(self, run: Run, policy: Policy, options: ReplayOptions) -> None:
        self._run, self._policy, self._options = run, policy, options
        self._env = run.environments.add()
        self._actor = run.attach(policy, self)
        observation, action = run.task.observation_size, run.task.actions.size
        self._edges = np.cumsum([observation, action, observation]).tolist()
        # One row per transition, so that sampling it touches memory once.
        capacity = min(options.buffer_size, run.steps)
        self._rows = np.empty((capacity, self._edges[-1] + 3), np.float32)
        self._stored = 0
        self._batches = 0

    def collect(self, steps: int) -> None:
        """Take and store steps: with uniformly random actions during the warm-up."""
        run, policy, options, env = self._run, self._policy, self._options, self._env
        self._actor.refresh()
        for _ in range(min(steps, run.steps - run.step)):
            observation = env.observation[None]
            if options.normalize_observations:
                policy.normalizer.update(observation)
            if run.step < options.warmup_steps:
                action = run.acting.uniform(-1, 1, (1, policy.actions.size)).astype(np.float32)
            else:
                action = self._actor(observation, policy.noise(run.acting, 1))
            next_observation, reward, terminated, truncated = env.step(policy.to_task(action)[0])
            terminated |= truncated and not options.bootstrap_time_limits
            scalars = (reward * options.reward_scale, terminated, truncated)
            row = self._rows[self._stored % len(self._rows)]
            np.concatenate([observation[0], action[0], next_observation, scalars], out=row)
            self._stored += 1
            run.evaluate_due()

    def batches(self, count: int) -> Iterator[tuple[int, Batch]]:
        """Uniform samples, numbered from 1 over the whole run. None during the warm-up."""
        for _ in range(count if self._run.step >= self._options.warmup_steps else 0):
            self._batches += 1
            yield self._batches, self._sample()

    def _sample(self) -> Batch:
        filled = min(self._stored, len(self._rows))
        indices = self._run.sampling.integers(filled, size=self._options.batch_size)
        rows = self._rows.take(indices, 0)
        first, second, third = self._edges
        normalize = self._policy.normalizer.normalize
        observations, following = normalize(rows[:, :first]), normalize(rows[:, second:third])
        rewards, terminated, truncated = rows[:, third:].T
        columns = (observations, rows[:, first:second], rewards, following, terminated, truncated)
        return Batch(*map(self._run.tensor, columns))

    def state_dict(self) -> dict[str, Any]:
        rows = torch.from_numpy(self._rows[: self._stored])
        return {"rows": rows, "stored": self._stored, "batches": self._batches}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._stored, self._batches = state["stored"], state["batches"]
        self._rows[: self._stored] = state["rows"].numpy()
