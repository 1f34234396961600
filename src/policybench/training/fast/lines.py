"""Follows a call line by line, to learn the names through which it reaches Python state."""

import dis
import functools
import gc
import importlib.util
import signal
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch

from policybench.training.fast.objects import is_transparent
from policybench.training.fast.obstacles import users_line
from policybench.training.fast.trust import is_trusted_module

# Code that uses one of these can read attributes without naming them.
_INDIRECT_ACCESS = {"__dict__", "__getattribute__", "__globals__", "format", "format_map"}


@dataclass
class UsedNames:
    """The names on the lines that a call executed. No other name can have affected it."""

    attributes: set[str] = field(default_factory=set)  # of any object
    # Where a line shows whose attribute it uses, as in `self.steps`, the pair of the object's class
    # and the name. Then the `steps` of an object of another class is not taken to be used.
    class_attributes: set[tuple[str, str]] = field(default_factory=set)
    methods: set[str] = field(default_factory=set)  # called at once, so they are not data
    after_a_dot: set[str] = field(default_factory=set)  # the names of all three kinds above
    variables: set[str] = field(default_factory=set)  # global, or of an enclosing function
    imports: set[str] = field(default_factory=set)
    any_attribute: bool = False  # it used `getattr` or the like

    def __len__(self) -> int:
        sets = (self.attributes, self.methods, self.variables, self.imports)
        return sum(map(len, sets)) + len(self.class_attributes) + int(self.any_attribute)

    def may_read(self, instance: object, name: str, value: object) -> bool:
        """Whether the call can have read or written this attribute of this instance."""
        return (
            name in self.attributes
            or (type(instance).__qualname__, name) in self.class_attributes
            or (name in self.methods and callable(value))
        )


class _Mention(NamedTuple):
    instruction: dis.Instruction
    owner: str | None  # the local variable whose attribute this is, if that is certain


class LineTracer:
    """Calls `on_new_names` before each line that mentions a name for the first time."""

    def __init__(self, names: UsedNames, on_new_names: Callable[[], None]) -> None:
        self._names, self._on_new_names = names, on_new_names
        self.executed: dict[CodeType, str | None] = {}  # with the user's line that called it
        self.places: dict[str, str | None] = {}  # the user's line that first used each name
        self._followed: set[FrameType] = set()
        self._handlers: set[CodeType | None] = set()

    @contextmanager
    def tracing(self) -> Iterator[None]:
        earlier, ours = sys.gettrace(), self._on_call
        # Signal handlers and the garbage collector can run code in the middle of the call. That
        # depends on the clock, so it must not count as part of the call.
        handlers = map(signal.getsignal, signal.valid_signals())
        self._handlers = {getattr(handler, "__code__", None) for handler in handlers}
        was_collecting = gc.isenabled()
        gc.disable()
        sys.settrace(ours)
        try:
            yield
        finally:
            if sys.gettrace() is ours:  # unless the call has started a debugger
                sys.settrace(earlier)
            self._followed.clear()
            if was_collecting:
                gc.enable()

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if not self._must_follow(frame):
            return None
        self._followed.add(frame)
        if frame.f_code not in self.executed:
            self.executed[frame.f_code] = users_line(frame)
        return self._on_line

    def _must_follow(self, frame: FrameType) -> bool:
        module = frame.f_globals.get("__name__") or ""
        package = module.partition(".")[0]
        if package in ("torch", "numpy") or is_trusted_module(module):
            return False
        if module.startswith(__package__) or package == "importlib":
            return False
        # The hooks that note a run's inputs stand in for functions of the standard library.
        if package in sys.stdlib_module_names or module.startswith("policybench.training.inputs"):
            # What a trusted library calls of the standard library is trusted too.
            return frame.f_back in self._followed and frame.f_code not in self._handlers
        return not self._is_an_interruption(frame)

    def _is_an_interruption(self, frame: FrameType | None) -> bool:
        """Whether the frame belongs to a signal handler, or to an import on first use."""
        while frame and frame.f_globals.get("__name__") != f"{__package__}.update":
            is_importing = frame.f_code.co_filename.startswith("<frozen importlib")
            if is_importing or frame.f_code in self._handlers:
                return True
            frame = frame.f_back
        return False

    def _on_line(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line":
            known = len(self._names)
            for mention in _mentions_by_line(frame.f_code).get(frame.f_lineno, ()):
                self._add_name(mention, frame)
            if len(self._names) > known:
                self._on_new_names()
        return self._on_line

    def _add_name(self, mention: _Mention, frame: FrameType) -> None:
        names, instruction = self._names, mention.instruction
        operation, name = instruction.opname, instruction.argval
        if operation == "MATCH_CLASS":  # it reads the attributes that the class lists
            names.any_attribute = True
            return
        if operation == "IMPORT_NAME":
            package = frame.f_globals.get("__package__")
            relative = importlib.util.resolve_name(f".{name}", package) if package else name
            names.imports |= {name, name.partition(".")[0], relative}
        elif instruction.opcode in dis.hasfree or operation.endswith(("_GLOBAL", "_NAME")):
            names.variables.add(name)
        else:
            names.after_a_dot.add(name)
            names.any_attribute |= name in _INDIRECT_ACCESS
            if mention.owner and _keeps_its_own_attributes(
                owner := frame.f_locals.get(mention.owner)
            ):
                names.class_attributes.add((type(owner).__qualname__, name))
            else:
                (names.methods if _loads_a_method(instruction) else names.attributes).add(name)
        if name not in self.places:
            self.places[name] = users_line(frame)


def _keeps_its_own_attributes(value: object) -> bool:
    """This is false for a proxy, which passes the lookup of an attribute on to another object."""
    forwarding = getattr(type(value), "__getattr__", None)
    is_direct = forwarding in (None, torch.nn.Module.__getattr__)
    return is_direct and (isinstance(value, torch.Tensor) or is_transparent(type(value)))


def _loads_a_method(instruction: dis.Instruction) -> bool:
    if sys.version_info >= (3, 12):  # the lowest bit of the argument says so
        return instruction.opname == "LOAD_ATTR" and bool((instruction.arg or 0) & 1)
    return instruction.opname == "LOAD_METHOD"


@functools.lru_cache(maxsize=1024)
def _mentions_by_line(code: CodeType) -> dict[int | None, list[_Mention]]:
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    assigned_on: dict[int | None, set[str]] = defaultdict(set)
    for each in instructions:
        if "STORE_FAST" in each.opname:
            names = each.argval if isinstance(each.argval, tuple) else [each.argval]
            assigned_on[_line_of(each)].update(names)
    # Another function could assign to these in the middle of a line.
    shared_and_changing = {*code.co_freevars, *_assigned_cells(code)}
    by_line = defaultdict(list)
    for previous, each in pairwise(instructions):  # the first one never mentions a name
        if each.opcode in (*dis.hasname, *dis.hasfree) or each.opname == "MATCH_CLASS":
            owner = None
            if previous.opname in ("LOAD_FAST", "LOAD_DEREF") and not each.is_jump_target:
                is_steady = previous.argval not in assigned_on[_line_of(each)] | shared_and_changing
                is_attribute = each.opname in ("LOAD_ATTR", "STORE_ATTR", "DELETE_ATTR")
                owner = previous.argval if is_steady and is_attribute else None
            by_line[_line_of(each)].append(_Mention(each, owner))
    return by_line


def _assigned_cells(code: CodeType) -> set[str]:
    assigned = {each.argval for each in dis.get_instructions(code) if each.opname == "STORE_DEREF"}
    nested = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return assigned.union(*map(_assigned_cells, nested))


def _line_of(instruction: dis.Instruction) -> int | None:
    return instruction.positions.lineno if instruction.positions else None


def handles_exceptions(code: CodeType) -> bool:
    """Whether the code has a `try` statement or uses `contextlib.suppress`."""
    operations = [instruction.opname for instruction in dis.get_instructions(code)]
    # Every handler begins by pushing the exception. That of a `with` then calls `__exit__`.
    return "suppress" in code.co_names or any(
        first == "PUSH_EXC_INFO" and second != "WITH_EXCEPT_START"
        for first, second in pairwise(operations)
    )
