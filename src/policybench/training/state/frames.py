"""Reads and writes the local variables of the functions that are running the algorithm's loop."""

import ctypes
import dis
import functools
import sys
from collections.abc import Mapping
from types import CodeType, FrameType
from typing import Any

_NEVER_FALLS_THROUGH = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE", "JUMP")


def live_variables(frame: FrameType) -> dict[str, Any]:
    """The variables whose present values the function may still read.

    Most variables of a loop are assigned anew before they are next read, and need no saving.
    """
    live = _live_names(frame.f_code, frame.f_lasti)
    return {name: value for name, value in frame.f_locals.items() if name in live}


def set_variables(frame: FrameType, values: Mapping[str, Any]) -> None:
    frame.f_locals.update(values)
    if sys.version_info < (3, 13):  # until then, `f_locals` is only a copy
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))


@functools.lru_cache(maxsize=64)
def _live_names(code: CodeType, offset: int) -> frozenset[str]:
    names = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
    if {"locals", "vars", "eval", "exec"} & set(code.co_names):
        return frozenset(names)
    instructions = list(dis.get_instructions(code))
    successors = _successors(code, instructions)
    start = max(index for index, each in enumerate(instructions) if each.offset <= offset)

    def is_read_before_it_is_assigned(name: str) -> bool:
        pending, seen = [start], {start}
        while pending:
            index = pending.pop()
            instruction = instructions[index]
            if name in _variables_of(instruction):
                if instruction.opname not in ("STORE_FAST", "STORE_DEREF"):
                    return True
                continue
            pending += successors[index] - seen
            seen |= successors[index]
        return False

    return frozenset(filter(is_read_before_it_is_assigned, names))


def _variables_of(instruction: dis.Instruction) -> tuple[str, ...]:
    if instruction.opcode not in (*dis.haslocal, *dis.hasfree):
        return ()
    named = instruction.argval  # from Python 3.13 on, one instruction can name two
    return named if isinstance(named, tuple) else (named,)


def _successors(code: CodeType, instructions: list[dis.Instruction]) -> list[set[int]]:
    """For each instruction, the indices of those that can run next."""
    index_at = {instruction.offset: index for index, instruction in enumerate(instructions)}
    handlers = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    successors = []
    for index, instruction in enumerate(instructions):
        following = {index_at[h.target] for h in handlers if h.start <= instruction.offset < h.end}
        if instruction.opcode in dis.hasjrel:
            following.add(index_at[instruction.argval])
        is_conditional = "_IF_" in instruction.opname
        stops = instruction.opname.startswith(_NEVER_FALLS_THROUGH) and not is_conditional
        if not stops and index + 1 < len(instructions):
            following.add(index + 1)
        successors.append(following)
    return successors
