"""Collects and stores experience for off-policy algorithms."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from torch import Tensor

from policybench.training.policies import Policy
from policybench.training.run import Run
from policybench.training.state.memory import PartlyFilled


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
        # A transition is one row, so that sampling it touches memory only once. A row has the
        # observation, action, next observation, reward, terminated and truncated.
        width = 2 * run.task.observation_size + run.task.actions.size + 3
        self._buffer = PartlyFilled(min(options.buffer_size, run.budget.actions), width)
        action_start = run.task.observation_size
        self._action_columns = (action_start, action_start + run.task.actions.size)
        self._stored = 0
        self._batches = 0

    def collect(self, steps: int) -> None:
        """Take and store steps. The warm-up's actions are random, unless the policy was trained."""
        run, policy, options, env = self._run, self._policy, self._options, self._env
        action_start, action_end = self._action_columns
        self._actor.refresh()
        if steps > (left := run.budget.actions - run.step):
            steps, run.budget.has_cut_an_iteration = left, True
        rows = self._buffer.rows
        for _ in range(steps):
            observation = env.observation[None]
            if options.normalize_observations:
                policy.normalizer.update(observation)
            if run.step < options.warmup_steps and not run.starts_trained:
                action = run.acting.uniform(-1, 1, (1, policy.actions.size)).astype(np.float32)
            else:
                action = self._actor(observation, policy.noise(run.acting, 1))
            next_observation, reward, terminated, truncated = env.step(policy.to_task(action)[0])
            terminated |= truncated and not options.bootstrap_time_limits
            row = rows[self._stored % len(rows)]
            row[:action_start], row[action_start:action_end] = observation, action
            row[action_end:-3] = next_observation
            row[-3], row[-2], row[-1] = reward * options.reward_scale, terminated, truncated
            self._stored += 1
            self._buffer.filled = min(self._stored, len(rows))
            run.evaluate_due()

    def batches(self, count: int) -> Iterator[tuple[int, Batch]]:
        """Uniform samples, numbered from 1 over the whole run. The warm-up yields none."""
        for _ in range(count if self._run.step >= self._options.warmup_steps else 0):
            self._batches += 1
            yield self._batches, self._sample()

    def _sample(self) -> Batch:
        indices = self._run.sampling.integers(self._buffer.filled, size=self._options.batch_size)
        rows = self._buffer.rows.take(indices, 0)
        action_start, action_end = self._action_columns
        normalize = self._policy.normalizer.normalize
        observations = normalize(rows[:, :action_start])
        actions = rows[:, action_start:action_end]
        next_observations = normalize(rows[:, action_end:-3])
        rewards, terminated, truncated = rows[:, -3:].T
        columns = (observations, actions, rewards, next_observations, terminated, truncated)
        return Batch(*self._run.tensors(columns))
