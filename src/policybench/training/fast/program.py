"""A trace, made ready to run again and again on the same memory."""

import ctypes
import functools
from collections.abc import Callable
from itertools import groupby

import torch
from torch import Tensor

from policybench.training.fast import library
from policybench.training.fast.lowering import Call, Unsupported, lower
from policybench.training.fast.memory import share_memory
from policybench.training.fast.tracing import Node, Trace, address, tensors_in


class Program:
    """Runs stretches of operations in kernels.cpp, and those that it lacks in PyTorch.

    The tensors in `keep` hold their results after each run. Other temporaries share memory.
    """

    def __init__(self, trace: Trace, keep: list[Tensor]) -> None:
        self._trace = trace  # owns the memory
        self.left_to_pytorch: list[Node] = []
        self._steps: list[Call | Node] = []  # owns the constants that lowering makes
        for node in trace.nodes:
            try:
                self._steps += lower(node)
            except Unsupported:
                self._steps.append(node)
                self.left_to_pytorch.append(node)
        seen_by_pytorch = [(node.arguments, node.result) for node in self.left_to_pytorch]
        pinned = {address(tensor) for tensor in tensors_in((seen_by_pytorch, keep))}
        calls = [step for step in self._steps if isinstance(step, Call)]
        self._moved = share_memory(calls, movable=trace.temporaries - pinned)
        self._operands: list[library.Operand] = []
        self._segments: list[Callable[[], None]] = []
        for is_native, steps in groupby(self._steps, lambda step: isinstance(step, Call)):
            if is_native:
                self._segments.append(self._native([s for s in steps if isinstance(s, Call)]))
            else:
                self._segments += [_in_pytorch(s) for s in steps if isinstance(s, Node)]
        # Most programs are a single call, which then needs no Python around it.
        self.run = self._segments[0] if len(self._segments) == 1 else self._run_segments

    def _run_segments(self) -> None:
        for segment in self._segments:
            segment()

    def follow(self, moves: dict[int, int]) -> None:
        """Use tensors that have moved in memory, given their new data pointers by their old."""
        for operand in self._operands:
            operand.data = moves.get(operand.data, operand.data)

    def _native(self, calls: list[Call]) -> Callable[[], None]:
        table = (library.Instruction * len(calls))(*map(self._encode, calls))
        for instruction in table:
            self._operands += instruction.inputs[: instruction.input_count]
        return functools.partial(library.load().execute, table, len(table))

    def _encode(self, call: Call) -> library.Instruction:
        out, *inputs = map(self._operand, call.operands)
        kernel = ctypes.cast(getattr(library.load(), f"kernel_{call.kernel}"), ctypes.c_void_p)
        sizes = (call.rows, call.columns, call.inner, len(inputs))
        return library.Instruction(kernel, *sizes, out, tuple(inputs), tuple(call.constants))

    def _operand(self, tensor: Tensor) -> library.Operand:
        place = address(tensor)
        start = tensor.data_ptr() - place + self._moved.get(place, place)
        return library.Operand(start, *tensor.stride(), tensor.dtype == torch.bool)


def _in_pytorch(node: Node) -> Callable[[], None]:
    if node.operation is torch.ops.aten._local_scalar_dense.default:
        return functools.partial(_require_valid, node.arguments["self"], node.place)
    parameters = [p for p in node.operation._schema.arguments if p.name in node.arguments]
    positional = [node.arguments[p.name] for p in parameters if not p.kwarg_only]
    named = {p.name: node.arguments[p.name] for p in parameters if p.kwarg_only}
    operation, recorded = node.operation, node.result

    def run() -> None:
        result = operation(*positional, **named)
        if isinstance(recorded, Tensor):
            recorded.copy_(result)
        elif recorded is not None:
            for place, value in zip(tensors_in(recorded), tensors_in(result), strict=True):
                place.copy_(value)

    return run


def _require_valid(is_valid: Tensor, place: str | None) -> None:
    if not is_valid:
        raise ValueError(
            f"a distribution was given a parameter or a value that it does not allow, such as NaN "
            f"({place}); --no-compile shows the values"
        )
