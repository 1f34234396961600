"""Records the tensor operations of one call, those of its backward pass included."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
_UNREPEATABLE_TAGS = {
    torch.Tag.data_dependent_output,
    torch.Tag.dynamic_output_shape,
    torch.Tag.nondeterministic_seeded,
}
# These read a tensor into Python, or start a backward pass that accumulates, without an operation.
_UNREPEATABLE_METHODS = {"numpy", "tolist", "__array__", "__repr__", "__format__", "backward"}


@dataclass
class Node:
    operation: Any
    arguments: dict[str, Any]  # by name, in order, with the defaults filled in
    result: Any


def address(tensor: Tensor) -> int:
    """Identifies the memory that a tensor shares with its views."""
    return tensor.untyped_storage().data_ptr()


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


class Trace(TorchDispatchMode):
    """Keeps every tensor alive, so that an address names one piece of memory throughout."""

    def __init__(self, call: Callable[[], Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.nodes: list[Node] = []
        self.temporaries: dict[int, int] = {}  # address: order of creation
        self.obstacle: str | None = None  # why a replay could differ from a call
        self._overwritten: list[tuple[Tensor, Tensor]] = []
        with _MethodWatch(self), self:
            self.result = call()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it means importing it, which takes seconds

    def __torch_dispatch__(
        self, operation: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if operation is aten.lift_fresh.default:
            operation = aten.lift_fresh_copy.default  # a constant, which the call may overwrite
        if operation.is_view or torch.Tag.inplace_view in operation.tags:
            return operation(*args, **kwargs)
        if _UNREPEATABLE_TAGS.intersection(operation.tags):
            self.obstacle = str(operation)
        schema = operation._schema.arguments
        given = dict(zip((parameter.name for parameter in schema), args, strict=False)) | kwargs
        arguments = _detached({p.name: given.get(p.name, p.default_value) for p in schema})
        known = {address(tensor) for tensor in tensors_in(arguments)}
        # Batch norm writes its running statistics without declaring it.
        written = [p.name for p in schema if p.is_write or p.name.startswith("running_")]
        for tensor in tensors_in([arguments[name] for name in written]):
            if address(tensor) not in self.temporaries:
                self._overwritten.append((tensor, tensor.clone()))
        result = operation(*args, **kwargs)
        created = [address(tensor) for tensor in tensors_in(result) if address(tensor) not in known]
        for place in created:
            self.temporaries.setdefault(place, len(self.temporaries))
        if any(created) or written:  # an empty tensor has the address 0
            self.nodes.append(Node(operation, arguments, _detached(result)))
        return result

    def undo(self) -> None:
        for tensor, before in reversed(self._overwritten):
            tensor.copy_(before)

    def signature(self) -> str:
        """Equal for two traces if replaying one does what the other did."""

        def describe(tensor: Tensor) -> str:
            place = self.temporaries.get(address(tensor), address(tensor))
            return f"{place}+{tensor.storage_offset()} {tensor.shape} {tensor.stride()}"

        def inputs(node: Node) -> Any:
            if node.operation is aten.lift_fresh_copy.default:
                return node.arguments["self"].tolist()
            return tree_map_only(Tensor, describe, node.arguments)

        return repr([(node.operation, inputs(node)) for node in self.nodes])


def _detached(tree: Any) -> Any:
    """Views with their own shape, which a later in-place reshape cannot change."""
    return tree_map_only(Tensor, Tensor.detach, tree)


class _MethodWatch(TorchFunctionMode):
    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(function, "__name__", None) in _UNREPEATABLE_METHODS:
            self._trace.obstacle = f"Tensor.{function.__name__}"
        return function(*args, **(kwargs or {}))
