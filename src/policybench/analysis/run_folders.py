"""Reads the run folders that `train` and `bench` write."""

from pathlib import Path

import numpy as np

from policybench.analysis.results import COMPLETE, Floats, Run, untimed_curve
from policybench.running.store import StoredRun, find_runs

NO_CURVE = np.empty((0, 3))


def read_run_folders(folder: Path) -> tuple[list[Run], list[str]]:
    """The current runs at any depth, and the notes on them."""
    runs, notes, stale = [], [], set()
    for stored in find_runs(folder):
        if stored.superseded:
            continue
        if not stored.record:
            place = Path(folder.name) / stored.folder.relative_to(folder)
            notes.append(f"The run in {place} is in no score: its run.json is damaged.")
            continue
        runs.append(_read(stored))
        if stored.stale:
            stale.add(runs[-1].algorithm)
    notes += [
        f"Stale: the code or libraries have changed since runs of {name} were made."
        for name in sorted(stale)
    ]
    return runs, notes


def _read(stored: StoredRun) -> Run:
    record = stored.record
    status, curve = stored.status, NO_CURVE
    if status == COMPLETE:
        try:
            curve = _curve(stored)
        except (OSError, ValueError):
            status = "damaged, its evaluations.csv is not a table of scores"
    elif status == "damaged":
        status += ", one of its files is missing or cut short"
    else:
        status += f" at step {record['step']:,} of {record['steps']:,}"
    key = record["label"], record["task"], record["seed"]
    return Run(*key, record["steps"], curve, status, record=record)


def _curve(stored: StoredRun) -> Floats:
    rows = (stored.folder / "evaluations.csv").read_text().split()[1:]
    steps, returns = np.array([row.split(",")[:2] for row in rows], dtype=float).T
    if steps[-1] != stored.record["steps"] or not np.isfinite(returns).all():
        raise ValueError
    curve = untimed_curve(steps, returns)
    curve[:, 2] = np.round(stored.record["timing"]["evaluations"], 3)
    return curve
