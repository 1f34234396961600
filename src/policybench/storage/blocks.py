"""Stores large stretches of memory as blocks, each in a file that is named by its content.

A block that is already there is not written again. So a checkpoint of a replay buffer, ours or a
user's own, costs one pass of hashing and the writing of what is new.
"""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch
import xxhash
from torch import Tensor

from policybench.files import replacing

BLOCK_BYTES = 2 * 2**20


class BlockStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._at_first = {path.name for path in folder.glob("*")}
        self._used: set[str] = set()

    def put(self, content: Tensor) -> list[str]:
        """Store a tensor of bytes. Returns the names of its blocks."""
        self._folder.mkdir(exist_ok=True)
        names = []
        for block in torch.split(content, BLOCK_BYTES):
            names.append(name := _name_of(memory := block.cpu().numpy().data))
            if name not in self._at_first and name not in self._used:
                with replacing(self._folder / name) as file:
                    file.write(memory)
                _drop_from_cache(self._folder / name)
            self._used.add(name)
        return names

    def keep_only_what_was_put(self) -> None:
        self._remove(self._at_first - self._used)

    def undo(self) -> None:
        self._remove(self._used - self._at_first)

    def _remove(self, names: Collection[str]) -> None:
        for name in names:
            (self._folder / name).unlink(missing_ok=True)
        with suppress(OSError):  # it is not empty
            self._folder.rmdir()


@dataclass(frozen=True)
class StoredBlocks:
    """The `BytesOnDisk` of a saved state."""

    folder: Path
    names: list[str]
    size: int

    def __len__(self) -> int:
        return self.size

    def copy_into(self, target: Tensor) -> None:
        if len(target) != self.size:
            raise ValueError(f"{self.size} saved bytes do not fit into {len(target)}")
        for name, block in zip(self.names, torch.split(target, BLOCK_BYTES), strict=True):
            on_cpu = block.cpu()
            memory = on_cpu.numpy().data
            # The empty part of a buffer takes no memory until something is written to it.
            if _name_of(memory) != name:
                with (self.folder / name).open("rb") as file:
                    file.readinto(memory)
                block.copy_(on_cpu)

    def check(self) -> None:
        for name in set(self.names):
            if _name_of((self.folder / name).read_bytes()) != name:
                raise ValueError("a checksum does not match")


def _drop_from_cache(path: Path) -> None:
    """A block is seldom read again, so the system need not hold a second copy of the buffer."""
    if hasattr(os, "posix_fadvise"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _name_of(content: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(content)
