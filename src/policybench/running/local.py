"""The backend that runs jobs on this machine, a few at a time."""

import os
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from threading import Event

from policybench.experiments.jobs import Job
from policybench.running.launcher import Launcher
from policybench.running.messages import Ending, Execution, JobOutcome, News
from policybench.running.waiting_jobs import WaitingJobs
from policybench.storage.run_folders import folder_of


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_locally(
    jobs: list[Job], results: Path, workers: int, execution: Execution, stop: Event
) -> Generator[News, None, None]:
    waiting = WaitingJobs(jobs)
    with closing(Launcher()) as launcher:
        while (waiting or launcher.active) and not stop.is_set():
            while len(launcher.active) < workers and (job := waiting.take()):
                launcher.start(job, folder_of(job, results), execution)
            if news := launcher.receive():
                if isinstance(news.progress, JobOutcome) and news.progress.ending == Ending.BUSY:
                    waiting.retry_later(news.job)
                yield news

        launcher.request_stop()
        while launcher.active:
            if news := launcher.receive():
                yield news
