"""Translates one recorded operation into calls of kernels.cpp, where it has the kernel."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from policybench.training.fast import library
from policybench.training.fast.tracing import Node, address, tensors_in


@dataclass
class Call:
    kernel: str
    operands: list[Tensor]  # the output, then the inputs; all with two dimensions
    rows: int
    columns: int
    inner: int = 0
    constants: Sequence[float] = ()
    elementwise: bool = False


class Unsupported(Exception):
    """PyTorch must run this operation itself."""


def lower(node: Node) -> list[Call]:
    """The kernel calls that do what the operation did. Raises `Unsupported` if there are none."""
    try:
        return _lower(node)
    except RuntimeError as error:  # such as a view that the tensor's strides do not allow
        raise Unsupported from error


def _lower(node: Node) -> list[Call]:
    tensors = tensors_in((node.arguments, node.result))
    _require(all(t.dtype in (torch.float32, torch.bool) and t.numel() for t in tensors))
    _require("out" not in node.arguments)
    name = node.operation.overloadpacket.__name__.removesuffix("_")
    if name in _RULES:
        return _RULES[name](node.result, *node.arguments.values())
    _require(torch.Tag.pointwise in node.operation.tags or name in _UNTAGGED_ELEMENTWISE)
    _require(hasattr(library.load(), f"kernel_{name}"))
    return _elementwise(name, node.result, *node.arguments.values())


def _require(condition: bool) -> None:
    if not condition:
        raise Unsupported


def _constant(value: float) -> Tensor:
    return torch.tensor(float(value), dtype=torch.float32)


def _elementwise(kernel: str, out: Tensor, *values: Any) -> list[Call]:
    _require(all(isinstance(value, Tensor | int | float) for value in values))
    inputs = [v if isinstance(v, Tensor) else _constant(v) for v in values]
    operands = [out, *(tensor.expand(out.shape) for tensor in inputs)]
    # Where an input overlaps the output in another layout, the order of the loop would matter.
    layouts = {(t.data_ptr(), t.stride()) for t in operands if address(t) == address(out)}
    _require(len(layouts) == 1)
    # Walk the output in memory order, and merge the dimensions that every operand lets us merge.
    sizes: list[int] = []
    strides: list[list[int]] = []
    for dim in sorted(range(out.dim()), key=out.stride, reverse=True):
        size, own = out.shape[dim], [operand.stride(dim) for operand in operands]
        if size > 1 and strides and strides[-1] == [stride * size for stride in own]:
            sizes[-1], strides[-1] = sizes[-1] * size, own
        elif size > 1:
            sizes.append(size)
            strides.append(own)
    _require(len(sizes) <= 2)
    while len(sizes) < 2:  # a kernel always takes rows and columns
        sizes.insert(0, 1)
        strides.insert(0, [0] * len(operands))
    rows, columns = sizes
    pairs = zip(*strides, strict=True)  # each operand's stride between rows and between columns
    views = [t.as_strided((rows, columns), pair) for t, pair in zip(operands, pairs, strict=True)]
    return [Call(kernel, views, rows, columns, elementwise=True)]


def _copy(out: Tensor, source: Any, *_: Any) -> list[Call]:
    return _elementwise("clone", out, source)


def _clamp(out: Tensor, tensor: Tensor, low: Any, high: Any) -> list[Call]:
    bounds = (-math.inf if low is None else low, math.inf if high is None else high)
    return _elementwise("clamp", out, tensor, *bounds)


def _concatenate(out: Tensor, parts: list[Tensor], dim: int) -> list[Call]:
    places = torch.split(out, [part.shape[dim] for part in parts], dim)
    return [call for pair in zip(places, parts, strict=True) for call in _copy(*pair)]


def _on_rows(
    kernel: str, out: Tensor, inputs: list[Tensor], columns: int, *constants: float
) -> list[Call]:
    operands = [out, *inputs]
    _require(all(t.is_contiguous() and t.dtype == torch.float32 for t in operands))
    rows = inputs[0].numel() // columns
    return [Call(kernel, [t.view(1, -1) for t in operands], rows, columns, constants=constants)]


def _sum(out: Tensor, tensor: Tensor, dims: Any = None, *_: Any, scale: float = 1) -> list[Call]:
    if out.numel() == tensor.numel():
        return _elementwise("clone", out.view(tensor.shape), tensor)
    calls: list[Call] = []
    if not tensor.is_contiguous():
        calls = _copy(dense := torch.empty(tensor.shape, dtype=torch.float32), tensor)
        tensor = dense
    count, rank = tensor.numel() // out.numel(), tensor.dim()
    over_all = not (isinstance(dims, list) and dims)
    summed = list(range(rank)) if over_all else sorted(dim % rank for dim in dims)
    if out.numel() == 1 or summed == list(range(rank - len(summed), rank)):
        return calls + _on_rows("sum_each_row", out, [tensor], count, scale)
    _require(summed == list(range(len(summed))))
    return calls + _on_rows("sum_each_column", out, [tensor], out.numel(), scale)


def _mean(out: Tensor, tensor: Tensor, *rest: Any) -> list[Call]:
    return _sum(out, tensor, *rest, scale=out.numel() / tensor.numel())


def _norm(out: Tensor, tensor: Tensor, order: float, *_: Any) -> list[Call]:
    _require(order == 2 and out.numel() == 1)
    return _on_rows("norm", out, [tensor], tensor.numel())


def _std(out: Tensor, tensor: Tensor, _: Any, correction: Any, *__: Any) -> list[Call]:
    _require(out.numel() == 1)
    return _on_rows("std", out, [tensor], tensor.numel(), 1 if correction is None else correction)


def _on_last_dim(kernel: str, out: Tensor, inputs: list[Tensor], dim: int) -> list[Call]:
    _require(out.dim() > 0 and dim in (-1, out.dim() - 1))
    return _on_rows(kernel, out, inputs, out.shape[-1])


def _matmul(out: Tensor, left: Tensor, right: Tensor, keep: float = 0) -> list[Call]:
    """out = left · right + keep · out"""
    _require(out.is_contiguous() and address(out) not in (address(left), address(right)))
    if left.shape[1] == 1 and not keep:
        return _elementwise("mul", out, left, right)
    if out.shape[0] == 1 and out.shape[1] > 1:  # a single row, which BLAS does best as a column
        return _matmul(out.T, right.T, left.T, keep)
    calls, factors = [], []
    for factor in (left, right):
        rows, columns = factor.shape
        if factor.is_contiguous():
            factors.append(factor.as_strided(factor.shape, (columns, 1)))
        elif factor.T.is_contiguous():
            factors.append(factor.as_strided(factor.shape, (1, rows)))
        else:
            factors.append(torch.empty(factor.shape, dtype=torch.float32))
            calls += _copy(factors[-1], factor)
    rows, columns = out.shape
    kernel = "matvec" if columns == 1 else "matmul"
    return [*calls, Call(kernel, [out, *factors], rows, columns, left.shape[1], [keep])]


def _addmm(out: Tensor, bias: Tensor, left: Tensor, right: Tensor, *scales: Any) -> list[Call]:
    _require(scales == (1, 1))
    return _copy(out, bias) + _matmul(out, left, right, keep=1)


def _adam(_: None, *arguments: Any) -> list[Call]:
    weights, gradients, means, squares, maxima, steps, rate, beta1, beta2, *rest = arguments
    decay, epsilon, *switches = rest
    _require(len(weights) == 1 and isinstance(rate, Tensor) and not (maxima or decay))
    _require(all(switch is None or switch is False for switch in switches))
    inputs = [*gradients, *means, *squares, *steps, rate]
    return _on_rows("adam", weights[0], inputs, weights[0].numel(), beta1, beta2, epsilon)


_UNTAGGED_ELEMENTWISE = {"rsub", "masked_fill", "softplus_backward", "threshold_backward"}
_RULES: dict[str, Callable[..., list[Call]]] = {
    "clone": _copy,
    "_to_copy": _copy,
    "copy": lambda out, _, source, *__: _copy(out, source),
    "fill": lambda out, _, value: _copy(out, value),
    "scalar_tensor": _copy,
    "ones_like": lambda out, *_: _copy(out, 1),
    "zeros_like": lambda out, *_: _copy(out, 0),
    "zeros": lambda out, *_: _copy(out, 0),
    "clamp": _clamp,
    "cat": _concatenate,
    "stack": lambda out, parts, dim: _concatenate(out, [p.unsqueeze(dim) for p in parts], dim),
    "sum": _sum,
    "mean": _mean,
    "linalg_vector_norm": _norm,
    "std": _std,
    "_log_softmax": lambda out, x, dim, _: _on_last_dim("log_softmax", out, [x], dim),
    "_log_softmax_backward_data": lambda out, gradient, output, dim, _: _on_last_dim(
        "log_softmax_backward", out, [gradient, output], dim
    ),
    "mm": _matmul,
    "addmm": _addmm,
    "_fused_adam": _adam,
}
