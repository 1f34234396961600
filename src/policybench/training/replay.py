"""Collects and stores experience for off-policy algorithms."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from policybench.training.policies import Policy
from policybench.training.run import Run
from policybench.training.spaces import Array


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
        self._rows = self._empty_rows()
        action_start = run.task.observation_size
        self._action_columns = (action_start, action_start + run.task.actions.size)
        self._stored = 0
        self._batches = 0

    def _empty_rows(self) -> Array:
        """A transition is one row, so that sampling it touches memory only once.

        A row has the observation, action, next observation, reward, terminated and truncated.
        """
        task = self._run.task
        capacity = min(self._options.buffer_size, self._run.steps)
        return np.empty((capacity, 2 * task.observation_size + task.actions.size + 3), np.float32)

    def collect(self, steps: int) -> None:
        """Take and store steps. During the warm-up, their actions are uniformly random."""
        run, policy, options, env = self._run, self._policy, self._options, self._env
        action_start, action_end = self._action_columns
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
            row = self._rows[self._stored % len(self._rows)]
            row[:action_start], row[action_start:action_end] = observation, action
            row[action_end:-3] = next_observation
            row[-3], row[-2], row[-1] = reward * options.reward_scale, terminated, truncated
            self._stored += 1
            run.evaluate_due()

    def batches(self, count: int) -> Iterator[tuple[int, Batch]]:
        """Uniform samples, numbered from 1 over the whole run. The warm-up yields none."""
        for _ in range(count if self._run.step >= self._options.warmup_steps else 0):
            self._batches += 1
            yield self._batches, self._sample()

    def _sample(self) -> Batch:
        filled = min(self._stored, len(self._rows))
        indices = self._run.sampling.integers(filled, size=self._options.batch_size)
        rows = self._rows.take(indices, 0)
        action_start, action_end = self._action_columns
        normalize = self._policy.normalizer.normalize
        observations = normalize(rows[:, :action_start])
        actions = rows[:, action_start:action_end]
        next_observations = normalize(rows[:, action_end:-3])
        rewards, terminated, truncated = rows[:, -3:].T
        columns = (observations, actions, rewards, next_observations, terminated, truncated)
        return Batch(*self._run.tensors(columns))

    # A checkpoint holds only the rows that have been filled.
    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_rows": torch.from_numpy(self._rows[: self._stored])}

    def __setstate__(self, state: dict[str, Any]) -> None:
        filled = state["_rows"].cpu().numpy()
        vars(self).update(state)
        self._rows = self._empty_rows()
        self._rows[: len(filled)] = filled
