"""Reads a claim's runs from run folders or from the saved tables, and saves them to those tables.

Each run's curve is given in the claim's own metric: evaluations, or means of training episodes.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock

from policybench.analysis.readers.run_folders import read_run_folders
from policybench.analysis.results import tabulate
from policybench.files import safe_name
from policybench.reproduction.claims import Claim, ClaimEntry
from policybench.storage import baselines
from policybench.storage.records import Status
from policybench.storage.run_folders import find_runs
from policybench.storage.run_results import CURVE_COLUMNS, Floats, RunResult, untimed_curve

TRAINING_CURVE_POINTS = 20


def local_runs(claim: Claim, results: Path) -> list[RunResult]:
    """The claim's current runs in a results folder, whether they are complete or not."""
    folder = results / safe_name(claim.id) / safe_name(claim.entry.task)
    if not folder.is_dir():
        return []
    runs = []
    for stored in find_runs(folder):
        if stored.superseded:
            continue
        readable, _notes = read_run_folders(stored.folder)  # one run, or none if it is damaged
        for run in readable:
            from_episodes = claim.entry.metric == "training" and run.status == Status.COMPLETE
            runs.append(_with_training_curve(run, stored.folder, claim) if from_episodes else run)
    return runs


def _with_training_curve(run: RunResult, folder: Path, claim: Claim) -> RunResult:
    """The run with means of its training episodes in place of its evaluations."""
    try:
        episodes = pd.read_csv(folder / "episodes.csv", float_precision="round_trip")
        end_steps, returns = episodes["step"].to_numpy(float), episodes["return"].to_numpy(float)
    except (OSError, ValueError, KeyError):
        text = "damaged, its episodes.csv cannot be read"
        return replace(run, status=Status.DAMAGED, status_text=text)
    curve = training_curve(end_steps, returns, claim.entry)
    if claim.entry.steps not in curve[:, CURVE_COLUMNS.index("step")]:
        text = "short of the training episodes that the metric needs"
        return replace(run, status=Status.CUT_SHORT, status_text=text)
    # The saved tables keep the curve but not the episodes, so they must say how it was averaged.
    assert run.provenance is not None
    context = replace(run.provenance.context, metric=claim.metric_description)
    provenance = replace(run.provenance, context=context)
    return replace(run, curve=curve, extras={}, returns="training", provenance=provenance)


def training_curve(end_steps: Floats, returns: Floats, entry: ClaimEntry) -> Floats:
    """The claim's metric at evenly spaced steps, from episodes that ended at `end_steps`.

    A step is left out if too few episodes had ended by then, or if a return is not finite.
    """
    _start, *even_steps = np.linspace(0, entry.steps, TRAINING_CURVE_POINTS + 1)
    steps, means = [], []
    for step in np.unique(np.ceil(even_steps)):
        if entry.last:
            window = returns[end_steps <= step][-entry.last :]
            is_full = len(window) == entry.last
        else:
            assert entry.last_steps is not None
            window = returns[(end_steps > step - entry.last_steps) & (end_steps <= step)]
            is_full = len(window) > 0
        if is_full and np.isfinite(window).all():
            steps.append(step)
            means.append(window.mean())
    return untimed_curve(np.array(steps), np.array(means))


def saved_runs(tables: Path) -> list[RunResult]:
    """The runs of all claims in the saved tables. It is empty if nothing has been saved."""
    if not any((tables / name).exists() for name in (baselines.INDEX, baselines.SCORES)):
        return []
    runs, _notes = baselines.read_baseline(tables)
    return runs


def save(runs: Sequence[RunResult], tables: Path) -> None:
    """Store these claims' runs in place of their earlier ones. Other claims stay as they are."""
    claim_ids = {run.algorithm for run in runs}
    tables.mkdir(parents=True, exist_ok=True)
    with FileLock(tables / ".lock"):  # another command may be merging its own claims
        kept = [run for run in saved_runs(tables) if run.algorithm not in claim_ids]
        merged = tabulate([*kept, *runs])
        baselines.write_baseline(merged.as_runs(), merged.notes, tables)
