"""Finds out what training needs to know about a task, by looking at one copy of it."""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from policybench.errors import UsageError
from policybench.training.simulators import arguments, wrapper_trials, wrappers
from policybench.training.simulators.definitions import TaskDefinition
from policybench.training.simulators.host import Host
from policybench.training.simulators.plain_data import Description, build, describe
from policybench.training.simulators.recipes import Recipe
from policybench.training.simulators.wrappers import Env, WrapperRoles
from policybench.training.spaces import action_codec, observation_size

# A task without `max_episode_steps` plays one episode of random actions, of at most this length.
TRIAL_EPISODE_STEPS = 200_000
# If that episode does not end, the task is taken to be endless, and its episodes are cut here.
ENDLESS_TIME_LIMIT = 10_000
# If it does end, a policy may still find a way to go on for ever. Episodes are then cut here, or
# at twice the length of the trial episode if that is more.
SAFETY_TIME_LIMIT = 100_000

# Libraries that are slow to import, hold nothing of a task, and still work after a fork.
SHAREABLE_LIBRARIES = (
    "gymnasium.envs.mujoco",
    "matplotlib.pyplot",
    "mujoco",
    "pandas",
    "scipy.integrate",
    "scipy.interpolate",
    "scipy.linalg",
    "scipy.optimize",
    "scipy.signal",
    "scipy.spatial",
    "scipy.stats",
    "torch",
)


@dataclass(frozen=True)
class TaskFacts:
    """Plain data, so that the run's process can read it without importing the task."""

    observation_space: Description
    action_space: Description
    time_limit: int  # in actions
    limit_is_imposed: bool  # True if the limit is ours, because the task registered none
    module: str  # the one that defines the environment's class
    roles: WrapperRoles
    wrappers: list[str]  # the names of those around the environment, from the inside out
    untried_wrappers: list[str]  # hand-written ones, whose role only a trial can tell
    unread_arguments: list[str]  # see arguments.unread_arguments

    @property
    def scored_beneath(self) -> str | None:
        """The wrapper beneath which the score is measured, if it is not the outermost reward."""
        return next((name for name in self.wrappers if name in self.roles.above_score), None)


def examine(env: Env, spec: EnvSpec, definition: TaskDefinition) -> TaskFacts:
    """The facts that can be read without stepping the task."""
    action_codec(env.action_space)  # refuses a space that is not supported
    # `spec` is None if a wrapper could not copy it.
    registered_limit = env.spec.max_episode_steps if env.spec else None
    module = type(env.unwrapped).__module__
    roles, around = wrappers.known_roles(env), wrappers.wrappers_of(env)
    return TaskFacts(
        observation_space=_portable(env.observation_space),
        action_space=describe(env.action_space),
        time_limit=registered_limit or ENDLESS_TIME_LIMIT,
        limit_is_imposed=registered_limit is None,
        module=module,
        roles=roles,
        wrappers=[name for name, each in wrappers.named_wrappers(env).items() if each in around],
        untried_wrappers=wrapper_trials.untried(env, roles),
        unread_arguments=arguments.unread_arguments(env, spec, definition.kwargs),
    )


def _portable(space: spaces.Space[Any]) -> Description:
    """The space's description, or for a space of the task's own kind, that of its flat form."""
    try:
        build(description := describe(space))
    except UsageError:
        return describe(spaces.Box(-np.inf, np.inf, (observation_size(space),)))
    return description


def examine_in_process(host: Host) -> tuple[TaskFacts, Recipe, tuple[str, ...]]:
    """The facts, the recipe with its files pinned, and the libraries that copies may share."""
    env = host.simulator.env
    facts = examine(env, host.spec, host.recipe.definition)
    _check_interface(env)
    if facts.limit_is_imposed:
        facts = replace(facts, time_limit=_time_limit_for(env))
    libraries = tuple(name for name in SHAREABLE_LIBRARIES if name in sys.modules)
    if os.environ != host.variables_at_start:
        libraries = ()  # the task may have set a variable that a library reads on import
    return facts, host.recipe, libraries


def _check_interface(env: Env) -> None:
    started = env.reset(seed=0)
    if not (isinstance(started, tuple) and len(started) == 2 and isinstance(started[1], dict)):
        raise UsageError("reset must return (observation, info)")
    try:
        stepped = env.unwrapped.step(env.unwrapped.action_space.sample())
    except Exception:
        return  # the run will fail in the same way, with a traceback in its log
    if len(stepped) != 5:
        raise UsageError("step must return (observation, reward, terminated, truncated, info)")


def _time_limit_for(env: Env) -> int:
    with suppress(Exception):  # a task may reject random actions, and still accept a policy's
        env.reset(seed=0)
        for length in range(1, TRIAL_EPISODE_STEPS + 1):
            _, _, terminated, truncated, _ = env.step(wrapper_trials.random_action(env))
            if terminated or truncated:
                return max(SAFETY_TIME_LIMIT, 2 * length)
        return ENDLESS_TIME_LIMIT
    return SAFETY_TIME_LIMIT
