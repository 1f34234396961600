"""`policybench status`: counts the runs in a folder by their state."""

from collections import Counter, defaultdict
from pathlib import Path

from policybench.errors import UsageError
from policybench.experiments.changes import InputCheck, changed_options, in_brief
from policybench.storage.records import RunRecord, Status
from policybench.storage.run_folders import LOG, StoredRun, find_runs
from policybench.text_tables import print_table

COLUMNS = ("done", "running", "interrupted", "failed", "stale")
_COLUMN_OF_STATUS = {
    Status.COMPLETE: "done",
    Status.RUNNING: "running",
    Status.INTERRUPTED: "interrupted",
}


def print_status(folder: Path) -> None:
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder; name a results folder, or run a suite first")
    counts: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    problems = []
    runs, check = find_runs(folder), InputCheck()
    current = {_cell(run): run.record for run in runs if run.record and not run.superseded}
    stale: dict[str, list[str]] = defaultdict(list)  # each stale run's algorithm, by the cause
    for run in runs:
        record, column = run.record, _COLUMN_OF_STATUS.get(run.status, "failed")
        names = (record.suite, record.label, record.task) if record else ("?", "?", "?")
        if cause := _why_stale(run, current.get(_cell(run)), check):
            column = "stale"
            stale[cause].append(record.label if record else "?")
        counts[names][column] += 1
        if column == "failed":
            cause = (record and record.error) or "its files are damaged or missing"
            problems.append(f"FAILED {run.folder / LOG}: {cause}")
    for cause, labels in stale.items():
        runs_of = "1 run of" if len(labels) == 1 else f"{len(labels)} runs of"
        problems.append(f"STALE {runs_of} {in_brief(labels)}: {cause}")
    rows = [[*names, *(own[name] or "" for name in COLUMNS)] for names, own in counts.items()]
    print_table(["suite", "algorithm", "task", *COLUMNS], rows)
    total = sum(counts.values(), Counter())
    print(*problems, ", ".join(f"{total[name]} {name}" for name in COLUMNS), sep="\n")


def _cell(run: StoredRun) -> Path:
    """The folder that holds all experiments of the run's algorithm and task."""
    return run.folder.parent.parent


def _why_stale(run: StoredRun, successor: RunRecord | None, check: InputCheck) -> str | None:
    if run.status == Status.RUNNING:
        return None
    changes = run.changes(check)
    if run.superseded and run.record and successor:
        changes += changed_options(run.record, successor)
    if changes:
        return f"changes to {in_brief(changes)}"
    return "another experiment was asked for since" if run.superseded else None
