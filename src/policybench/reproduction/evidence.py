"""A claim's runs, as curves of the claim's own metric: from run folders or from saved tables."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock

from policybench.analysis.readers.run_folders import read_run_folders
from policybench.analysis.results import tabulate
from policybench.files import safe_name
from policybench.reproduction.claims import Claim, Entry
from policybench.storage import baselines
from policybench.storage.records import Status
from policybench.storage.run_folders import find_runs
from policybench.storage.run_results import Floats, RunResult, untimed_curve

TRAINING_POINTS = 20


def local_runs(claim: Claim, results: Path) -> list[RunResult]:
    cell = results / safe_name(claim.id) / safe_name(claim.entry.task)
    runs = []
    for stored in find_runs(cell) if cell.is_dir() else []:
        for run in [] if stored.superseded else read_run_folders(stored.folder)[0]:
            from_episodes = claim.entry.metric == "training" and run.status == Status.COMPLETE
            runs.append(_training_run(run, stored.folder, claim) if from_episodes else run)
    return runs


def _training_run(run: RunResult, folder: Path, claim: Claim) -> RunResult:
    try:
        episodes = pd.read_csv(folder / "episodes.csv", float_precision="round_trip")
        ends, returns = episodes[["step", "return"]].to_numpy(dtype=float).T
    except (OSError, ValueError, KeyError):
        return replace(
            run, status=Status.DAMAGED, status_text="damaged, its episodes.csv cannot be read"
        )
    curve = training_curve(ends, returns, claim.entry)
    if not len(curve) or curve[-1, 0] != claim.entry.steps:
        text = "short of the training episodes that the metric needs"
        return replace(run, status=Status.CUT_SHORT, status_text=text)
    # The tables keep the curve but not the episodes, so they must say how it was averaged.
    assert run.provenance is not None
    context = replace(run.provenance.context, metric=claim.metric)
    provenance = replace(run.provenance, context=context)
    return replace(run, curve=curve, returns="training", provenance=provenance)


def training_curve(ends: Floats, returns: Floats, entry: Entry) -> Floats:
    """The metric as it stood at even points of the budget, where enough episodes had ended."""
    points = []
    for step in np.unique(np.ceil(np.linspace(0, entry.steps, TRAINING_POINTS + 1)[1:])):
        if entry.last:
            window = returns[ends <= step][-entry.last :]
        else:
            window = returns[(ends <= step) & (ends > step - (entry.last_steps or 0))]
        if len(window) >= (entry.last or 1) and np.isfinite(window).all():
            points.append((step, window.mean()))
    return untimed_curve(*np.array(points).reshape(-1, 2).T)


def saved_runs(tables: Path) -> list[RunResult]:
    present = any((tables / name).exists() for name in (baselines.INDEX, baselines.SCORES))
    return baselines.read_baseline(tables)[0] if present else []


def save(runs: Sequence[RunResult], tables: Path) -> None:
    """Store these claims' runs in place of their earlier ones. Other claims stay as they are."""
    replaced = {run.algorithm for run in runs}
    tables.mkdir(parents=True, exist_ok=True)
    with FileLock(tables / ".lock"):  # another command may be merging its own claims
        kept = [run for run in saved_runs(tables) if run.algorithm not in replaced]
        merged = tabulate([*kept, *runs])
        baselines.write_baseline(merged.as_runs(), merged.notes, tables)
