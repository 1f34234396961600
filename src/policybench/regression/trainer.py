"""Plans and trains a suite with the code of the tree that this file lies in.

`regress` starts one such process for each side, and exchanges lines of JSON with it. The other
end may come from a later commit, so any change to the messages needs a new FORMAT.
"""

import json
import os
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from policybench.errors import UsageError
from policybench.running import checkpoints, execution, loading, outputs, sources
from policybench.running.jobs import Job
from policybench.running.runner import run_jobs
from policybench.running.suites import load_suite, plan_suite


def serve() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever an algorithm prints must stay out of the replies
    jobs: list[Job] = []
    with suppress(KeyboardInterrupt, BrokenPipeError):
        for line in sys.stdin:
            request = json.loads(line)
            try:
                if request["do"] == "plan":
                    suite = load_suite(request["suite"])
                    jobs = plan_suite(suite, request["algorithms"], request["tasks"], seeds=1)
                    reply = {"runner": _runner_code(), "cells": [_describe(job) for job in jobs]}
                else:
                    reply = {"folders": _train(jobs, request)}
            except (UsageError, OSError) as error:
                reply = {"error": str(error)}
            print(json.dumps({"format": 1} | reply), file=replies, flush=True)


def _runner_code() -> str:
    """Fingerprints the code around a run, which an experiment's identity leaves out."""
    found: sources.Sources = {}
    for module in (checkpoints, execution, loading, outputs):
        path = Path(str(module.__file__))
        found[module.__name__] = sources.Source(str(path), path.read_text(encoding="utf-8"))
    return sources.code_of(found, [])


def _describe(job: Job) -> dict[str, Any]:
    own_code = [job.algorithm, *job.task_source[:1]]
    return {
        "key": [job.label, job.task],
        "experiment": job.experiment,
        "paths": [path for path in own_code if Path(path).is_absolute()],
    }


def _train(planned: list[Job], request: dict[str, Any]) -> list[list[str]]:
    """Returns the run folders of each cell asked for."""
    by_key = {(job.label, job.task): job for job in planned}
    firsts = [by_key[algorithm, task] for algorithm, task in request["keys"]]
    cells = [[replace(job, seed=job.seed + i) for i in request["offsets"]] for job in firsts]
    results = Path(request["results"])
    run_jobs([job for cell in cells for job in cell], results, request["workers"])
    return [[str(job.folder(results)) for job in cell] for cell in cells]
