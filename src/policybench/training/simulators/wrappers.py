"""Reads and freezes a task's normalising wrappers, and measures the reward beneath them.

Methods are replaced on the objects themselves, and no wrapper is inserted, because hand-written
wrappers often reach for attributes of `self.env` and expect to find the object that they wrapped.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from inspect import isclass, ismodule, isroutine
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers

from policybench.errors import UsageError
from policybench.training.simulators.plain_data import Description, build, describe, is_tensor

Env = gymnasium.Env[Any, Any]
Wrapper = gymnasium.Wrapper[Any, Any, Any, Any]
# The attribute names or dictionary keys that lead to a number, such as ("obs_rms", "mean").
AttributePath = tuple[str | int, ...]
Numbers = dict[AttributePath, Description]
# The running statistics of a task's wrappers, by the names that `named_wrappers` gives them.
Statistics = dict[str, Numbers]

LONGEST_PATH = 4
_MOMENTS = ("mean", "var", "count")


@dataclass
class WrapperRoles:
    """Which of a task's wrappers matter for scoring and evaluation, by name."""

    # The score is measured beneath the innermost of these.
    above_score: set[str] = field(default_factory=set)
    normalize_observations: set[str] = field(default_factory=set)
    statistics: dict[str, list[AttributePath]] = field(default_factory=dict)


def wrappers_of(env: Env) -> list[Wrapper]:
    """The wrappers around an environment, from the innermost to the outermost."""
    return [*wrappers_of(env.env), env] if isinstance(env, gymnasium.Wrapper) else []


def named_wrappers(env: Env) -> dict[str, Wrapper]:
    """Every wrapper under the name of its class, with a number added where a class repeats.

    This includes the wrappers of any environment that the task keeps in an attribute.
    """
    found = wrappers_of(env)
    for value in vars(env.unwrapped).values():
        if isinstance(value, gymnasium.Wrapper) and value not in found:
            found += wrappers_of(value)
    named = {}
    seen: Counter[str] = Counter()
    for wrapper in found:
        name = type(wrapper).__name__
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name} {seen[name]}"] = wrapper
    return named


def known_roles(env: Env) -> WrapperRoles:
    """The roles that can be told from a wrapper's class alone."""
    roles = WrapperRoles()
    for name, wrapper in named_wrappers(env).items():
        if isinstance(wrapper, wrappers.NormalizeObservation):
            roles.normalize_observations.add(name)
            roles.statistics[name] = [("obs_rms", moment) for moment in _MOMENTS]
        elif isinstance(wrapper, wrappers.NormalizeReward):
            roles.above_score.add(name)
            roles.statistics[name] = [("return_rms", moment) for moment in _MOMENTS]
        elif isinstance(wrapper, wrappers.ClipReward) or _records_episodes(wrapper):
            roles.above_score.add(name)
    return roles


def _records_episodes(wrapper: Wrapper) -> bool:
    """By convention, such a wrapper marks the level at which a task's return is reported."""
    is_monitor = type(wrapper).__module__ == "stable_baselines3.common.monitor"
    return is_monitor or isinstance(wrapper, wrappers.RecordEpisodeStatistics)


def wrappers_above_score(env: Env, roles: WrapperRoles) -> list[Wrapper]:
    """The wrappers whose changes to the reward do not count for the score, innermost first."""
    around = wrappers_of(env)
    marked = [wrapper for name, wrapper in named_wrappers(env).items() if name in roles.above_score]
    for position, wrapper in enumerate(around):
        if wrapper in marked:
            return around[position:]
    return []


class RewardMeter:
    """Takes the place of an environment's `step`, and adds up the rewards that it returns."""

    def __init__(self, env: Env) -> None:
        self.total = 0.0
        self._step = env.step
        vars(env)["step"] = self

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        result = self._step(*arguments, **named)
        _, reward, *_ = result
        self.total += float(np.asarray(reward).item())
        return result


def read_statistics(env: Env, roles: WrapperRoles) -> Statistics:
    named = named_wrappers(env)
    return {name: read_numbers(named[name], paths) for name, paths in roles.statistics.items()}


def write_statistics(env: Env, statistics: Statistics) -> None:
    named = named_wrappers(env)
    for name, numbers in statistics.items():
        if name not in named:
            raise UsageError(f"the environment lacks the {name} wrapper that training had")
        write_numbers(named[name], numbers)


def freeze_statistics(env: Env, statistics: Statistics) -> None:
    """Give the wrappers of `env` these statistics, and keep them from changing."""
    write_statistics(env, statistics)
    named = named_wrappers(env)
    for name, numbers in statistics.items():
        wrapper = named[name]
        if isinstance(wrapper, wrappers.NormalizeObservation | wrappers.NormalizeReward):
            wrapper.update_running_mean = False
        if not is_known(wrapper):  # it may have no switch, so its updates are undone
            for method in ("step", "reset"):
                vars(wrapper)[method] = _undoing_updates(getattr(wrapper, method), wrapper, numbers)


def is_known(wrapper: Wrapper) -> bool:
    """Whether a wrapper is Gymnasium's or ours, so that its class tells what it does."""
    return type(wrapper).__module__.startswith(("gymnasium.", "policybench.training."))


def _undoing_updates(
    method: Callable[..., Any], wrapper: Wrapper, numbers: Numbers
) -> Callable[..., Any]:
    def frozen(*arguments: Any, **named: Any) -> Any:
        result = method(*arguments, **named)
        write_numbers(wrapper, numbers)
        return result

    return frozen


def read_numbers(wrapper: Wrapper, paths: Iterable[AttributePath] | None = None) -> Numbers:
    """The numbers and arrays at these paths, or by default, all that the wrapper holds."""
    found = _numbers_in(wrapper, ())
    return {path: describe(found[path]) for path in (paths or found) if path in found}


def write_numbers(wrapper: Wrapper, numbers: Mapping[AttributePath, Description]) -> None:
    for (*way, last), description in numbers.items():
        members: dict[Any, Any] = vars(wrapper)
        for key in way:
            members = _members(members.get(key))
        members[last] = build(description)


def _numbers_in(holder: Any, way: AttributePath) -> dict[AttributePath, Any]:
    found = {}
    for key, value in (_members(holder) if way else vars(holder)).items():
        if type(key) not in (str, int):
            continue
        path = (*way, key)
        if _is_numeric(value):
            found[path] = value
        elif len(path) < LONGEST_PATH:
            found |= _numbers_in(value, path)
    return found


def _members(value: Any) -> dict[Any, Any]:
    """What a dictionary or a helper object holds. Anything else counts as empty."""
    if isinstance(value, dict):
        return value
    is_code = isclass(value) or ismodule(value) or isroutine(value)
    if is_code or isinstance(value, gymnasium.Env | gymnasium.Space):
        return {}
    return getattr(value, "__dict__", {})


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list | tuple | deque):
        return all(_is_numeric(part) for part in value)
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    return type(value) in (bool, int, float) or is_tensor(value)
