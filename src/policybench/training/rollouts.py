"""Collects experience for on-policy algorithms."""

from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from policybench.training.acting import Actor
from policybench.training.normalizers import CLIP, Normalizer
from policybench.training.policies import Policy
from policybench.training.run import Run
from policybench.training.spaces import Array


class Rollout(NamedTuple):
    """A row for each step. All of one environment's steps come before those of the next."""

    observations: Tensor
    actions: Tensor
    rewards: Tensor
    next_observations: Tensor  # what the action led to, never the start of the next episode
    terminated: Tensor  # 1 where the episode reached a terminal state: no value follows
    truncated: Tensor  # 1 where a time limit cut the episode
    last: Tensor  # 1 where the next row does not continue this one
    times: Tensor  # steps since the episode began


class _Step(NamedTuple):
    """One step of one environment, before it becomes a row of a `Rollout`."""

    observation: Array
    action: Array
    time: int
    next_observation: Array
    reward: float
    terminated: bool
    truncated: bool


class CollectorOptions(Protocol):
    @property
    def envs(self) -> int: ...
    @property
    def gamma(self) -> float: ...
    @property
    def normalize_observations(self) -> bool: ...
    @property
    def normalize_rewards(self) -> bool: ...
    @property
    def bootstrap_time_limits(self) -> bool: ...


class Collector:
    def __init__(self, run: Run, policy: Policy, options: CollectorOptions) -> None:
        self._run, self._options = run, options
        self._envs = [run.environments.add() for _ in range(options.envs)]
        self._actors: dict[Policy, Actor] = {policy: run.attach(policy, self)}
        self._policy = policy
        self._returns = Normalizer()
        self._running_returns = [0.0] * options.envs
        self._unseen: Array | None = None  # observations that the normaliser has yet to learn from

    def collect(self, steps: int, whole_episodes: bool = False) -> Rollout:
        """Take `steps` steps in all. With `whole_episodes`, go on until every episode has ended."""
        return self._collect(self._policy, list(range(len(self._envs))), steps, whole_episodes)

    def collect_from(self, env: int, policy: Policy, steps: int) -> Rollout:
        """Take steps in one environment, with a copy of the policy that shares its normaliser."""
        if policy not in self._actors:
            policy.normalizer = self._policy.normalizer
            self._actors[policy] = Actor(policy, self._run.setup.compiled)
        return self._collect(policy, [env], steps, whole_episodes=False)

    def _collect(
        self, policy: Policy, active: list[int], steps: int, whole_episodes: bool
    ) -> Rollout:
        run, envs, actor = self._run, self._envs, self._actors[policy]
        # The statistics change between rollouts only, so that one policy takes all of a rollout.
        if self._unseen is not None:
            policy.normalizer.update(self._unseen)
        actor.refresh()
        left = run.steps - run.step
        # A last rollout of only a few steps would give a noisy update, so this one takes them too.
        steps = left if left < 1.5 * steps else steps
        limit = left if whole_episodes else steps
        rows: dict[int, list[_Step]] = {index: [] for index in active}
        taken = 0
        noise = policy.noise(run.acting, steps)
        while active := active[: limit - taken]:  # near the limit, only some environments step
            observations = np.array([envs[index].observation for index in active])
            if len(noise) < len(active):
                noise = policy.noise(run.acting, steps + len(active))
            actions, noise = actor(observations, noise[: len(active)]), noise[len(active) :]
            task_actions = policy.to_task(actions)
            for position, index in enumerate(active):
                env = envs[index]
                observation, time = env.observation, env.time
                outcome = env.step(task_actions[position])
                rows[index].append(_Step(observation, actions[position], time, *outcome))
            taken += len(active)
            if taken >= steps:
                active = [index for index in active if envs[index].time > 0]
        run.evaluate_due()
        return self._rollout({index: own for index, own in rows.items() if own})

    def _rollout(self, rows: dict[int, list[_Step]]) -> Rollout:
        columns = zip(*(row for own in rows.values() for row in own), strict=True)
        observations, actions, times, next_observations, rewards, terminated, truncated = (
            np.array(column, np.float32) for column in columns
        )
        last = np.maximum(terminated, truncated)
        if not self._options.bootstrap_time_limits:
            terminated = last.copy()
        last[np.cumsum([len(own) for own in rows.values()]) - 1] = 1
        if self._options.normalize_observations:
            self._unseen = observations
        if self._options.normalize_rewards:
            self._returns.update(self._discounted_so_far(rows))
            rewards = (rewards / self._returns.std).clip(-CLIP, CLIP)
        normalize = self._policy.normalizer.normalize
        tensor = self._run.tensor
        scalars = tensor(np.array([rewards, terminated, truncated, last, times]))  # in one copy
        named = dict(
            zip(
                ("rewards", "terminated", "truncated", "last", "times"),
                scalars.unbind(),
                strict=True,
            )
        )
        return Rollout(
            observations=tensor(normalize(observations)),
            actions=tensor(actions),
            next_observations=tensor(normalize(next_observations)),
            **named,
        )

    def _discounted_so_far(self, rows: dict[int, list[_Step]]) -> Array:
        """For each step, the discounted sum of its episode's rewards up to that step."""
        sums = []
        for index, own in rows.items():
            total = self._running_returns[index]
            for step in own:
                total = step.reward + (self._options.gamma * total if step.time else 0)
                sums.append(total)
            self._running_returns[index] = total
        return np.array(sums)


def explained_variance(values: Tensor, returns: Tensor) -> float:
    """This is 1 for a perfect critic, and 0 for a constant one or if the returns do not vary."""
    variance, unexplained = torch.stack([returns, returns - values]).var(1, correction=0).tolist()
    return float(1 - unexplained / variance) if variance > 1e-12 else 0.0
