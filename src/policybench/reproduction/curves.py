"""Reads published curves in the layouts that their authors chose. The suffix names the layout."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath

import numpy as np
import pandas as pd

from policybench.analysis.readers.score_tables import read_score_table
from policybench.errors import UsageError, unknown
from policybench.reproduction.claims import Claim
from policybench.reproduction.downloads import cached
from policybench.storage.run_results import RunResult

TD3_EVAL_EVERY = 5000

# A curve is a table indexed by step, with the mean and the standard deviation across seeds.
Curve = pd.DataFrame


def published_curve(claim: Claim) -> Curve | None:
    """Up to the claim's budget. None if it has no files, or they have not been fetched."""
    found = [claim.own_curves] if claim.own_curves else [*map(cached, claim.pinned_curves.values())]
    files = [file for file in found if file]
    if not files or len(files) < len(found):
        return None
    suffix = PurePath(claim.entry.curves or "").suffix.lower()
    try:
        if suffix not in LAYOUTS:
            raise unknown("kind of file", suffix, LAYOUTS)
        curve = LAYOUTS[suffix](files, claim).sort_index()
        return curve[curve.index <= claim.entry.steps]
    except (UsageError, OSError, EOFError, ValueError, KeyError, TypeError) as error:
        raise UsageError(f"cannot read the curves of {claim.id}: {error}") from None


def curve_of(runs: Sequence[RunResult]) -> Curve:
    return _across_seeds([pd.Series(run.curve[:, 1], run.curve[:, 0]) for run in runs])


def _across_seeds(seeds: Sequence["pd.Series[float]"]) -> Curve:
    """At the steps that every seed has: a mean over some of them would jump."""
    table = pd.concat(seeds, axis=1, join="inner")
    if table.empty:
        raise ValueError("its seeds have no step in common")
    return pd.DataFrame({"mean": table.mean(axis=1), "spread": table.std(axis=1)})


def _tianshou(files: Sequence[Path], claim: Claim) -> Curve:
    """One file for a task, with the mean and spread of each algorithm."""
    table = pd.DataFrame([row for file in files for row in json.loads(file.read_bytes())])
    rows = table[table["Agent"] == _series(claim, table["Agent"].unique().tolist())]
    return rows.set_index("env_step")[["rew", "rew_std"]].set_axis(["mean", "spread"], axis=1)


def _td3(files: Sequence[Path], claim: Claim) -> Curve:
    """An array for each seed, from step 0."""
    arrays = [np.load(file, allow_pickle=False) for file in files]
    return _across_seeds([pd.Series(a, np.arange(len(a)) * TD3_EVAL_EVERY) for a in arrays])


def _nnabla(files: Sequence[Path], claim: Claim) -> Curve:
    """A table for each seed."""
    return _across_seeds([pd.read_csv(f, sep="\t", index_col="iteration")["mean"] for f in files])


def _score_table(files: Sequence[Path], claim: Claim) -> Curve:
    runs = [run for file in files for run in read_score_table(file)]
    series, task = _series(claim, [run.algorithm for run in runs]), claim.entry.published.task
    runs = [run for run in runs if run.algorithm == series]
    if task not in (tasks := [run.task for run in runs]):
        raise unknown("task", task, tasks)
    return curve_of([run for run in runs if run.task == task])


def _series(claim: Claim, present: list[str]) -> str:
    series = claim.entry.series or Path(claim.algorithm).stem
    if series not in present:
        raise unknown("series", series, present)
    return series


LAYOUTS: dict[str, Callable[[Sequence[Path], Claim], Curve]] = {
    ".json": _tianshou,
    ".npy": _td3,
    ".tsv": _nnabla,
    ".csv": _score_table,
}
