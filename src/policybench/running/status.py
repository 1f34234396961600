"""`policybench status`: counts the runs in a folder by their state, and shows those that train."""

from collections import Counter, defaultdict
from datetime import timedelta
from pathlib import Path

from policybench.experiments.changes import in_brief
from policybench.experiments.jobs import RETURN
from policybench.running.staleness import survey
from policybench.storage.live_progress import LiveProgress, read_progress
from policybench.storage.longer_runs import describe_hidden
from policybench.storage.records import RunRecord, Status
from policybench.storage.run_folders import LOG
from policybench.storage.run_tables import read_rows
from policybench.text_tables import print_table

COLUMNS = ("done", "running", "interrupted", "failed", "stale")
_COLUMN_OF_STATUS = {
    Status.COMPLETE: "done",
    Status.RUNNING: "running",
    Status.INTERRUPTED: "interrupted",
}


def print_status(folder: Path) -> None:
    runs, causes, hidden = survey(folder)
    counts: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    problems, running = [], []
    stale: dict[str, list[str]] = defaultdict(list)  # each stale run's algorithm, by the cause
    for run in runs:
        record, column = run.record, _COLUMN_OF_STATUS.get(run.status, "failed")
        names = (record.suite, record.label, record.task) if record else ("?", "?", "?")
        if run.folder in causes:
            column = "stale"
            stale[causes[run.folder]].append(record.label if record else "?")
        counts[names][column] += 1
        if column == "failed":
            cause = (record and record.error) or "its files are damaged or missing"
            problems.append(f"FAILED {run.folder / LOG}: {cause}")
        elif column == "running" and record:
            running.append(_progress_row(run.folder, record))
    for cause, labels in stale.items():
        runs_of = "1 run of" if len(labels) == 1 else f"{len(labels)} runs of"
        problems.append(f"STALE {runs_of} {in_brief(labels)}: {cause}")
    problems += describe_hidden(hidden, Path())
    rows = [[*names, *(own[name] or "" for name in COLUMNS)] for names, own in counts.items()]
    print_table(["suite", "algorithm", "task", *COLUMNS], rows)
    if running:
        print()
        print_table(["running", "task", "seed", "step", "latest score", "time left"], running)
        print()
    total = sum(counts.values(), Counter())
    print(*problems, ", ".join(f"{total[name]} {name}" for name in COLUMNS), sep="\n")


def _progress_row(folder: Path, record: RunRecord) -> list[object]:
    progress = read_progress(folder) or LiveProgress(record.step, None)
    step = f"{progress.step:,} of {record.steps:,}"
    left = "?" if progress.seconds_left is None else timedelta(seconds=round(progress.seconds_left))
    return [record.label, record.task, record.seed, step, _latest_score(folder, record), left]


def _latest_score(folder: Path, record: RunRecord) -> str:
    metric = record.context.scoring.metric if record.context.scoring else RETURN
    try:
        last = read_rows(folder / "evaluations.csv")[-1]
        return f"{metric} {last[metric]:.5g} at {last['step']:,.0f}"
    except (OSError, ValueError, LookupError):
        return "none yet"
