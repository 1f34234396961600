"""progress.json, which says how far a run has come since its record was last written."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from policybench.files import write_text
from policybench.storage.run_folders import PROGRESS


@dataclass(frozen=True)
class LiveProgress:
    step: int
    seconds_left: float | None  # None until some steps have been timed


def write_progress(folder: Path, progress: LiveProgress) -> None:
    write_text(folder / PROGRESS, json.dumps(asdict(progress)) + "\n")


def read_progress(folder: Path) -> LiveProgress | None:
    try:
        return TypeAdapter(LiveProgress).validate_json((folder / PROGRESS).read_bytes())
    except (OSError, ValidationError):
        return None
