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
                self._segments += [functools.partial(_run_in_pytorch, step) for step in steps]

    def run(self) -> None:
        for segment in self._segments:
            segment()

    def _share_memory(self) -> dict[int, int]:
        """Move each temporary onto one that is no longer needed, and so likely still in cache."""
        seen_by_pytorch = [(node.arguments, node.result) for node in self.left_to_pytorch]
        pinned = {address(t) for t in tensors_in((seen_by_pytorch, self._trace.result))}
        uses = [
            {
                address(tensor): tensor.untyped_storage().nbytes()
                for tensor in step.operands
                if address(tensor) in self._trace.temporaries and address(tensor) not in pinned
            }
            for step in self._steps
            if isinstance(step, Call)
        ]
        last_use = {place: index for index, used in enumerate(uses) for place in used}
        free: dict[int, list[int]] = defaultdict(list)
        moved: dict[int, int] = {}
        for index, used in enumerate(uses):
            for place, size in used.items():
                if place not in moved:
                    moved[place] = free[size].pop() if free[size] else place
            for place, size in used.items():
                if last_use[place] == index:
                    free[size].append(moved[place])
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


def _run_in_pytorch(node: Node) -> None:
    parameters = node.operation._schema.arguments
    positional = [node.arguments[p.name] for p in parameters if not p.kwarg_only]
    named = {p.name: node.arguments[p.name] for p in parameters if p.kwarg_only}
    result = node.operation(*positional, **named)
    for place, value in zip(tensors_in(node.result), tensors_in(result), strict=True):
        place.copy_(value)
