"""The files from which a run goes on: checkpoint.pt, and a folder of blocks for large arrays."""

import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from policybench.files import replacing
from policybench.storage.blocks import BLOCK_BYTES, BlockStore, StoredBlocks
from policybench.storage.run_folders import BLOCKS, CHECKPOINT

FORMAT = 1


class UnusableCheckpoint(Exception):
    """The checkpoint cannot be used, so the run has to start again."""


def save(
    folder: Path, experiment: str, seed: int, state: dict[str, Any], try_loading: bool
) -> None:
    """With `try_loading`, a checkpoint that would not load is refused now, and not written.

    The blocks of the earlier checkpoint stay until this one has taken its place.
    """
    blocks = BlockStore(folder / BLOCKS)

    def stored(content: Any) -> Any:
        if isinstance(content, torch.Tensor) and len(content) > BLOCK_BYTES:
            return {"blocks": blocks.put(content), "size": len(content)}
        return content

    try:
        saved = {"header": _header(experiment, seed), "state": _with_bytes(state, stored)}
        _write(folder / CHECKPOINT, saved, try_loading)
    except Exception:
        blocks.undo()
        raise
    blocks.keep_only_what_was_put()


def _write(path: Path, saved: dict[str, Any], try_loading: bool) -> None:
    with replacing(path) as file:
        try:
            torch.save(saved, file)
        except RuntimeError as error:  # how PyTorch reports a write that failed
            raise OSError(str(error.__context__ or error)) from error
        if try_loading:
            file.flush()
            try:
                torch.load(file.name, map_location="cpu", weights_only=True, mmap=True)
            except pickle.UnpicklingError as error:
                kinds = torch.serialization.get_unsafe_globals_in_checkpoint(file.name)
                raise UnusableCheckpoint(
                    f"it holds {', '.join(kinds)}, which is not data"
                ) from error


def load(folder: Path, experiment: str, seed: int) -> dict[str, Any] | None:
    """The state, in which each large array is still on disk, as `StoredBlocks`."""
    path = folder / CHECKPOINT
    if not path.exists():
        return None

    def on_disk(content: Any) -> Any:
        if not (isinstance(content, dict) and "blocks" in content):
            return content
        blocks = StoredBlocks(folder / BLOCKS, content["blocks"], content["size"])
        blocks.check()
        return blocks

    try:
        with zipfile.ZipFile(path) as archive:  # PyTorch writes checksums but does not check them
            if archive.testzip():
                raise ValueError("a checksum does not match")
        saved = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        if saved["header"] != _header(experiment, seed):
            raise ValueError("it belongs to another run")
        state: dict[str, Any] = _with_bytes(saved["state"], on_disk)
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise UnusableCheckpoint(f"its checkpoint is damaged ({cause})") from error
    return state


def _with_bytes(value: Any, convert: Callable[[Any], Any]) -> Any:
    """A copy of a state, in which whatever lies under the key "bytes" is converted."""
    if type(value) is dict:
        return {
            key: convert(item) if key == "bytes" else _with_bytes(item, convert)
            for key, item in value.items()
        }
    if type(value) is list and value and type(value[0]) is dict:
        return [_with_bytes(item, convert) for item in value]
    return value


def _header(experiment: str, seed: int) -> dict[str, Any]:
    return {"format": FORMAT, "experiment": experiment, "seed": seed}
