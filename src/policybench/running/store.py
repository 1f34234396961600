"""The folders that hold runs: their layout, their records and their locks."""

import functools
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from policybench.errors import UsageError
from policybench.files import write_text
from policybench.running import sources, versions

FORMAT = 1
RECORD = "run.json"
LOG = "log.txt"
CHECKPOINT = "checkpoint.pt"
OUTPUTS = ("evaluations.csv", "episodes.csv", "metrics.csv", "policy.pt")
# In a cell's folder: names the experiment that was last asked for.
CURRENT = "current.json"
_REQUIRED = {"status", "step", "experiment", "label", "algorithm", "task", "task_source", "seed"}
_REQUIRED |= {"steps", "versions", "code", "context"}


def lock(folder: Path) -> FileLock:
    """Held while a run trains. The system releases it when its process dies."""
    return FileLock(folder / ".lock", blocking=False)


def write_record(folder: Path, record: dict[str, Any]) -> None:
    write_text(folder / RECORD, json.dumps({"format": FORMAT} | record, indent=2) + "\n")


def read_record(folder: Path) -> dict[str, Any]:
    """Empty if the record is missing or damaged."""
    record = _read_json(folder / RECORD)

    return record if record.keys() >= _REQUIRED else {}


def is_complete(folder: Path) -> bool:
    return StoredRun(folder, read_record(folder)).status == "complete"


def mark_current(experiment_folder: Path) -> None:
    marker = {"format": FORMAT, "experiment": experiment_folder.name}
    experiment_folder.mkdir(parents=True, exist_ok=True)
    if _read_json(path := experiment_folder.with_name(CURRENT)) != marker:
        write_text(path, json.dumps(marker) + "\n")


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        return {}
    if content["format"] > FORMAT:
        raise UsageError(f"{path} has format {content['format']}; upgrade policybench to read it")
    return content


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    record: dict[str, Any]
    superseded: bool = False  # another experiment has since been asked for in its place

    @functools.cached_property
    def status(self) -> str:
        """complete, running, interrupted, failed or damaged"""
        status: str = self.record.get("status", "damaged")
        if status == "complete" and not self._has_its_outputs():
            return "damaged"
        if status == "running":
            try:
                with lock(self.folder):
                    return "interrupted"
            except Timeout:
                pass
            except OSError:  # a read-only copy
                return "interrupted"
        return status

    def _has_its_outputs(self) -> bool:
        try:
            scores = (self.folder / "evaluations.csv").read_bytes()
            sizes = [(self.folder / name).stat().st_size for name in OUTPUTS]
        except OSError:
            return False
        return all(sizes) and scores.endswith(b"\n") and b"\n%d," % self.record["steps"] in scores

    @property
    def stale(self) -> bool:
        """Whether the code or the libraries here differ from those that it ran with."""
        record = self.record
        if not record:
            return False
        return (
            any(versions.installed(name) != was for name, was in record["versions"].items())
            or _current_code(record["algorithm"], *record["task_source"]) != record["code"]
        )


@functools.cache
def _current_code(algorithm: str, *task_source: str) -> str | None:
    try:
        return sources.code_of(sources.algorithm_sources(algorithm), task_source)
    except UsageError:
        return None


def find_runs(folder: Path) -> list[StoredRun]:
    """The runs at any depth in a folder. One named directly is never superseded."""
    return list(_walk(folder, superseded=False))


def _walk(folder: Path, superseded: bool) -> Iterator[StoredRun]:
    entries = {entry.name: entry for entry in os.scandir(folder)}
    if RECORD in entries:
        yield StoredRun(folder, read_record(folder), superseded)
        return
    current = _read_json(folder / CURRENT).get("experiment") if CURRENT in entries else None
    for name, entry in sorted(entries.items()):
        if entry.is_dir() and not name.startswith("."):
            yield from _walk(folder / name, superseded or current not in (None, name))
