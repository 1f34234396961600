"""Treats the memory of tensors and arrays alike, so that views of it are restored as views."""

import ctypes
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Region:
    """The whole of one allocation."""

    start: int
    size: int
    owner: Any = field(compare=False)  # a storage, or an array that is no view

    @property
    def end(self) -> int:
        return self.start + self.size

    @property
    def device(self) -> str:
        return str(self.owner.device) if isinstance(self.owner, torch.UntypedStorage) else "cpu"

    def as_bytes(self) -> Tensor:
        """A view of the region, and not a copy."""
        if isinstance(self.owner, torch.UntypedStorage):
            return torch.empty(0, dtype=torch.uint8, device=self.owner.device).set_(self.owner)
        if not self.size:
            return torch.empty(0, dtype=torch.uint8, device="cpu")
        buffer = (ctypes.c_uint8 * self.size).from_address(self.start)
        buffer.owner = self.owner  # type: ignore[attr-defined]  # keeps the memory alive
        return torch.frombuffer(buffer, dtype=torch.uint8)


def region_of(holder: Any) -> Region | None:
    """The memory of a storage or an array. It is None for an array on a file or the like."""
    while isinstance(holder, np.ndarray):
        is_copy_of_bytes = isinstance(holder.base, bytes | bytearray) and holder.flags.forc
        if holder.base is None or is_copy_of_bytes:
            return Region(holder.ctypes.data, holder.nbytes, holder)
        holder = holder.base
    if isinstance(holder, Tensor):
        holder = holder.untyped_storage()
    if not isinstance(holder, torch.UntypedStorage):
        return None
    return Region(holder.data_ptr(), holder.nbytes(), holder)
