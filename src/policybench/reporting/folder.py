"""Writes a report's files into a folder that may also hold the user's own."""

import json
from collections.abc import Mapping
from pathlib import Path

from policybench.errors import UsageError
from policybench.files import replacing, write_text

MANIFEST = ".report-files.json"


def publish(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replace the files of the last report written here, and touch nothing else."""
    ours = _listed(folder)
    for name in files:
        path = folder / name
        if path.exists() and name not in ours:
            raise UsageError(
                f"{path} is not from an earlier report; move it or choose another --out"
            )
        for parent in path.parents:
            if parent.is_file():
                raise UsageError(f"{parent} is a file, not a folder; choose another --out")
    folder.mkdir(parents=True, exist_ok=True)
    _list(folder, ours | {*files})  # first, so that a report cut short can be written again
    for name in ours - {*files}:
        (folder / name).unlink(missing_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        with replacing(folder / name) as file:
            file.write(content)
    _list(folder, {*files})


def _listed(folder: Path) -> set[str]:
    path = folder / MANIFEST
    if not path.exists():
        return set()
    try:
        names = json.loads(path.read_bytes())["files"]
        return {name for name in names if folder.resolve() in (folder / name).resolve().parents}
    except (ValueError, KeyError, TypeError):
        raise UsageError(
            f"{path} is damaged; delete the old report or choose another --out"
        ) from None


def _list(folder: Path, names: set[str]) -> None:
    write_text(
        folder / MANIFEST, json.dumps({"format": 1, "files": sorted(names)}, indent=1) + "\n"
    )
