"""Reads the run folders that `train` and `bench` write."""

from pathlib import Path

import numpy as np

from policybench.experiments.changes import InputCheck, in_brief
from policybench.storage.records import RunRecord, Status
from policybench.storage.run_folders import find_runs
from policybench.storage.run_results import NO_CURVE, Floats, RunResult


def read_run_folders(folder: Path) -> tuple[list[RunResult], list[str]]:
    """The runs at any depth that are not superseded, and notes on damaged and stale ones."""
    runs, notes, check = [], [], InputCheck()
    stale: dict[str, list[str]] = {}  # the changes, by algorithm
    for stored in find_runs(folder):
        if stored.superseded:
            continue
        if stored.record is None:
            place = Path(folder.name) / stored.folder.relative_to(folder)
            notes.append(f"The run in {place} is in no score: its run.json is damaged.")
            continue
        runs.append(_read_run(stored.folder, stored.record, stored.status))
        if runs[-1].status == Status.COMPLETE and _has_cut_episodes(stored.folder):
            notes.append(
                f"{stored.record.task} registers no time limit, and some evaluation episodes were "
                f"cut at {stored.record.time_limit:,} steps. Their scores are those up to the cut."
            )
        if changes := stored.changes(check):
            stale.setdefault(stored.record.label, []).extend(changes)
    notes += [
        f"Stale: since runs of {name} were made, there were changes to {in_brief(stale[name])}."
        for name in sorted(stale)
    ]
    return runs, notes


def _read_run(folder: Path, record: RunRecord, status: Status) -> RunResult:
    curve, text = NO_CURVE, status.value
    if status == Status.COMPLETE:
        try:
            curve = _read_curve(folder, record)
        except (OSError, ValueError):
            status, text = Status.DAMAGED, "damaged, its evaluations.csv is not a table of scores"
    elif status == Status.DAMAGED:
        text += ", one of its files is missing or cut short"
    else:
        text += f" at step {record.step:,} of {record.steps:,}"
    return RunResult(
        algorithm=record.label,
        task=record.task,
        seed=record.seed,
        steps=record.steps,
        curve=curve,
        status=status,
        status_text=text,
        provenance=record,
    )


def _has_cut_episodes(folder: Path) -> bool:
    with (folder / "evaluations.csv").open() as table:
        return "cut_episodes" in table.readline().strip().split(",")


def _read_curve(folder: Path, record: RunRecord) -> Floats:
    _header, *rows = (folder / "evaluations.csv").read_text().splitlines()
    first_two_columns = [row.split(",")[:2] for row in rows if row.strip()]
    steps, returns = np.array(first_two_columns, dtype=float).T
    if steps[-1] != record.steps or not np.isfinite(returns).all() or record.timing is None:
        raise ValueError("these are not the scores of a complete run")
    return np.column_stack([steps, returns, np.round(record.timing.evaluations, 3)])
