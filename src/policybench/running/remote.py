"""The functions that a Dask worker calls for us. The other end is cluster.py."""

import os
import shutil
from collections.abc import Sequence
from contextlib import closing
from threading import Event
from typing import NamedTuple

from policybench.experiments.identity import what_changed
from policybench.experiments.jobs import Job
from policybench.paths import cache_folder
from policybench.running.launcher import Launcher
from policybench.running.local import POLL_SECONDS
from policybench.running.messages import Ending, Execution, JobOutcome
from policybench.storage.records import RunRecord, read_record
from policybench.storage.run_folders import LOG, OUTPUTS

_stop_requests: dict[str, Event] = {}  # for each job that this worker is training, by its key


class RemoteResult(NamedTuple):
    outcome: JobOutcome
    record: RunRecord | None
    files: dict[str, bytes]  # the run's other files, by name


def key(job: Job) -> str:
    return f"{job.experiment}-{job.seed}"


def refusal(jobs: Sequence[Job]) -> str | None:
    """The reason why this worker would not compute what the jobs describe, if there is one."""
    for job in jobs:
        if change := what_changed(job.code, job.versions, job.sources, job.task_source):
            return change
        if job.compiled and not shutil.which(os.environ.get("CXX", "c++").split()[0]):
            return "it has no C++ compiler; install one, or use --no-compile"
    return None


def run(job: Job, execution: Execution) -> RemoteResult:
    """Train a job in a process of its own, since a worker's threads would share random streams.

    The run's folder is in the cache, so any worker that shares the cache can resume it.
    """
    folder = cache_folder() / "runs" / key(job)
    stop_requested = _stop_requests[key(job)] = Event()
    outcome = None
    try:
        with closing(Launcher()) as launcher:
            launcher.start(job, folder, execution)
            while outcome is None:
                if stop_requested.is_set():
                    launcher.request_stop()
                news = launcher.receive(POLL_SECONDS)
                if news and isinstance(news.progress, JobOutcome):
                    outcome = news.progress
    finally:
        _stop_requests.pop(key(job), None)
    if outcome.ending in (Ending.BUSY, Ending.INTERRUPTED):
        return RemoteResult(JobOutcome(Ending.INTERRUPTED), None, {})
    written = [folder / name for name in (*OUTPUTS, LOG) if (folder / name).exists()]
    result = RemoteResult(outcome, read_record(folder), {f.name: f.read_bytes() for f in written})
    if execution.wandb != "offline":  # or else the folder holds the run that wandb has yet to sync
        shutil.rmtree(folder, ignore_errors=True)
    return result


def stop(keys: Sequence[str]) -> None:
    for name in keys:
        if request := _stop_requests.get(name):
            request.set()
