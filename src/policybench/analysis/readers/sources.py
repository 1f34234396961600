"""Finds out what a file or folder holds, and hands it to the right readers."""

import os
from collections.abc import Iterator
from pathlib import Path

from policybench.analysis.readers import cleanrl, stable_baselines3
from policybench.analysis.readers.run_folders import read_run_folders
from policybench.analysis.readers.score_tables import read_score_table
from policybench.errors import UsageError
from policybench.storage import baselines
from policybench.storage.records import RECORD
from policybench.storage.run_results import RunResult


def read_source(path: Path) -> tuple[list[RunResult], list[str]]:
    """The runs in a file or folder, and the notes that a report should show about them."""
    try:
        return _read_folder(path) if path.is_dir() else _read_file(path)
    except OSError as error:
        raise UsageError(f"cannot read {error.filename or path}: {error.strerror}") from None


def _read_file(path: Path) -> tuple[list[RunResult], list[str]]:
    has_baseline_name = path.name in (baselines.INDEX, baselines.SCORES)
    if has_baseline_name and path.with_name(baselines.INDEX).exists():
        return baselines.read_baseline(path.parent)
    return _read_logs([path]) or read_score_table(path), []


def _read_folder(folder: Path) -> tuple[list[RunResult], list[str]]:
    runs, notes = read_run_folders(folder)
    files = list(_files_outside_runs(folder))
    for path in files:
        if path.name == baselines.INDEX:
            stored_runs, stored_notes = baselines.read_baseline(path.parent)
            runs += stored_runs
            notes += stored_notes
    runs += _read_logs(files)
    # Any CSV file might be something else, so they are read only if nothing else was found.
    if not runs and not notes:
        for table in sorted(folder.glob("*.csv")):
            runs += read_score_table(table)
    return runs, notes


def _files_outside_runs(folder: Path) -> Iterator[Path]:
    """The files at any depth, except those in hidden folders and in our own run folders."""
    for parent, subfolders, names in os.walk(folder):
        # os.walk goes on into the folders that are left in `subfolders`.
        if RECORD in names:
            subfolders.clear()
        else:
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            yield from (Path(parent, name) for name in sorted(names))


def _read_logs(files: list[Path]) -> list[RunResult]:
    """The runs of other libraries. Each reader picks its own files and ignores the rest."""
    runs = stable_baselines3.read_logs(files)
    # Other libraries write TensorBoard logs too. If they left runs here, then a folder of such
    # logs that is not named in CleanRL's way is theirs, and is no error.
    return runs + cleanrl.read_logs(files, skip_other_folders=bool(runs))
