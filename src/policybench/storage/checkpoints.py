"""The file from which an unfinished run goes on."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from policybench.experiments.jobs import Job
from policybench.files import replacing
from policybench.storage.run_folders import CHECKPOINT

FORMAT = 1


class UnusableCheckpoint(Exception):
    """The checkpoint cannot be used, so the run has to start again."""


def save(folder: Path, job: Job, state: dict[str, Any], try_loading: bool) -> None:
    """With `try_loading`, a checkpoint that would not load is refused now, and not written."""
    with replacing(folder / CHECKPOINT) as file:
        try:
            torch.save({"header": _header(job), "state": state}, file)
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


def load(folder: Path, job: Job) -> dict[str, Any] | None:
    path = folder / CHECKPOINT
    if not path.exists():
        return None
    try:
        with zipfile.ZipFile(path) as archive:  # PyTorch writes checksums but does not check them
            if archive.testzip():
                raise ValueError("a checksum does not match")
        saved = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        if saved["header"] != _header(job):
            raise ValueError("it belongs to another run")
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise UnusableCheckpoint(f"its checkpoint is damaged ({cause})") from error
    state: dict[str, Any] = saved["state"]
    return state


def _header(job: Job) -> dict[str, Any]:
    return {"format": FORMAT, "experiment": job.experiment, "seed": job.seed}
