"""Finds the longer runs that a shorter experiment, such as a pilot, has superseded."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from policybench.storage.records import Status
from policybench.storage.run_folders import StoredRun


def hidden_longer_runs(runs: Sequence[StoredRun]) -> list[StoredRun]:
    """The runs that are longer than the current ones of their algorithm and task."""
    budgets = {run.cell: run.record.steps for run in runs if run.record and not run.superseded}
    superseded = (run for run in runs if run.superseded and run.cell in budgets)
    return [run for run in superseded if is_longer(run, budgets[run.cell])]


def is_longer(run: StoredRun, steps: int) -> bool:
    """An unfinished run counts too, since it can be resumed."""
    is_usable = run.status not in (Status.FAILED, Status.DAMAGED)
    return run.record is not None and run.record.steps > steps and is_usable


def describe_hidden(runs: Iterable[StoredRun], start: Path) -> list[str]:
    """A sentence for each experiment among the runs. It gives the folder as a path from `start`."""
    counts = Counter(
        (run.folder.parent, run.record.label, run.record.task, run.record.steps, _state_of(run))
        for run in runs
        if run.record
    )
    return [
        f"A shorter experiment hides {count} {state} run{'s' * (count > 1)} of {label} on {task} "
        f"with {steps:,} steps, in {os.path.relpath(folder, start)}. Name that folder to report "
        "on it, or repeat its command, which trains nothing that is unchanged."
        for (folder, label, task, steps, state), count in counts.items()
    ]


def _state_of(run: StoredRun) -> str:
    return "complete" if run.status == Status.COMPLETE else "unfinished"
