"""Notices that any of some Python objects has changed."""

import ctypes
import gc
from collections.abc import Mapping, Sized
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter, getitem
from types import FunctionType, MethodType
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.hooks import RemovableHandle

from policybench.training.fast.objects import CONTAINERS, SCALARS, attributes_of, is_transparent

_hooks_of = attrgetter("_backward_hooks")


@dataclass
class Watch:
    """Remembers how the listed objects are when it is made. It does not look any deeper."""

    containers: list[Any] = field(default_factory=list)  # which objects each refers to
    dictionaries: list[Mapping[Any, Any]] = field(default_factory=list)  # their keys
    sized: list[Sized] = field(default_factory=list)  # their lengths
    namespaces: list[Mapping[str, Any]] = field(default_factory=list)  # one entry of each,
    names: list[str] = field(default_factory=list)  # under this name
    instances: list[Any] = field(default_factory=list)  # their classes and attribute dictionaries
    tensors: list[Tensor] = field(default_factory=list)  # their place and layout, not their values
    arrays: list[NDArray[Any]] = field(default_factory=list)  # their values
    empty_hook_tables: list[Mapping[int, Any]] = field(default_factory=list)  # that they stay so

    def __post_init__(self) -> None:
        # Holding on to the objects keeps Python from giving their addresses to other objects.
        self._objects, self._facts = self._read_objects(), self._read_facts()
        self._addresses = _addresses_of(self._objects)
        self._hooks_so_far = RemovableHandle.next_id

    def unchanged(self) -> bool:
        """Whether everything is as it was, or has been replaced by something equivalent."""
        if not (self.has_no_new_hooks() and (objects := self._objects_if_facts_hold()) is not None):
            return False
        return len(objects) == len(self._objects) and all(
            now is before or is_equivalent(now, before)
            for now, before in zip(objects, self._objects, strict=True)
        )

    def is_identical(self) -> bool:
        """Whether everything but hooks is as it was, with the very same objects."""
        objects = self._objects_if_facts_hold()
        return objects is not None and _addresses_of(objects) == self._addresses

    def has_no_new_hooks(self) -> bool:
        # Most of what a layer holds is tables for hooks. PyTorch numbers the hooks that are added
        # anywhere, so the tables need a look only when that number has grown.
        if RemovableHandle.next_id != self._hooks_so_far:
            if any(self.empty_hook_tables) or any(map(_hooks_of, self.tensors)):
                return False
            self._hooks_so_far = RemovableHandle.next_id
        return True

    def _objects_if_facts_hold(self) -> tuple[Any, ...] | None:
        try:
            return self._read_objects() if self._read_facts() == self._facts else None
        except (KeyError, RuntimeError):  # an entry was deleted, or a tensor has no memory now
            return None

    def _read_objects(self) -> tuple[Any, ...]:
        # The garbage collector lists what any container holds, in a single call for all of them.
        objects = gc.get_referents(*self.containers)
        objects += chain.from_iterable(self.dictionaries)
        objects += map(getitem, self.namespaces, self.names)
        objects += map(type, self.instances)
        objects += map(vars, self.instances)
        return tuple(objects)

    def _read_facts(self) -> list[Any]:
        return [
            *map(len, self.sized),
            *map(_content_of, self.arrays),
            *map(_layout_of, self.tensors),
        ]


def _layout_of(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype, tensor.requires_grad


def _content_of(array: NDArray[Any]) -> tuple[Any, ...]:
    return array.shape, array.dtype, array.tobytes()


def _addresses_of(objects: tuple[Any, ...]) -> bytes:
    """The same as `map(id, objects)`, but far faster: a tuple stores the addresses in a row."""
    return ctypes.string_at(id(objects) + tuple.__basicsize__, len(objects) * tuple.__itemsize__)


def is_equivalent(now: Any, before: Any, depth: int = 4) -> bool:
    """Whether an object can stand in for a watched one, as a new but equal list can.

    If this says no, the state is searched afresh, which is right too but slow.
    """
    kind = type(now)
    if now is before:
        return True
    if kind is not type(before) or not depth:
        return False
    if kind in SCALARS or isinstance(now, np.generic):
        return repr(now) == repr(before)
    if kind is np.ndarray:
        return _content_of(now) == _content_of(before)
    if kind is Tensor:
        is_plain = not (now.requires_grad or vars(now) or vars(before))
        return is_plain and _layout_of(now) == _layout_of(before)
    parts, earlier_parts = _parts_of(now), _parts_of(before)
    if parts is None or earlier_parts is None or len(parts) != len(earlier_parts):
        return False
    return all(is_equivalent(a, b, depth - 1) for a, b in zip(parts, earlier_parts, strict=True))


def _parts_of(value: Any) -> list[Any] | None:
    kind = type(value)
    if kind is list or (isinstance(value, tuple) and attributes_of(value) is None):
        return list(value)
    if kind is dict:
        return [*value, *value.values()]
    if kind is FunctionType:
        defaults = (value.__defaults__, value.__kwdefaults__)
        return [
            value.__code__,
            value.__globals__,
            vars(value),
            *defaults,
            *(value.__closure__ or ()),
        ]
    if kind is MethodType:
        return [value.__func__, value.__self__]
    is_record = is_transparent(kind) and not hasattr(kind, "__slots__")
    if is_record and not isinstance(value, (*SCALARS, *CONTAINERS)):
        return None if (attributes := attributes_of(value)) is None else [attributes]
    return None
