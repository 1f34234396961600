"""Plans and trains a suite with the code of the tree that this file lies in.

`regress` starts one such process for each side, and exchanges lines of JSON with it. The other
end may come from a later commit, so any change to the messages needs a new format number.
"""

import json
import os
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from time import monotonic, process_time
from typing import Any

from policybench.errors import UsageError
from policybench.experiments import loading, sources
from policybench.experiments.identity import fingerprint
from policybench.experiments.jobs import Job
from policybench.experiments.planning import SuiteOptions, plan_suite
from policybench.experiments.suites import load_suite
from policybench.running import execution
from policybench.running.messages import Ending, Execution
from policybench.running.runner import run_jobs
from policybench.storage import checkpoints, run_tables
from policybench.storage.run_folders import folder_of

SCHEDULER_STATISTICS = Path("/proc/thread-self/schedstat")  # Linux


def serve() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever an algorithm prints must stay out of the replies
    trainer = _Trainer()
    with suppress(KeyboardInterrupt, BrokenPipeError):
        for line in sys.stdin:
            request = json.loads(line)
            try:
                reply = getattr(trainer, request.pop("do"))(**request)
            except (UsageError, OSError) as error:
                reply = {"error": str(error)}
            print(json.dumps({"format": 1} | reply), file=replies, flush=True)


class _Trainer:
    """A method for each request. A key is a label and a task."""

    def __init__(self) -> None:
        self._jobs: dict[tuple[str, ...], Job] = {}  # at the suite's first seed

    def plan(self, suite: str, algorithms: list[str], tasks: list[str] | None) -> dict[str, Any]:
        jobs = plan_suite(load_suite(suite), SuiteOptions(algorithms, tasks, seeds=1))
        self._jobs = {(job.label, job.task): job for job in jobs}
        return {"runner": _runner_code(), "cells": [_describe(job) for job in jobs]}

    def train(
        self, keys: list[list[str]], offsets: list[int], results: str, workers: int | None
    ) -> dict[str, Any]:
        firsts = [self._jobs[tuple(key)] for key in keys]
        cells = [[replace(job, seed=job.seed + offset) for offset in offsets] for job in firsts]
        run_jobs([job for cell in cells for job in cell], Path(results), workers)
        return {"folders": [[str(folder_of(job, Path(results))) for job in cell] for cell in cells]}

    def time(self, key: list[str]) -> dict[str, Any]:
        job = self._jobs[tuple(key)]
        with TemporaryDirectory() as scratch:
            start, cpu = _own_clock(), process_time()
            outcome = execution.execute(job, Path(scratch), Execution(), Event(), lambda _: None)
            timing = {"seconds": _own_clock() - start, "cpu_seconds": process_time() - cpu}
        if outcome.ending != Ending.COMPLETE:
            raise ChildProcessError(f"the timed run of {job.name} failed: {outcome.error}")
        return timing


def _own_clock() -> float:
    """Wall time, less the time spent waiting for a core, where the system tells."""
    if not SCHEDULER_STATISTICS.exists():
        return monotonic()
    return monotonic() - int(SCHEDULER_STATISTICS.read_text().split()[1]) / 1e9


def _runner_code() -> str:
    """Fingerprints the code around a run, which an experiment's identity leaves out."""
    found: sources.Sources = {}
    for module in (checkpoints, execution, loading, run_tables):
        path = Path(str(module.__file__))
        found[module.__name__] = sources.Source(str(path), path.read_text(encoding="utf-8"))
    return fingerprint(found, [])


def _describe(job: Job) -> dict[str, Any]:
    own_code = [job.algorithm, *job.task_source[:1]]
    return {
        "key": [job.label, job.task],
        "experiment": job.experiment,
        "paths": [path for path in own_code if Path(path).is_absolute()],
    }
