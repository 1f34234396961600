"""A trace, made ready to run again and again on the same memory."""

import ctypes
import functools
from collections import defaultdict
from collections.abc import Callable
from itertools import groupby

import torch
from torch import Tensor

from policybench.training.fast import library
from policybench.training.fast.lowering import Call, Unsupported, lower
from policybench.training.fast.tracing import Node, Trace, address, tensors_in


class Program:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace  # owns the memory
        self.signature = trace.signature()
        self.result = trace.result.numpy()
        self.left_to_pytorch: list[Node] = []
        self._steps: list[Call | Node] = []
        for node in trace.nodes:
            try:
                self._steps += lower(node)
            except Unsupported:
                self._steps.append(node)
                self.left_to_pytorch.append(node)
        self._moved = self._share_memory()
        self._segments: list[Callable[[], None]] = []
        for is_native, steps in groupby(self._steps, lambda step: isinstance(step, Call)):
            if is_native:
                instructions = [self._encode(step) for step in steps if isinstance(step, Call)]
                table = (library.Instruction * len(instructions))(*instructions)
                self._segments.append(functools.partial(library.load().execute, table, len(table)))
            else:
                self._segments += [
                    functools.partial(_run_in_pytorch, s) for s in steps if isinstance(s, Node)
                ]

    def run(self) -> None:
        for segment in self._segments:
            segment()

    def _share_memory(self) -> dict[int, int]:
        """Move each temporary onto one that is no longer needed, and so likely still in cache."""
        seen_by_pytorch = [(node.arguments, node.result) for node in self.left_to_pytorch]
        pinned = {address(t) for t in tensors_in((seen_by_pytorch, self._trace.result))}
        movable = self._trace.temporaries.keys() - pinned
        calls = [step for step in self._steps if isinstance(step, Call)]
        last_use = {address(tensor): call for call in calls for tensor in call.operands}
        free: dict[int, list[int]] = defaultdict(list)  # by size
        moved: dict[int, int] = {}
        for call in calls:
            sizes = {address(tensor): tensor.untyped_storage().nbytes() for tensor in call.operands}
            sizes = {place: size for place, size in sizes.items() if place in movable}
            dying = [place for place in sizes if last_use[place] is call]
            out = address(call.operands[0])
            if out in sizes and out not in moved:
                for place in dying:
                    if (
                        place in moved
                        and sizes[place] == sizes[out]
                        and _can_overwrite(call, place)
                    ):
                        moved[out] = moved[place]
                        dying.remove(place)
                        break
            for place, size in sizes.items():
                if place not in moved:
                    moved[place] = free[size].pop() if free[size] else place
            for place in dying:
                free[sizes[place]].append(moved[place])
        return moved

    def _encode(self, call: Call) -> library.Instruction:
        out, *inputs = map(self._operand, call.operands)
        kernel = ctypes.cast(getattr(library.load(), f"kernel_{call.kernel}"), ctypes.c_void_p)
        sizes = (call.rows, call.columns, call.inner, len(inputs))
        return library.Instruction(kernel, *sizes, out, tuple(inputs), tuple(call.constants))

    def _operand(self, tensor: Tensor) -> library.Operand:
        place = address(tensor)
        start = tensor.data_ptr() - place + self._moved.get(place, place)
        return library.Operand(start, *tensor.stride(), tensor.dtype == torch.bool)


def _can_overwrite(call: Call, place: int) -> bool:
    """Whether each number at `place` is read just when the output would replace it."""
    out, *inputs = call.operands
    return call.elementwise and all(
        (t.storage_offset(), t.stride(), t.dtype) == (out.storage_offset(), out.stride(), out.dtype)
        for t in inputs
        if address(t) == place
    )


def _run_in_pytorch(node: Node) -> None:
    parameters = node.operation._schema.arguments
    positional = [node.arguments[p.name] for p in parameters if not p.kwarg_only]
    named = {p.name: node.arguments[p.name] for p in parameters if p.kwarg_only}
    result = node.operation(*positional, **named)
    for place, value in zip(tensors_in(node.result), tensors_in(result), strict=True):
        place.copy_(value)
