"""Says which runs in a folder are stale, and why. `status` and `clean` agree through this."""

from pathlib import Path
from typing import NamedTuple

from policybench.errors import UsageError
from policybench.experiments.changes import InputCheck, changed_options, in_brief
from policybench.storage.longer_runs import hidden_longer_runs
from policybench.storage.records import Status
from policybench.storage.run_folders import StoredRun, find_runs


class Survey(NamedTuple):
    runs: list[StoredRun]
    causes: dict[Path, str]  # by the folder of each stale run
    hidden: list[StoredRun]  # longer than the current runs; one that is also unchanged is not stale


def survey(folder: Path) -> Survey:
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder; name a results folder, or run a suite first")
    runs, check = find_runs(folder), InputCheck()
    current = {run.cell: run.record for run in runs if run.record and not run.superseded}
    hidden = hidden_longer_runs(runs)
    hidden_folders = {run.folder for run in hidden}
    causes = {}
    for run in runs:
        if run.status == Status.RUNNING:
            continue
        changes = run.changes(check)
        is_replaced = run.superseded and run.folder not in hidden_folders
        if is_replaced and run.record and (successor := current.get(run.cell)):
            changes += changed_options(run.record, successor)
        if changes:
            causes[run.folder] = f"changes to {in_brief(changes)}"
        elif is_replaced:
            causes[run.folder] = "another experiment was asked for since"
    return Survey(runs, causes, hidden)
