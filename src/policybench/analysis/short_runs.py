"""Finds the runs that stopped early, in results that do not say so themselves.

Score tables and other libraries' logs state no budget. So the longest seed of an algorithm on a
task is taken to show it, and a seed that ends before it counts as unfinished.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from policybench.analysis.results import STEP
from policybench.storage.records import Status
from policybench.storage.run_results import RunResult, after_start

# An outside log ends with an episode or a rollout, so complete runs differ a little in length.
# This is the share of the budget by which such a run may fall short.
END_TOLERANCE = 0.1


def mark_short_runs(runs: list[RunResult]) -> list[RunResult]:
    """The same runs, of which those that stopped early now have the status CUT_SHORT."""
    seeds_of = defaultdict(list)
    for run in runs:
        seeds_of[run.algorithm, run.task].append(run)
    marked = []
    for seeds in seeds_of.values():
        longest = max(seeds, key=lambda run: run.steps)
        for run in seeds:
            if run.status == Status.COMPLETE and _is_short(run, longest):
                text = f"failed, it stops at step {run.steps:,} of {longest.steps:,}"
                run = replace(run, status=Status.CUT_SHORT, status_text=text, steps=longest.steps)
            marked.append(run)
    return marked


def _is_short(run: RunResult, longest: RunResult) -> bool:
    # Runs that were scored at the same steps followed one schedule, so they need no tolerance.
    steps, all_steps = after_start(run.curve)[:, STEP], after_start(longest.curve)[:, STEP]
    same_schedule = np.array_equal(steps, all_steps[: len(steps)])
    tolerance = 0 if same_schedule else END_TOLERANCE
    return run.steps < longest.steps * (1 - tolerance)
