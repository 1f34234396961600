"""Finds the runs that stopped early, in results that do not say so themselves.

Score tables and other libraries' logs state no budget. So the longest seed of an algorithm on a
task is taken to show it, and a seed that ends before it counts as failed.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from policybench.analysis.results import STEP, Results
from policybench.errors import UsageError
from policybench.storage.records import Status
from policybench.storage.run_results import Floats, RunResult, after_start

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


def cut_at(step: int, runs: list[RunResult]) -> list[RunResult]:
    """The runs as if this were their budget. A run's score is then its last one up to there.

    A complete run that has none stays whole, for `refuse_uncut` to refuse if it is used.
    """
    cut = []
    for run in runs:
        is_kept = run.curve[:, STEP] <= step
        if run.status == Status.COMPLETE and not run.curve[is_kept, STEP].any():
            cut.append(run)
            continue
        extras = {name: values[is_kept] for name, values in run.extras.items()}
        cut.append(
            replace(run, steps=min(run.steps, step), curve=run.curve[is_kept], extras=extras)
        )
    return cut


def refuse_uncut(step: int | None, results: Results) -> None:
    if step and len(uncut := results.runs[results.runs["steps"] > step]):
        algorithm, task = uncut.iloc[0][["algorithm", "task"]]
        raise UsageError(f"{algorithm} on {task} has no score up to step {step:,}")


def _is_short(run: RunResult, longest: RunResult) -> bool:
    return run.steps < longest.steps * (1 - _tolerance(run.curve, longest.curve))


def ends_early(curve: Floats, longest: Floats) -> bool:
    return bool(curve[-1, STEP] < longest[-1, STEP] * (1 - _tolerance(curve, longest)))


def _tolerance(curve: Floats, longest: Floats) -> float:
    """Runs that were scored at the same steps followed one schedule, so they need none."""
    steps, all_steps = after_start(curve)[:, STEP], after_start(longest)[:, STEP]
    return 0 if np.array_equal(steps, all_steps[: len(steps)]) else END_TOLERANCE
