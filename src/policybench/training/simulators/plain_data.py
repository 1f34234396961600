"""Converts spaces and numbers to and from plain data, which loads without running any code.

A description is a pair of a kind, such as "Box" or "array", and the content to build it from.
"""

import sys
from collections import deque
from typing import Any

import numpy as np
from gymnasium import spaces

from policybench.errors import UsageError

Description = tuple[str, Any]

# The arguments that build each kind of space again.
_SPACES = {
    "Box": ("low", "high", "dtype"),
    "Discrete": ("n", "start"),
    "MultiDiscrete": ("nvec", "start", "dtype"),
    "MultiBinary": ("n",),
    "Dict": ("spaces",),
    "Tuple": ("spaces",),
    "OneOf": ("spaces",),
    "Text": ("max_length", "min_length", "charset"),
}


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")  # if nothing has imported it, there are no tensors
    return torch is not None and isinstance(value, torch.Tensor)


def describe(value: Any) -> Description:
    if isinstance(value, spaces.Space):
        return _describe_space(value)
    if isinstance(value, dict):
        return "items", [(key, describe(part)) for key, part in value.items()]
    if isinstance(value, tuple):
        return "tuple", [describe(part) for part in value]
    if isinstance(value, list):
        return "list", [describe(part) for part in value]
    if isinstance(value, deque):
        return "deque", ([describe(part) for part in value], value.maxlen)
    if is_tensor(value):
        return "tensor", describe(value.detach().cpu().numpy())
    if isinstance(value, np.ndarray):
        return "array", (value.tolist(), value.dtype.name)
    if isinstance(value, np.floating):  # its precision decides that of what is computed from it
        return "scalar", (value.item(), value.dtype.name)
    if isinstance(value, np.generic):
        return "plain", value.item()
    if isinstance(value, np.dtype):
        return "plain", value.name
    return "plain", value


def _describe_space(space: spaces.Space[Any]) -> Description:
    kind = next((name for name in _SPACES if isinstance(space, getattr(spaces, name))), None)
    if kind is None:
        return "unknown", type(space).__name__

    def argument(name: str) -> Any:
        if isinstance(space, spaces.Text) and name == "charset":
            return "".join(space.character_list)  # in the order in which they are numbered
        return getattr(space, name)

    return kind, {name: describe(argument(name)) for name in _SPACES[kind]}


def build(description: Description) -> Any:
    kind, content = description
    if kind in _SPACES:
        return getattr(spaces, kind)(**{name: build(part) for name, part in content.items()})
    if kind == "items":  # as a list, because Dict would sort the keys of a dictionary
        return [(key, build(part)) for key, part in content]
    if kind == "tuple":
        return tuple(build(part) for part in content)
    if kind == "list":
        return [build(part) for part in content]
    if kind == "deque":
        parts, longest = content
        return deque((build(part) for part in parts), longest)
    if kind == "tensor":
        import torch

        return torch.from_numpy(build(content))
    if kind == "array":
        values, dtype = content
        return np.array(values, dtype)
    if kind == "scalar":
        value, dtype = content
        return np.dtype(dtype).type(value)
    if kind == "unknown":
        raise UsageError(f"the policy's space is a {content}, which only its own code can build")
    return content
