"""Reads the run folders that `train` and `bench` write."""

from pathlib import Path

import numpy as np

from policybench.storage.records import RunRecord, Status
from policybench.storage.run_folders import find_runs
from policybench.storage.run_results import NO_CURVE, Floats, RunResult


def read_run_folders(folder: Path) -> tuple[list[RunResult], list[str]]:
    """The current runs at any depth, and the notes on them."""
    runs, notes, stale = [], [], set()
    for stored in find_runs(folder):
        if stored.superseded:
            continue
        if stored.record is None:
            place = Path(folder.name) / stored.folder.relative_to(folder)
            notes.append(f"The run in {place} is in no score: its run.json is damaged.")
            continue
        runs.append(_read(stored.folder, stored.record, stored.status))
        if stored.stale:
            stale.add(stored.record.label)
    notes += [
        f"Stale: the code or libraries have changed since runs of {name} were made."
        for name in sorted(stale)
    ]
    return runs, notes


def _read(folder: Path, record: RunRecord, status: Status) -> RunResult:
    curve, text = NO_CURVE, status.value
    if status == Status.COMPLETE:
        try:
            curve = _curve(folder, record)
        except (OSError, ValueError):
            status, text = Status.DAMAGED, "damaged, its evaluations.csv is not a table of scores"
    elif status == Status.DAMAGED:
        text += ", one of its files is missing or cut short"
    else:
        text += f" at step {record.step:,} of {record.steps:,}"
    return RunResult(
        record.label, record.task, record.seed, record.steps, curve, status, text, provenance=record
    )


def _curve(folder: Path, record: RunRecord) -> Floats:
    rows = (folder / "evaluations.csv").read_text().split()[1:]
    steps, returns = np.array([row.split(",")[:2] for row in rows], dtype=float).T
    if steps[-1] != record.steps or not np.isfinite(returns).all() or record.timing is None:
        raise ValueError
    return np.column_stack([steps, returns, np.round(record.timing.evaluations, 3)])
