"""Decides how each kind of object is saved, and reads and writes those that are saved whole."""

import array
import functools
import io
import logging
import random
import re
import sys
import threading
import types
import weakref
from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
import torch

from policybench.training.fast.objects import is_special, is_transparent, is_users_module

# These hold no state that training depends on. A checkpoint can only refer to an original one.
_STATELESS = (
    type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.CodeType,
    types.MemberDescriptorType, types.GetSetDescriptorType, types.MethodDescriptorType,
    types.WrapperDescriptorType, types.GenericAlias, types.UnionType, types.MappingProxyType,
    np.ufunc, type(np.sum), re.Pattern, weakref.ReferenceType, type(threading.Lock()),
    type(threading.RLock()), threading.Thread, logging.Logger, logging.Handler, Enum,
    torch.layout, torch.memory_format,
)  # fmt: skip
# Progress bars and metric writers only take output.
_WRITERS = ("_csv", "tqdm", "rich", "wandb", "tensorboardX", "torch.utils.tensorboard")
_STATELESS_MODULES = ("typing", "torch._ops", "_collections", "pydantic", *_WRITERS)
# Objects that only wrap others, and the attributes in which they keep them.
WRAPPERS: dict[type, tuple[str, ...]] = {
    functools.partial: ("func", "args", "keywords"),
    type(functools.cache(int)): ("__wrapped__",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
}


class Whole(NamedTuple):
    """How to save an object whose state lies in C."""

    read: Callable[[Any], Any]
    write: Callable[[Any, Any], object]
    make: Callable[[Any], Any]  # an object that `write` can be called on, given the state


def _new_bit_generator(state: dict[str, Any]) -> Any:
    kinds = {kind.__name__: kind for kind in np.random.BitGenerator.__subclasses__()}
    return kinds[state["bit_generator"]]()


WHOLE: dict[str, Whole] = {
    "numpy.random._generator.Generator": Whole(
        lambda generator: generator.bit_generator.state,
        lambda generator, state: setattr(generator.bit_generator, "state", state),
        lambda state: np.random.Generator(_new_bit_generator(state)),
    ),
    "numpy.random.mtrand.RandomState": Whole(
        lambda generator: generator.get_state(legacy=False),
        lambda generator, state: generator.set_state(state),
        lambda state: np.random.RandomState(_new_bit_generator(state)),
    ),
    "random.Random": Whole(
        random.Random.getstate, random.Random.setstate, lambda _: random.Random()
    ),
    "torch._C.Generator": Whole(
        torch.Generator.get_state, torch.Generator.set_state, lambda _: torch.Generator()
    ),
    "array.array": Whole(
        lambda numbers: (numbers.typecode, numbers.tobytes()),
        lambda numbers, state: numbers.__setitem__(slice(None), array.array(*state)),
        lambda state: array.array(state[0]),
    ),
    "builtins.bytearray": Whole(
        bytes, lambda buffer, state: buffer.__setitem__(slice(None), state), lambda _: bytearray()
    ),
}


def name_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def is_stateless(value: Any) -> bool:
    kind = type(value)
    if issubclass(kind, io.IOBase):  # a file that is being read has a position that matters
        return value.closed or not value.readable()
    module = kind.__module__ or ""
    in_module = any(f"{module}.".startswith(f"{name}.") for name in _STATELESS_MODULES)
    return in_module or issubclass(kind, _STATELESS)


def users_namespace(value: Any) -> dict[str, Any] | None:
    """The variables of a module or class of the user's own, which a loop may assign to."""
    if isinstance(value, types.ModuleType):
        is_users = is_users_module(vars(value))
    elif isinstance(value, type) and not issubclass(value, Enum):
        is_users = _is_users_class(value)
    else:
        return None
    if not is_users:
        return None
    return {name: member for name, member in vars(value).items() if _is_variable(name, member)}


def _is_variable(name: str, member: Any) -> bool:
    """Python's own entries are left out. Special methods are not, since they can hold state."""
    return isinstance(member, types.FunctionType) or not (is_special(name) or name == "_abc_impl")


def has_own_getstate(kind: type) -> bool:
    """Whether a class of the user's or of ours chooses what is saved of it.

    A library's choice is not followed, since it may drop state: an environment's often does.
    """
    owner = next(base for base in kind.__mro__ if "__getstate__" in vars(base))
    is_ours = owner.__module__.startswith("policybench.")
    return (is_ours or _is_users_class(owner)) and hasattr(kind, "__setstate__")


def _is_users_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return module is not None and is_users_module(vars(module))


def can_be_built(kind: type) -> bool:
    """Whether a checkpoint may make an instance. One with a finaliser would get to run code."""
    return is_transparent(kind) and not hasattr(kind, "__del__")


def is_arithmetic(module: str, name: str) -> bool:
    """Whether a checkpoint may name this function. One that could do harm is not among them."""
    if module in ("torch.nn.functional", "torch._C._nn", "math"):
        return not name.startswith("_")
    return module == "torch" and hasattr(torch.ops.aten, name)
