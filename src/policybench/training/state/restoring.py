"""Rebuilds a graph of Python objects from the description that saving.py wrote."""

import sys
import types
from collections import defaultdict, deque
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from policybench.training.fast.objects import attributes_of, container_base
from policybench.training.state import kinds
from policybench.training.state.errors import CannotRestore
from policybench.training.state.memory import new_bytes, restore_bytes
from policybench.training.state.saving import Description, Originals

_SIMPLE_CONSTANTS: dict[str, Any] = {
    "bytes": lambda text: text.encode("latin-1"),
    "complex": complex,
    "range": range,
    "device": torch.device,
    "path": Path,
    "numpy dtype": np.lib.format.descr_to_dtype,
    "torch dtype": lambda name: _require_instance(vars(torch)[name], torch.dtype),
    "ellipsis": lambda: Ellipsis,
}


class Restorer:
    def __init__(self, originals: Originals, description: Description) -> None:
        self._originals, self._description = originals, description
        self._entries: list[Description] = description["objects"]
        self._objects: dict[int, Any] = {}
        self._memory = [self._restore_memory(entry) for entry in description["memory"]]

    def restore(self) -> dict[str, Any]:
        """Refill every object, and return the values of the roots."""
        pairs = [(self._object(index), entry) for index, entry in enumerate(self._entries)]
        # Attributes come first, since the hash of a key may depend on them. The objects' own
        # methods come last and from the inside out, since they may use anything that they hold.
        for value, entry in pairs:
            self._fill_attributes(value, entry)
        for value, entry in pairs:
            self._fill_items(value, entry)
        for value, entry in reversed(pairs):
            self._fill_by_own_method(value, entry)
        return {name: self._value(root) for name, root in self._description["roots"].items()}

    def _restore_memory(self, entry: Description) -> Tensor:
        if entry["original"] is None:
            return new_bytes(entry["bytes"], entry["device"])
        return restore_bytes(entry["bytes"], self._originals.regions[entry["original"]].as_bytes())

    def _value(self, described: Any) -> Any:
        if not isinstance(described, list):
            return described
        tag, *parts = described
        if tag == "object":
            return self._object(parts[0])
        if tag == "storage":
            return self._memory[parts[0]].untyped_storage()
        if tag == "immutable":
            kind, items = self._value(parts[0]), [self._value(item) for item in parts[1]]
            if kind is torch.Size:
                return torch.Size(items)
            return (tuple if issubclass(kind, tuple) else frozenset).__new__(kind, items)
        if tag == "member":
            return self._value(parts[0]).__members__[parts[1]]
        if tag == "slice":
            return slice(*map(self._value, parts))
        if tag == "numpy scalar":
            return np.frombuffer(self._value(parts[1]), self._value(parts[0]))[0]
        return _SIMPLE_CONSTANTS[tag](*parts)

    def _object(self, index: int) -> Any:
        if index not in self._objects:
            entry = self._entries[index]
            is_new = entry["original"] is None
            found = self._make(entry) if is_new else self._originals.objects[entry["original"]]
            self._objects[index] = found
        return self._objects[index]

    def _make(self, entry: Description) -> Any:
        """An object that did not exist at the start of the loop. It is filled later."""
        if "tensor" in entry:
            return self._make_tensor(entry["tensor"])
        if "array" in entry:
            offset, shape, strides = entry["array"]["layout"]
            memory = self._memory[entry["array"]["memory"]].numpy()
            return np.ndarray(shape, self._value(entry["array"]["dtype"]), memory, offset, strides)
        if "objects" in entry:
            return np.empty(entry["objects"]["shape"], object)
        if "whole" in entry:
            state = self._filled(entry["state"])
            return kinds.WHOLE[entry["whole"]].make(state)
        if "method" in entry:
            owner, name = entry["method"]
            if name.startswith("__") or isinstance(self._value(owner), types.ModuleType):
                raise CannotRestore(f"its checkpoint names the method {name}")
            return getattr(self._value(owner), name)
        if "name" in entry:
            module, name = entry["name"]
            found = getattr(sys.modules.get(module), name, None)
            if found is None or not (isinstance(found, type) or kinds.is_arithmetic(module, name)):
                raise CannotRestore(f"{module} is imported in its loop; import it at the top")
            return found
        kind = self._value(entry["class"])
        if not kinds.can_be_built(kind):
            raise CannotRestore(f"its checkpoint asks for a new {kind.__name__}")
        base: Any = container_base(kind) or object
        value = (kind if issubclass(kind, types.SimpleNamespace) else base).__new__(kind)
        if base is deque:
            deque.__init__(value, (), entry.get("maxlen"))
        return value

    def _filled(self, described: Any) -> Any:
        """A dictionary whose entries are needed before the others are filled."""
        value = self._value(described)
        if isinstance(value, dict):
            self._fill_items(value, self._entries[described[1]])
        return value

    def _view(self, facts: Description) -> Tensor:
        memory = self._memory[facts["memory"]]
        empty = torch.empty(0, dtype=self._value(facts["dtype"]), device=memory.device)
        return empty.set_(memory.untyped_storage(), *facts["layout"])

    def _make_tensor(self, facts: Description) -> Tensor:
        view = self._view(facts)
        if facts["computed_from"]:
            leaves = map(self._value, facts["computed_from"])
            return _LostGraph.apply(facts["path"], view, *leaves)  # type: ignore[no-any-return, no-untyped-call]
        if facts["is_parameter"]:
            return torch.nn.Parameter(view, facts["requires_grad"])
        return view.requires_grad_(facts["requires_grad"])

    def _fill_attributes(self, value: Any, entry: Description) -> None:
        if (facts := entry.get("tensor")) and not facts["computed_from"]:
            value.requires_grad_(False)
            value.grad = None
            value.data = self._view(facts)
            value.requires_grad_(facts["requires_grad"])
        if "filled" in entry:
            value.filled = entry["filled"]
            restore_bytes(entry["bytes"], value.filled_bytes())
        if "cell" in entry:
            value.cell_contents = self._value(entry["cell"])
        for name, described in entry.get("namespace", {}).items():
            if vars(value).get(name) is not (member := self._value(described)) or member is None:
                setattr(value, name, member)
        if "attributes" in entry:
            attributes = attributes_of(value)
            assert attributes is not None
            restored = {name: self._value(each) for name, each in entry["attributes"].items()}
            attributes.clear()
            attributes.update(restored)
        for name, described in entry.get("slots", {}).items():
            object.__setattr__(value, name, self._value(described))

    def _fill_items(self, value: Any, entry: Description) -> None:
        base = container_base(type(value))
        if "pairs" in entry:
            base.clear(value)
            for key, item in entry["pairs"]:
                base.__setitem__(value, self._value(key), self._value(item))
            if base is defaultdict:
                value.default_factory = self._value(entry["factory"])
        elif "items" in entry:
            base.clear(value)
            (base.update if base is set else base.extend)(value, map(self._value, entry["items"]))
        elif "objects" in entry:
            for index, item in zip(np.ndindex(value.shape), entry["objects"]["items"], strict=True):
                value[index] = self._value(item)
        elif (facts := entry.get("tensor")) and facts["grad"] is not None:
            value.grad = self._value(facts["grad"])

    def _fill_by_own_method(self, value: Any, entry: Description) -> None:
        if "whole" in entry:
            kinds.WHOLE[entry["whole"]].write(value, self._value(entry["state"]))
        elif "state_dict" in entry:
            value.load_state_dict(self._value(entry["state_dict"]))
        elif "state" in entry:
            value.__setstate__(self._value(entry["state"]))


class _LostGraph(torch.autograd.Function):
    """Stands in for the autograd graph of a tensor, which a checkpoint cannot hold.

    Such a tensor is usually just a loss that was kept for logging. But if the algorithm does take
    its gradient, the run must start again and not go on with a wrong one.
    """

    @staticmethod
    def forward(context: Any, path: str, values: Tensor, *leaves: Tensor) -> Tensor:
        context.path = path
        return values.clone()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> None:
        raise CannotRestore(
            f"it takes the gradient of {context.path}, which an earlier iteration computed; "
            "compute that in the iteration that uses it"
        )


def _require_instance(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise CannotRestore(f"its checkpoint has {value!r} in place of a {kind.__name__}")
    return value
