"""The backend that runs jobs on this machine, a few at a time."""

import os
import time
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from threading import Event

from policybench.experiments.jobs import Job
from policybench.running.launcher import Launcher
from policybench.running.messages import Ending, Execution, JobOutcome, News
from policybench.running.signals import GRACE_SECONDS
from policybench.running.waiting_jobs import WaitingJobs
from policybench.storage.run_folders import folder_of

POLL_SECONDS = 0.2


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
            try:
                news = launcher.receive(POLL_SECONDS)
            except ChildProcessError:
                if stop.is_set():  # the same signal ended the server while it was starting
                    return
                raise
            if news:
                if isinstance(news.progress, JobOutcome) and news.progress.ending == Ending.BUSY:
                    waiting.retry_later(news.job)
                yield news

        launcher.request_stop()
        deadline = time.monotonic() + GRACE_SECONDS
        while launcher.active and time.monotonic() < deadline:
            if news := launcher.receive(POLL_SECONDS):
                yield news
