"""`policybench status`: counts the runs in a folder by their state."""

from collections import Counter, defaultdict
from pathlib import Path

from policybench.errors import UsageError
from policybench.storage.records import Status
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
    for run in find_runs(folder):
        record, column = run.record, _column(run)
        names = (record.suite, record.label, record.task) if record else ("?", "?", "?")
        counts[names][column] += 1
        if column == "failed":
            cause = (record and record.error) or "its files are damaged or missing"
            problems.append(f"FAILED {run.folder / LOG}: {cause}")
    rows = [[*names, *(own[name] or "" for name in COLUMNS)] for names, own in counts.items()]
    print_table(["suite", "algorithm", "task", *COLUMNS], rows)
    total = sum(counts.values(), Counter())
    print(*problems, ", ".join(f"{total[name]} {name}" for name in COLUMNS), sep="\n")


def _column(run: StoredRun) -> str:
    if run.status != Status.RUNNING and (run.superseded or run.stale):
        return "stale"
    return _COLUMN_OF_STATUS.get(run.status, "failed")
