"""The backend that runs jobs on this machine, a few at a time."""

import logging
import math
import os
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from threading import Event

from rich.filesize import decimal

from policybench.experiments.jobs import Job
from policybench.running.launcher import Launcher
from policybench.running.memory_limits import available_memory
from policybench.running.messages import Ending, Execution, JobOutcome, News
from policybench.running.waiting_jobs import WaitingJobs
from policybench.storage.run_folders import folder_of


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_locally(
    jobs: list[Job], results: Path, workers: int | None, execution: Execution, stop: Event
) -> Generator[News, None, None]:
    """Without `workers`, a job runs on each core, as far as the memory allows."""
    waiting = WaitingJobs(jobs)
    memory = math.inf if workers else available_memory()
    workers = workers or available_cores()
    _warn_of_memory(jobs, workers, memory)
    with closing(Launcher()) as launcher:

        def fits(job: Job) -> bool:
            in_use = sum(other.memory for other in launcher.active.values())
            return not launcher.active or in_use + job.memory <= memory

        while (waiting or launcher.active) and not stop.is_set():
            while len(launcher.active) < workers and (job := waiting.take(fits)):
                launcher.start(job, folder_of(job, results), execution)
            if news := launcher.receive():
                if isinstance(news.progress, JobOutcome) and news.progress.ending == Ending.BUSY:
                    waiting.retry_later(news.job)
                yield news

        launcher.request_stop()
        while launcher.active:
            if news := launcher.receive():
                yield news


def _warn_of_memory(jobs: list[Job], workers: int, memory: float) -> None:
    largest = sorted(jobs, key=lambda job: job.memory, reverse=True)[:workers]
    if sum(job.memory for job in largest) > memory:
        logging.warning(
            "fewer runs than cores may train at a time, because %s on %s needs about %s, and %s "
            "is free; --jobs overrides that",
            *(largest[0].label, largest[0].task, decimal(largest[0].memory), decimal(int(memory))),
        )
