"""The libraries that an update may call without being watched from the inside.

Their functions compute only from their arguments, apart from the exceptions listed here. All other
Python code is followed line by line, and all other compiled code makes the update run plain.
"""

import functools
from types import CodeType, FunctionType
from typing import Any

_TRUSTED_PACKAGES = {
    "torch", "numpy", "builtins", "math", "cmath", "operator", "_operator", "itertools",
    "functools", "_functools", "collections", "_collections", "contextlib", "typing", "types",
    "abc", "enum", "numbers", "dataclasses", "copy",
}  # fmt: skip
_UNTRUSTED_MODULES = ("numpy.random", "torch.random", "torch.serialization")
_DEPENDS_ON_THE_WORLD = {
    "print", "input", "open", "breakpoint", "id", "hash", "eval", "exec", "globals", "locals",
    "__import__", "load", "loadtxt", "genfromtxt", "fromfile", "from_file", "memmap", "save",
    "savez", "savez_compressed", "savetxt", "use_deterministic_algorithms",
}  # fmt: skip
# These can read an attribute whose name appears nowhere in the code.
_READS_ANY_ATTRIBUTE = {
    "getattr", "setattr", "hasattr", "delattr", "vars", "dir", "attrgetter", "methodcaller",
}  # fmt: skip
# Every layer has several dictionaries that are named like this. They serve saving and loading, or
# describe hooks that are watched anyway, so no time is spent on them.
_BOOKKEEPING = ("state_dict", "_with_kwargs", "_always_called", "_non_persistent")


def is_distrusted(name: str | None) -> bool:
    """Whether this is one of the parts of a trusted package that have state."""
    return name is not None and name.startswith(_UNTRUSTED_MODULES)


def is_trusted_module(name: str | None) -> bool:
    if not name or is_distrusted(name):
        return False
    return name.partition(".")[0] in _TRUSTED_PACKAGES


def has_side_effects(function: Any) -> bool:
    """Whether a function of a trusted package reads or changes more than its arguments."""
    name = getattr(function, "__name__", "")
    changes_a_setting = name.startswith("set_") and name != "set_grad_enabled"
    return name in _DEPENDS_ON_THE_WORLD or changes_a_setting


def reads_any_attribute(function: Any) -> bool:
    module = getattr(function, "__module__", None)
    name = getattr(function, "__name__", None)
    return module in ("copy", "dataclasses") or name in _READS_ANY_ATTRIBUTE


@functools.cache
def names_in_trusted_bases(kind: type) -> frozenset[str]:
    """The attributes that methods inherited from a library may use, such as `training`."""
    names: set[str] = set()
    for base in kind.__mro__:
        for name, member in vars(base).items() if is_trusted_module(base.__module__) else ():
            names.add(name)  # a subclass may override it
            function = getattr(member, "fget", None) or getattr(member, "__func__", member)
            while isinstance(function, FunctionType):
                names |= names_in(function.__code__)
                function = getattr(function, "__wrapped__", None)
    return frozenset(name for name in names if not any(part in name for part in _BOOKKEEPING))


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> frozenset[str]:
    """Every attribute, global and string that this code, or code nested in it, mentions."""
    names = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names |= names_in(constant)
        elif isinstance(constant, str):
            names.add(constant)
    return frozenset(names)
