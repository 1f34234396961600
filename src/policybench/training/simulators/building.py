"""Builds one copy of a task from its definition: the environment, the repeat and the wrappers."""

import copy
import importlib
import inspect
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from policybench.errors import UsageError, unknown
from policybench.training.simulators import arguments as argument_checks
from policybench.training.simulators.action_repeat import ActionRepeat
from policybench.training.simulators.definitions import TaskDefinition, WrapperUse
from policybench.training.simulators.wrappers import Env

_REFUSED_WRAPPERS = {
    "Autoreset": "policybench resets a task itself",
    "TimeLimit": "it cannot lengthen a task's own limit; use kwargs = { max_episode_steps = N }",
}


def make(task: str | EnvSpec, **arguments: Any) -> Env:
    with warnings.catch_warnings():
        # Published results need the older task versions.
        warnings.filterwarnings("ignore", ".*is out of date")
        return gymnasium.make(task, **{"disable_env_checker": True} | arguments)


def build_task(spec: EnvSpec, definition: TaskDefinition, **make_with: Any) -> Env:
    """`make_with` has further arguments for `gymnasium.make`, which win over the definition's."""
    try:
        env = make(spec, **copy.deepcopy(definition.kwargs) | make_with)
    except TypeError as error:
        argument_checks.explain_refusal(error, spec, definition.kwargs)
        raise
    if definition.action_repeat > 1:
        env = ActionRepeat(env, definition.action_repeat)
    for use in definition.wrappers:
        env = _wrap(env, use)
    return env


def find_wrapper(name: str) -> Callable[..., Env]:
    module_name, _, own_name = name.rpartition(":")
    try:
        module = importlib.import_module(module_name or "gymnasium.wrappers")
    except ModuleNotFoundError as error:
        raise UsageError(f"cannot import the wrapper {name}: {error}") from None
    if not module_name and name in _REFUSED_WRAPPERS:
        raise UsageError(f"the wrapper {name} cannot be used, because {_REFUSED_WRAPPERS[name]}")
    valid = [each for each, value in vars(module).items() if callable(value) and each[0] != "_"]
    if own_name not in valid:
        raise unknown(f"wrapper in {module.__name__}", own_name, valid)
    wrapper: Callable[..., Env] = getattr(module, own_name)
    return wrapper


def _wrap(env: Env, use: WrapperUse) -> Env:
    wrapper = find_wrapper(use.name)
    parameters = inspect.signature(wrapper).parameters
    given = {
        name: _as_annotated(copy.deepcopy(value), parameters.get(name))
        for name, value in use.arguments.items()
    }
    argument_checks.check_wrapper_arguments(use.name, wrapper, given)
    try:
        wrapped = wrapper(env, **given)
    except (TypeError, ValueError, AssertionError) as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        raise UsageError(f"the wrapper {use.name} refuses its arguments: {cause}") from error
    if not isinstance(wrapped, gymnasium.Env):
        raise UsageError(f"the wrapper {use.name} does not return a Gymnasium environment")
    return wrapped


def _as_annotated(value: Any, parameter: inspect.Parameter | None) -> Any:
    """TOML has only lists, but Gymnasium's wrappers insist on the tuples and arrays they name."""
    annotation = str(parameter.annotation).lower() if parameter else ""
    if not isinstance(value, list) or "list" in annotation:
        return value
    if "ndarray" in annotation:
        return np.array(value)
    return tuple(value) if "tuple" in annotation else value
