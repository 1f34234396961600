"""Tells which Python objects can be looked into, and whose code a module holds."""

import functools
import sys
import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

# The containers whose whole content Python can list. A subclass comes before its base.
CONTAINERS: tuple[type, ...] = (OrderedDict, defaultdict, dict, list, deque, set, frozenset, tuple)
SCALARS: tuple[type, ...] = (bool, int, float, complex, str, bytes, type(None))
_BASES_WITHOUT_HIDDEN_STATE = {object, types.SimpleNamespace, *CONTAINERS, *SCALARS}


def is_transparent(kind: type) -> bool:
    """Whether all the state of an instance lies in its attributes and items.

    That is not so for an iterator, a file or a random generator, which keep state in C.
    """
    return all(base in _BASES_WITHOUT_HIDDEN_STATE or not is_in_c(base) for base in kind.__mro__)


@functools.lru_cache(maxsize=4096)
def is_in_c(kind: type) -> bool:
    members = vars(kind)
    if isinstance(members.get("__new__"), types.BuiltinFunctionType):
        return True
    c_methods = (types.WrapperDescriptorType, types.MethodDescriptorType)
    return any(isinstance(m, c_methods) and m.__objclass__ is kind for m in members.values())


def container_base(kind: type) -> Any:
    """The one of CONTAINERS from which a class derives, or None."""
    return next((base for base in CONTAINERS if issubclass(kind, base)), None)


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def slots_of(instance: object) -> dict[str, Any]:
    """The attributes that an instance keeps in `__slots__`."""
    found = {}
    for base in type(instance).__mro__:
        for name, member in vars(base).items() if "__slots__" in vars(base) else ():
            if isinstance(member, types.MemberDescriptorType):
                try:
                    found[name] = member.__get__(instance)
                except AttributeError:  # not assigned yet
                    continue
    return found


def attributes_of(instance: object) -> dict[str, Any] | None:
    """An instance's own `__dict__`, found without calling any of its code."""
    try:
        attributes: dict[str, Any] = object.__getattribute__(instance, "__dict__")
    except AttributeError:
        return None
    return attributes


def is_users_module(namespace: Mapping[str, Any]) -> bool:
    """Whether these are the globals of an algorithm or its helpers, and not those of a library."""
    name = str(namespace.get("__name__", ""))
    if name.startswith(("policybench_algorithm", "policybench.algorithms.")):
        return True
    package = name.partition(".")[0]
    if package == "policybench" or package in sys.stdlib_module_names:
        return False
    file = namespace.get("__file__") or next(iter(namespace.get("__path__", ())), None)
    return bool(file) and not {"site-packages", "dist-packages"} & set(PurePath(str(file)).parts)
