"""Finds all the Python state that a call can have read or changed.

Code gets at an object through a variable, an attribute or a container. So the search starts from
the function and its arguments, and follows every item of a container, and each variable and
attribute whose name is on a line that the call executed. Whatever it meets is either understood,
and then watched, or is an obstacle to replaying. Nothing is passed over as probably harmless.
"""

import builtins
import functools
import hashlib
import re
import sys
import types
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass, field
from enum import Enum
from operator import itemgetter
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from policybench.training.fast import trust
from policybench.training.fast.lines import UsedNames
from policybench.training.fast.objects import (
    CONTAINERS,
    SCALARS,
    attributes_of,
    container_base,
    is_in_c,
    is_special,
    is_transparent,
    slots_of,
)
from policybench.training.fast.watch import Watch

# Beyond these sizes, checking the state before each call would cost more than the replay saves.
MAX_OBJECTS = 20_000
MAX_ARRAY_BYTES = 200_000

_CONSTANTS = (
    np.generic, np.dtype, torch.dtype, torch.device, torch.layout, torch.memory_format, torch.Size,
    range, PurePath, re.Pattern, itemgetter, types.EllipsisType, types.NotImplementedType,
    types.GenericAlias, types.UnionType,
)  # fmt: skip
# Objects that only wrap others, and the attributes in which they keep them.
_WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    slice: ("start", "stop", "step"),
}
_HOOK_TABLES = {
    "global hooks",
    "_forward_hooks",
    "_forward_pre_hooks",
    "_backward_hooks",
    "_backward_pre_hooks",
}
_RESEEDING = {"manual_seed", "seed", "set_state", "get_state", "initial_seed"}


class Route(NamedTuple):
    """How the code gets to an object."""

    text: str  # such as "agent.losses[0]"
    name: str  # the last name on the way, here "losses"

    def attribute(self, name: str) -> "Route":
        return Route(f"{self.text}.{name}" if self.text else name, name)

    def item(self, key: object) -> "Route":
        if self.name in ("_modules", "_parameters", "_buffers") and isinstance(key, str):
            owner = self.text.removesuffix(f".{self.name}")  # the rest is as it is written in code
            return Route(f"{owner}[{key}]" if key.isdigit() else f"{owner}.{key}", key)
        shown = repr(key) if type(key) in SCALARS else "..."
        return Route(f"{self.text}[{shown}]", self.name)


@dataclass
class _Namespace:
    """Names that lead to objects. Each is followed once the call is known to use it."""

    entries: Mapping[str, Any]
    is_used: Callable[[str], bool]
    follow: Callable[[str], None]
    only_by_name: bool = False  # no entry is used unless a line names it, which saves searching
    followed: set[str] = field(default_factory=set)
    searched_with: int | None = None  # the number of used names, at the last search


class Reach:
    def __init__(self, roots: Mapping[str, Any], names: UsedNames) -> None:
        self.names = names
        self.watches: list[tuple[Route, Watch]] = []
        self.unwatchable: list[Route] = []
        self.storages: list[torch.UntypedStorage] = []  # of the tensors found, in order
        self.generators: list[torch.Generator] = []
        self.code: set[types.CodeType] = set()  # of the functions found
        self._description = hashlib.sha256()
        self._numbers: dict[int, int] = {}  # of the objects found, by their id
        self._found: list[Any] = []  # kept alive, so that their ids stay theirs
        self._library_modules: set[int] = set()
        self._namespaces: list[_Namespace] = []
        self._queue = deque((value, Route(name, name)) for name, value in roots.items())
        self._add_namespace(
            sys.modules, names.imports.__contains__, lambda name: Route(name, name), watched=False
        )
        self.extend()

    @property
    def digest(self) -> str:
        """Equal for two searches that found equal state, also in different processes."""
        return self._description.hexdigest()

    def first_change(self) -> Route | None:
        """The route to an object that is no longer as it was when the search found it."""
        return next((route for route, watch in self.watches if not watch.unchanged()), None)

    def extend(self) -> None:
        """Follow the names that have been added since the last search."""
        while not self.unwatchable:
            # Names can grow during the search too, when it finds that `getattr` is used.
            known = len(self.names)
            outdated = [each for each in self._namespaces if each.searched_with != known]
            if not outdated and not self._queue:
                break
            named = self.names.after_a_dot | self.names.variables | self.names.imports
            for namespace in outdated:
                self._follow_used_names(namespace, named)
                namespace.searched_with = known
            while self._queue and not self.unwatchable:
                self._visit(*self._queue.popleft())
        if self.generators and (used := self.names.after_a_dot & _RESEEDING):
            self.unwatchable.append(Route(f"Generator.{min(used)}", min(used)))

    def _follow_used_names(self, namespace: _Namespace, named: set[str]) -> None:
        candidates: Set[str] = namespace.entries.keys()
        is_repeat = namespace.searched_with is not None and not self.names.any_attribute
        if is_repeat or namespace.only_by_name:
            candidates = candidates & named
        new = (name for name in candidates if name not in namespace.followed)
        for name in sorted(n for n in new if isinstance(n, str) and namespace.is_used(n)):
            namespace.followed.add(name)
            namespace.follow(name)

    def _add_namespace(
        self,
        entries: Mapping[str, Any],
        is_used: Callable[[str], bool],
        route_to: Callable[[str], Route],
        watched: bool = True,
    ) -> None:
        def follow(name: str) -> None:
            self._describe(name)
            self._queue.append((entries[name], route_to(name)))
            if watched:
                self._watch(route_to(name), namespaces=[entries], names=[name])

        self._namespaces.append(_Namespace(entries, is_used, follow, entries is sys.modules))

    def _visit(self, value: Any, route: Route) -> None:
        kind = type(value)
        if kind in SCALARS or issubclass(kind, _CONSTANTS):
            self._describe(kind.__name__, repr(value))
        elif id(value) in self._numbers:
            self._describe("the same as", self._numbers[id(value)])
        elif issubclass(kind, types.ModuleType) and trust.is_trusted_module(value.__name__):
            self._describe(value.__name__)
            self._visit_library(value, route)
        elif _is_library_routine(value):
            self._describe(_name_of(value))
            self._check_library_routine(value, route)
        elif len(self._found) + len(self._queue) > MAX_OBJECTS:
            self.unwatchable.append(route)
        else:
            self._numbers[id(value)] = len(self._found)
            self._found.append(value)
            self._describe(_name_of(kind))
            self._look_into(value, route)

    def _look_into(self, value: Any, route: Route) -> None:
        kind = type(value)
        if kind in (Tensor, torch.nn.Parameter):
            self._visit_tensor(value, route)
        elif kind is np.ndarray and value.nbytes <= MAX_ARRAY_BYTES and not value.dtype.hasobject:
            self._describe(value.dtype, value.shape, value.tobytes())
            self._watch(route, arrays=[value])
        elif kind is torch.Generator:
            self.generators.append(value)
        elif kind is types.FunctionType and not trust.is_distrusted(value.__module__):
            self._visit_function(value, route)
        elif kind is types.BuiltinFunctionType and _is_method(value):
            self._describe(value.__name__)
            self._queue.append((value.__self__, route))
        elif kind in _WRAPPERS:
            self._queue += [(getattr(value, name), route) for name in _WRAPPERS[kind]]
        elif kind is weakref.ReferenceType:
            self._queue.append((value(), route))
        elif kind is types.CellType:
            self._watch(route, containers=[value])
            self._queue += [(content, route) for content in _content_of(value)]
        elif issubclass(kind, types.ModuleType):
            self._describe(value.__name__)
            self._watch(route, sized=[vars(value)])
            self._add_namespace(vars(value), self._is_used_attribute, route.attribute)
        elif issubclass(kind, type) and all(map(_is_in_python_or_trusted, value.__mro__)):
            self._visit_class(value)
        elif issubclass(kind, Enum):
            self._queue += [(value.name, route), (value.value, route), (kind, route)]
        elif is_transparent(kind) and not kind.__module__.startswith(__package__):
            self._visit_instance(value, route)
        else:
            self.unwatchable.append(route)

    def _visit_tensor(self, tensor: Tensor, route: Route) -> None:
        is_ordinary = tensor.is_cpu and tensor.layout == torch.strided and not tensor.is_nested
        if not is_ordinary or tensor.grad_fn is not None or tensor._backward_hooks:
            self.unwatchable.append(route)
            return
        layout = (tensor.shape, tensor.stride(), tensor.storage_offset())
        self._describe(layout, tensor.dtype, tensor.requires_grad)
        self.storages.append(tensor.untyped_storage())
        self._watch(route, tensors=[tensor])
        self._visit_attributes(vars(tensor), self._is_used_attribute, route)

    def _visit_function(self, function: types.FunctionType, route: Route) -> None:
        code, scope = function.__code__, function.__globals__
        self._describe(scope.get("__name__"), code.co_qualname, list(code.co_positions()))
        self._add_code(code)
        self._queue += [(function.__defaults__, route), (function.__kwdefaults__, route)]
        can_change = not _is_of_the_harness(scope.get("__name__"))
        if can_change or vars(function):
            self._visit_attributes(vars(function), self._is_used_attribute, route)
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        if trust.is_trusted_module(scope.get("__name__")):  # a decorator, whose lines are not seen
            self._queue += [(cell, route) for cell in cells.values()]
            return

        def is_used(name: str) -> bool:
            return name in self.names.variables and name in trust.names_in(code)

        def is_used_builtin(name: str) -> bool:
            return is_used(name) and name not in scope

        variable = Route("", "").attribute
        self._add_namespace(cells, self.names.variables.__contains__, variable, watched=False)
        self._add_namespace(scope, is_used, variable, watched=can_change)
        mentioned = {n: getattr(builtins, n) for n in trust.names_in(code) if hasattr(builtins, n)}
        self._add_namespace(mentioned, is_used_builtin, variable, watched=False)

    def _add_code(self, code: types.CodeType) -> None:
        self.code.add(code)
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                self._add_code(constant)

    def _visit_class(self, kind: type) -> None:
        route, members = Route(kind.__name__, kind.__name__), vars(kind)
        inherited = trust.names_in_trusted_bases(kind)
        self._describe(_name_of(kind))
        self._queue += [(other, route) for other in (*kind.__bases__, type(kind))]
        if can_change := not _is_of_the_harness(kind.__module__):
            self._watch(route, sized=[members])

        def is_used(name: str) -> bool:
            is_pythons = is_special(name) or name == "_abc_impl"
            return not is_pythons and (self._is_used_attribute(name) or name in inherited)

        def is_special_method(name: str) -> bool:
            """Python calls these without the code naming them."""
            return is_special(name) and type(members[name]) in (types.FunctionType, *_WRAPPERS)

        self._add_namespace(members, is_used, route.attribute, watched=can_change)
        self._add_namespace(members, is_special_method, route.attribute, watched=False)

    def _visit_instance(self, instance: Any, route: Route) -> None:
        kind: type = type(instance)
        self._queue.append((kind, route))
        if scalar := next((base for base in SCALARS if issubclass(kind, base)), None):
            self._describe(scalar.__repr__(instance))  # type: ignore[call-arg]
        if container := container_base(kind):
            self._visit_items(instance, container, route)
        if kind in CONTAINERS:
            return
        attributes, inherited = attributes_of(instance), trust.names_in_trusted_bases(kind)
        # A library may look up the public attributes of its own classes by computed names.
        of_library = trust.is_trusted_module(kind.__module__) and kind is not types.SimpleNamespace

        def is_used(name: str) -> bool:
            if name in inherited or (of_library and not name.startswith("_")):
                return True
            if attributes is None or name not in attributes or self.names.any_attribute:
                return self._is_used_attribute(name)
            return self.names.may_read(instance, name, attributes[name])

        if any(vars(base).get("__slots__") for base in kind.__mro__):
            self._watch(route, containers=[instance])
            self._add_namespace(slots_of(instance), is_used, route.attribute, watched=False)
        if attributes is None:
            return
        if of_library:  # watching a layer as a whole is quicker than watching it name by name
            self._watch(route, containers=[attributes], sized=[attributes])
            self._add_namespace(attributes, is_used, route.attribute, watched=False)
        else:
            if not _is_of_the_harness(kind.__module__):
                self._watch(route, instances=[instance])
            self._visit_attributes(attributes, is_used, route)

    def _visit_attributes(
        self, attributes: dict[str, Any], is_used: Callable[[str], bool], route: Route
    ) -> None:
        """Watch the attributes that are used, and watch for new ones."""
        if attributes:
            self._watch(route, sized=[attributes])
            self._add_namespace(attributes, is_used, route.attribute)
        else:
            self._watch(route, containers=[attributes])

    def _visit_items(self, container: Any, base: Any, route: Route) -> None:
        length = base.__len__(container)
        if length > MAX_OBJECTS:
            self.unwatchable.append(route)
            return
        self._describe(length)
        items: Iterable[tuple[Any, Any]] = enumerate(base.__iter__(container))
        if issubclass(base, dict):
            items = list(base.items(container))
            self._queue += [(key, route) for key, _ in items]
        elif base in (set, frozenset):  # their order depends on the process
            if not all(type(member) in SCALARS for member in base.__iter__(container)):
                self.unwatchable.append(route)
                return
            items = enumerate(sorted(base.__iter__(container), key=repr))
        self._queue += [(item, route.item(key)) for key, item in items]
        if base is defaultdict:
            self._queue.append((container.default_factory, route))
        if not length and route.name in _HOOK_TABLES:
            self._watch(route, empty_hook_tables=[container])
        elif base not in (tuple, frozenset):
            # Anything that is put into an empty container shows among what it refers to.
            sized = [container] if length else []
            keyed = sized if issubclass(base, dict) else []
            self._watch(route, containers=[container], sized=sized, dictionaries=keyed)

    def _visit_library(self, module: types.ModuleType, route: Route) -> None:
        """A library counts as constant, but the call may use a part of it that is not trusted."""
        if id(module) in self._library_modules:
            return
        self._library_modules.add(id(module))

        def follow(name: str) -> None:
            member = vars(module)[name]
            if isinstance(member, types.ModuleType) and trust.is_trusted_module(member.__name__):
                self._visit_library(member, route.attribute(name))
            elif _is_library_routine(member):
                self._check_library_routine(member, route.attribute(name))
            elif isinstance(member, types.ModuleType | torch.Generator) or not _is_trusted(member):
                self._queue.append((member, route.attribute(name)))

        is_used = self.names.after_a_dot.__contains__
        self._namespaces.append(_Namespace(vars(module), is_used, follow, only_by_name=True))

    def _check_library_routine(self, routine: Any, route: Route) -> None:
        if trust.has_side_effects(routine):
            self.unwatchable.append(route)
        self.names.any_attribute |= trust.reads_any_attribute(routine)

    def _is_used_attribute(self, name: str) -> bool:
        names = self.names
        return name in names.after_a_dot or (names.any_attribute and not is_special(name))

    def _watch(self, route: Route, **objects: list[Any]) -> None:
        self.watches.append((route, Watch(**objects)))

    def _describe(self, *facts: object) -> None:
        self._description.update(repr(facts).encode())


def _is_library_routine(value: Any) -> bool:
    """Whether this is a function, class or descriptor of a trusted library that holds no state."""
    kind = type(value)
    if kind is types.FunctionType:
        is_closure = "<locals>" in value.__code__.co_qualname
        return trust.is_trusted_module(value.__globals__.get("__name__")) and not is_closure
    if kind is types.BuiltinFunctionType or issubclass(kind, type):
        return trust.is_trusted_module(value.__module__)
    if kind in _WRAPPERS:
        return False
    descriptors = (types.MemberDescriptorType, types.GetSetDescriptorType)
    if kind in descriptors or kind.__name__ == "_tuplegetter":  # the field of a named tuple
        return True
    if kind in (types.MethodDescriptorType, types.WrapperDescriptorType):
        return trust.is_trusted_module(value.__objclass__.__module__)
    return kind.__module__ in ("torch._ops", "typing") or kind in (np.ufunc, type(np.sum))


def _is_in_python_or_trusted(kind: type) -> bool:
    return not is_in_c(kind) or trust.is_trusted_module(kind.__module__)


def _is_of_the_harness(module: str | None) -> bool:
    """Our own functions and classes are followed like any, but count as constant like a library."""
    return (module or "").startswith("policybench.training.")


def _is_trusted(member: Any) -> bool:
    if isinstance(member, types.FunctionType):
        modules = (member.__module__, member.__globals__.get("__name__"))  # they differ if wrapped
        return all(map(trust.is_trusted_module, modules))
    is_routine = isinstance(member, types.BuiltinFunctionType | type)
    return trust.is_trusted_module((member if is_routine else type(member)).__module__)


def _is_method(builtin: types.BuiltinFunctionType) -> bool:
    return builtin.__self__ is not None and not isinstance(builtin.__self__, types.ModuleType)


def _name_of(routine: Any) -> str:
    name = getattr(routine, "__qualname__", None) or getattr(routine, "__name__", None)
    return f"{getattr(routine, '__module__', '')}.{name or routine}"


def _content_of(cell: types.CellType) -> list[Any]:
    """A list of the variable's value, which is empty if it has not been assigned yet."""
    try:
        return [cell.cell_contents]
    except ValueError:
        return []
