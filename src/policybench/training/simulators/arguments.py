"""Finds a misspelt argument of a task or a wrapper, even where `**kwargs` would swallow it."""

import difflib
import functools
import inspect
import re
import traceback
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import Any

from gymnasium.envs.registration import EnvSpec, load_env_creator

from policybench.errors import unknown
from policybench.training.simulators.wrappers import Env

# An argument that no code names counts as misspelt if it is at least this like a valid one.
LIKENESS = 0.7
_OF_MAKE = ("max_episode_steps", "disable_env_checker")


def explain_refusal(error: TypeError, spec: EnvSpec, given: Collection[str]) -> None:
    """If making a task failed over one of the given names, raise an error with the nearest one."""
    found = re.search(r"unexpected keyword argument '([^']*)'", str(error))
    if found and found[1] in given:
        valid = [*_parameters_of(_creator_of(spec)), *_OF_MAKE]
        # The arguments may have been passed on to another task. Gymnasium raises the error anew.
        for each in filter(None, (error, error.__context__)):
            for frame, _ in traceback.walk_tb(each.__traceback__):
                if frame.f_code.co_name == "__init__" and "self" in frame.f_locals:
                    valid += _parameters_of(type(frame.f_locals["self"]))
        raise unknown("argument", found[1], valid) from error


def unread_arguments(env: Env, spec: EnvSpec, given: Iterable[str]) -> list[str]:
    """The arguments that the task took, though its code names none of them.

    One that is much like a valid name is refused. Any other may be passed on to a library.
    """
    makers = (_creator_of(spec), type(env.unwrapped))
    return _unread("argument", makers, [name for name in given if name not in _OF_MAKE])


def check_wrapper_arguments(name: str, wrapper: Callable[..., Any], given: Collection[str]) -> None:
    _env, *parameters = inspect.signature(wrapper).parameters.values()
    if any(each.kind == each.VAR_KEYWORD for each in parameters):
        _unread(f"argument of {name}", [wrapper], given)
        return
    valid = [each.name for each in parameters]
    for argument in given:
        if argument not in valid:
            raise unknown(f"argument of {name}", argument, valid)


def _unread(kind: str, makers: Collection[Callable[..., Any]], given: Iterable[str]) -> list[str]:
    valid = [name for maker in makers for name in _parameters_of(maker)]
    if not (others := [name for name in given if name not in valid]):
        return []
    code = "\n".join(_source_of(part) for maker in makers for part in _parts_of(maker))
    unread = [name for name in others if not re.search(rf"\b{re.escape(name)}\b", code)]
    looked_up = re.findall(r"""(?:\.get\(|\.pop\(|\[)["'](\w+)["']""", code)
    for name in unread:
        if difflib.get_close_matches(name, [*valid, *looked_up], cutoff=LIKENESS):
            raise unknown(kind, name, [*valid, *looked_up])
    return unread


def _creator_of(spec: EnvSpec) -> Callable[..., Any]:
    creator = spec.entry_point
    assert creator is not None
    return load_env_creator(creator) if isinstance(creator, str) else creator


def _parts_of(maker: Callable[..., Any]) -> list[Any]:
    """A function, or a class with its bases."""
    if isinstance(maker, functools.partial):
        return _parts_of(maker.func)
    return list(maker.__mro__) if inspect.isclass(maker) else [maker]


def _parameters_of(maker: Callable[..., Any]) -> list[str]:
    names = []
    for part in _parts_of(maker):
        with suppress(TypeError, ValueError):  # native code may have no signature
            parameters = inspect.signature(part).parameters.values()
            names += [p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    return names


def _source_of(part: Any) -> str:
    try:
        return inspect.getsource(part)
    except (OSError, TypeError):
        return ""
