"""Writes a report's files into a folder that may also hold the user's own."""

import json
from collections.abc import Mapping
from pathlib import Path

from policybench.errors import UsageError
from policybench.files import replacing, write_text

MANIFEST = ".report-files.json"


def publish(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write these files in place of those of the last report here, and touch nothing else."""
    earlier = _read_manifest(folder)
    for name in files:
        path = folder / name
        if path.exists() and name not in earlier:
            raise UsageError(
                f"{path} is not from an earlier report; move it or choose another --out"
            )
        refuse_file_as_folder(path.parent)
    folder.mkdir(parents=True, exist_ok=True)
    # The files are listed before they are written. If the writing is interrupted, the next report
    # then knows that it may replace them.
    _write_manifest(folder, earlier.union(files))
    for name in earlier.difference(files):
        (folder / name).unlink(missing_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        with replacing(folder / name) as file:
            file.write(content)
    _write_manifest(folder, set(files))


def refuse_file_as_folder(folder: Path) -> None:
    for path in (folder, *folder.parents):
        if path.is_file():
            raise UsageError(f"{path} is a file, not a folder; choose another --out")


def _read_manifest(folder: Path) -> set[str]:
    """The files of the last report. These may be deleted, so any outside the folder is ignored."""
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


def _write_manifest(folder: Path, names: set[str]) -> None:
    manifest = {"format": 1, "files": sorted(names)}
    write_text(folder / MANIFEST, json.dumps(manifest, indent=1) + "\n")
