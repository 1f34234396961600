"""Finds out which of a task's hand-written wrappers normalise, from how they behave.

A wrapper normalises observations if what it makes of an observation depends on the observations of
earlier episodes, and likewise for rewards. To see that, throwaway copies of the task feed each
wrapper a made-up past, with either small or large values, and then the same short episode.
"""

from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from policybench.errors import UsageError
from policybench.training.simulators import wrappers
from policybench.training.simulators.host import Host
from policybench.training.simulators.wrappers import (
    AttributePath,
    Env,
    Numbers,
    Statistics,
    Wrapper,
    WrapperRoles,
)
from policybench.training.spaces import flatten

LARGE = 50
EPISODE_STEPS = 25
SHORT_PAST_STEPS = 100
# For a wrapper that remembers something. It may wait for many samples before it uses them.
LONG_PAST_STEPS = 2500
# A filter that is not cleared at a reset also depends on the past, but has forgotten it by then.
FORGETTING_STEPS = 300


class Past(NamedTuple):
    """What a wrapper is fed before the episode on which it is judged."""

    observation_size: int = 1
    reward_size: int = 1
    overwrite_with: Statistics | None = None  # replaces what the wrappers have learned


class Response(NamedTuple):
    observations: list[bytes]
    rewards: list[str]  # as text, in which NaN equals NaN
    statistics: Numbers  # the attributes that the past changed, and that outlast a reset
    late_observation: list[float]  # after FORGETTING_STEPS more


def untried(env: Env, roles: WrapperRoles) -> list[str]:
    known = roles.above_score | roles.normalize_observations
    named = wrappers.named_wrappers(env).items()
    return [name for name, each in named if not (name in known or wrappers.is_known(each))]


def add_roles(roles: WrapperRoles, trial: Callable[[Past], dict[str, Response]]) -> None:
    """Add the wrappers that normalise. `trial` must call `respond` on a fresh copy of the task."""
    usual = trial(Past())
    after_observations = trial(Past(observation_size=LARGE))
    after_rewards = trial(Past(reward_size=LARGE))
    tried = usual.keys() & after_observations.keys() & after_rewards.keys()
    of_observations = {name for name in tried if _remembers(after_observations[name], usual[name])}
    of_rewards = {name for name in tried if after_rewards[name].rewards != usual[name].rewards}
    if not of_observations and not of_rewards:
        return

    again = trial(Past())  # a wrapper that adds unseeded noise differs after any past
    steady = {name for name in tried & again.keys() if _answer_alike(again[name], usual[name])}
    for name in sorted(steady & (of_observations | of_rewards)):
        paths = after_observations[name].statistics | after_rewards[name].statistics
        roles.statistics[name] = list(paths)
        if name in of_rewards:
            roles.above_score.add(name)
        if name in of_observations:
            roles.normalize_observations.add(name)
            _check_transfer(name, after_observations[name], trial)


def _remembers(one: Response, other: Response) -> bool:
    """Whether two pasts lead to different observations, even long afterwards."""
    forgets = np.allclose(one.late_observation, other.late_observation, rtol=1e-3, atol=1e-3)
    return one.observations != other.observations and not forgets


def _answer_alike(one: Response, other: Response) -> bool:
    return one.observations == other.observations and one.rewards == other.rewards


def _check_transfer(
    name: str, original: Response, trial: Callable[[Past], dict[str, Response]]
) -> None:
    """Refuse a wrapper that does not act like another one when it is given that one's numbers."""
    given = trial(Past(overwrite_with={name: original.statistics})).get(name)
    if given is None or given.observations != original.observations:
        raise UsageError(
            f"its wrapper {name} adapts to the observations that it has seen, but evaluation "
            "cannot copy what it has learned; keep its statistics as numbers or arrays in "
            "attributes of the wrapper, or use gymnasium.wrappers.NormalizeObservation"
        )


# The rest runs in the task's process.


def random_action(env: Env) -> Any:
    action = env.action_space.sample()
    return int(action) if isinstance(env.action_space, spaces.Discrete) else action


def respond(host: Host, names: list[str], past: Past) -> dict[str, Response]:
    """How each of these wrappers responds. One that rejects the made-up values is left out."""
    named = wrappers.named_wrappers(host.simulator.env)
    responses = {}
    for name in names:
        wrapper, overwrite_with = named[name], (past.overwrite_with or {}).get(name, {})
        with suppress(Exception), closing(_Feed(wrapper.env, past)) as feed:
            responses[name] = _response(wrapper, feed, overwrite_with)
    return responses


def _response(wrapper: Wrapper, feed: "_Feed", overwrite_with: Numbers) -> Response:
    wrapper.reset(seed=0)
    at_first = wrappers.read_numbers(wrapper)
    _play(wrapper, SHORT_PAST_STEPS)
    if _lasting_changes(wrapper, at_first):
        _play(wrapper, LONG_PAST_STEPS)
    statistics = _lasting_changes(wrapper, at_first)
    wrappers.write_numbers(wrapper, overwrite_with)

    feed.sizes = Past()
    wrapper.reset(seed=0)
    wrapper.action_space.seed(0)
    response = Response([], [], statistics, [])
    for _ in range(3):
        observation, reward, *_ = wrapper.step(random_action(wrapper))
        response.observations.append(flatten(wrapper.observation_space, observation).tobytes())
        response.rewards.append(repr(float(np.asarray(reward).item())))
    _play(wrapper, FORGETTING_STEPS)
    late, *_ = wrapper.step(random_action(wrapper))
    response.late_observation.extend(flatten(wrapper.observation_space, late).tolist())
    return response


def _play(wrapper: Wrapper, steps: int) -> None:
    for _ in range(steps):
        _, _, terminated, truncated, _ = wrapper.step(random_action(wrapper))
        if terminated or truncated:
            wrapper.reset()


def _lasting_changes(wrapper: Wrapper, at_first: Numbers) -> Numbers:
    """The attributes that have changed since `at_first`, less those that a reset overwrites."""
    now = wrappers.read_numbers(wrapper)

    def after_reset(changes: Numbers) -> Numbers:
        wrappers.write_numbers(wrapper, now | changes)
        wrapper.reset(seed=0)
        return wrappers.read_numbers(wrapper)

    usual = after_reset({})

    def lasts(path: AttributePath) -> bool:
        if path not in at_first:
            return True
        if now[path] == at_first[path]:
            return False
        return after_reset({path: at_first[path]}).get(path) != usual.get(path)

    lasting = {path: value for path, value in now.items() if lasts(path)}
    wrappers.write_numbers(wrapper, now)
    return lasting


class _Feed:
    """Replaces an environment's `reset` and `step` with ones that return made-up values."""

    def __init__(self, env: Env, sizes: Past) -> None:
        self.sizes = sizes
        self._example, self._reset_info = env.reset(seed=0)
        *_, self._step_info = env.step(random_action(env))
        self._time = 0
        self._env, self._real_methods = env, {"reset": env.reset, "step": env.step}
        vars(env).update(reset=self._reset, step=self._step)

    def close(self) -> None:
        vars(self._env).update(self._real_methods)

    def _reset(self, *_: Any, **__: Any) -> tuple[Any, dict[str, Any]]:
        self._time = 0
        return _filled(self._example, self.sizes.observation_size), dict(self._reset_info)

    def _step(self, _: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._time += 1
        factor = 1 + self._time % 3  # values must vary to have a variance
        observation = _filled(self._example, factor * self.sizes.observation_size)
        reward = float(factor * self.sizes.reward_size)
        return observation, reward, self._time >= EPISODE_STEPS, False, dict(self._step_info)


def _filled(example: Any, value: int) -> Any:
    """An observation of the same form as the example, whose arrays and floats hold this value."""
    if isinstance(example, dict):
        return {key: _filled(part, value) for key, part in example.items()}
    if type(example) in (tuple, list):
        return type(example)(_filled(part, value) for part in example)
    if isinstance(example, np.ndarray):
        return np.full(example.shape, value).astype(example.dtype)
    if isinstance(example, float | np.floating):
        return type(example)(value)
    return example
