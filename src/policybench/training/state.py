"""Saves and restores, in place, the kinds of object that an algorithm can register."""

from typing import Any

import numpy as np
import torch

from policybench.errors import UsageError


def capture(holder: Any) -> Any:
    if isinstance(holder, np.random.Generator):
        return holder.bit_generator.state
    if isinstance(holder, torch.Generator):
        return holder.get_state()
    if isinstance(holder, np.ndarray):
        return torch.from_numpy(holder)
    if isinstance(holder, torch.Tensor):
        return holder.detach()
    if hasattr(holder, "state_dict"):
        return holder.state_dict()
    raise UsageError(
        f"run.iterations cannot save a {type(holder).__name__}; pass modules, optimisers, "
        "tensors, arrays, random generators, or objects with state_dict and load_state_dict"
    )


def restore(holder: Any, state: Any) -> None:
    if isinstance(holder, np.random.Generator):
        holder.bit_generator.state = state
    elif isinstance(holder, torch.Generator):
        holder.set_state(state)
    elif isinstance(holder, np.ndarray):
        holder[...] = state.numpy()
    elif isinstance(holder, torch.Tensor):
        holder.detach().copy_(state)
    else:
        holder.load_state_dict(state)
