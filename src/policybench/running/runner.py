"""Brings a results folder up to date with a list of jobs."""

import sys
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from pathlib import Path
from threading import Event

from filelock import Timeout

from policybench.running import store
from policybench.running.jobs import Execution, Job, Outcome
from policybench.running.processes import News, available_cores, run_locally
from policybench.running.progress import Display, say_failed, say_stopped
from policybench.running.signals import stop_requests

Backend = Callable[[list[Job], Path, int, Execution, Event], Generator[News, None, None]]


def run_jobs(
    jobs: list[Job],
    results: Path,
    workers: int | None = None,
    execution: Execution | None = None,
    backend: Backend = run_locally,
) -> list[Job]:
    """Skips finished runs and resumes unfinished ones. Returns those that failed, and names them.

    After Ctrl-C or SIGTERM it raises KeyboardInterrupt, once the runs have saved.
    """
    workers = workers or available_cores()
    for experiment in dict.fromkeys(job.folder(results).parent for job in jobs):
        store.mark_current(experiment)
    # Seed by seed, so that every cell has a pace early on, and a result after an interruption.
    todo = sorted((job for job in jobs if not _reuse(job, results)), key=lambda job: job.seed)
    print(f"{len(jobs) - len(todo)} of {len(jobs)} runs are already done", file=sys.stderr)
    if not todo:
        return []
    failures: list[tuple[Job, Outcome]] = []
    unfinished = len(todo)
    display = Display(todo, workers)
    with (
        stop_requests() as stop,
        display.bar,
        closing(backend(todo, results, workers, execution or Execution(), stop)) as reports,
    ):
        for job, news in reports:
            display.show(job, news)
            if isinstance(news, Outcome):
                unfinished -= news.status in ("complete", "failed")
                if news.status == "failed":
                    failures.append((job, news))
    for job, outcome in failures:
        _record_death(job, job.folder(results), outcome)
        say_failed(job, outcome, job.folder(results))
    if unfinished:
        say_stopped()
        raise KeyboardInterrupt
    return [job for job, _ in failures]


def _reuse(job: Job, results: Path) -> bool:
    """Whether the run is finished. Its description may have changed though its identity has not."""
    folder = job.folder(results)
    record = store.read_record(folder)
    if store.StoredRun(folder, record).status != "complete":
        return False
    (folder / store.CHECKPOINT).unlink(missing_ok=True)  # left by a kill at the very end
    current = record | job.record()
    # The command that made the run reruns it, whichever one asks for it now.
    current["context"] = job.context | {
        k: v for k, v in record["context"].items() if k == "command"
    }
    if current != record:
        store.write_record(folder, current)
    return True


def _record_death(job: Job, folder: Path, outcome: Outcome) -> None:
    """A run whose process died could not record its own failure."""
    with suppress(OSError, Timeout), store.lock(folder):
        record = store.read_record(folder) or job.record() | {"step": 0}
        if record.get("status") in (None, "running"):
            store.write_record(folder, record | {"status": "failed", "error": outcome.error})
