"""Reads published curves in the layouts that their authors chose. A file's suffix tells which."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath

import numpy as np
import pandas as pd

from policybench.analysis.readers.score_tables import read_score_table
from policybench.errors import UsageError, unknown
from policybench.reproduction.claims import Claim
from policybench.reproduction.downloads import cached
from policybench.storage.run_results import CURVE_COLUMNS, RunResult

TD3_EVAL_EVERY = 5000

# A table indexed by step. Its columns are "mean" and "spread", the standard deviation across seeds.
MeanCurve = pd.DataFrame


def published_curve(claim: Claim) -> MeanCurve | None:
    """The published curve up to the claim's budget, or None if its files are not at hand."""
    files = _curve_files(claim)
    if not files:
        return None
    suffix = PurePath(claim.entry.curves or "").suffix.lower()
    try:
        if suffix not in READERS:
            raise unknown("kind of file", suffix, READERS)
        curve = READERS[suffix](files, claim).sort_index()
        return curve[curve.index <= claim.entry.steps]
    except (UsageError, OSError, EOFError, ValueError, KeyError, TypeError) as error:
        raise UsageError(f"cannot read the curves of {claim.id}: {error}") from None


def mean_curve(runs: Sequence[RunResult], metric: str) -> MeanCurve:
    tables = [pd.DataFrame(run.curve_of(metric), columns=CURVE_COLUMNS) for run in runs]
    return _across_seeds([table.set_index("step")["return"] for table in tables])


def _curve_files(claim: Claim) -> list[Path]:
    """All of the claim's curve files, or none if any of them has not been fetched."""
    if claim.own_curves:
        return [claim.own_curves]
    files = [file for checksum in claim.pinned_curves.values() if (file := cached(checksum))]
    return files if len(files) == len(claim.pinned_curves) else []


def _across_seeds(seeds: Sequence["pd.Series[float]"]) -> MeanCurve:
    """The mean curve at the steps that every seed has. A mean of only some seeds would jump."""
    table = pd.concat(seeds, axis=1, join="inner")
    if table.empty:
        raise ValueError("its seeds have no step in common")
    return pd.DataFrame({"mean": table.mean(axis=1), "spread": table.std(axis=1)})


def _read_tianshou(files: Sequence[Path], claim: Claim) -> MeanCurve:
    """Tianshou has one file for each task, with the mean and spread of every algorithm."""
    table = pd.DataFrame([row for file in files for row in json.loads(file.read_bytes())])
    rows = table[table["Agent"] == _series_name(claim, table["Agent"].unique().tolist())]
    return rows.set_index("env_step")[["rew", "rew_std"]].set_axis(["mean", "spread"], axis=1)


def _read_td3_paper(files: Sequence[Path], claim: Claim) -> MeanCurve:
    """The TD3 paper has an array of evaluations for each seed. The first is at step 0."""
    arrays = [np.load(file, allow_pickle=False) for file in files]
    return _across_seeds(
        [pd.Series(returns, index=np.arange(len(returns)) * TD3_EVAL_EVERY) for returns in arrays]
    )


def _read_nnabla(files: Sequence[Path], claim: Claim) -> MeanCurve:
    """nnabla-rl has a table of evaluations for each seed."""
    tables = [pd.read_csv(file, sep="\t", index_col="iteration") for file in files]
    return _across_seeds([table["mean"] for table in tables])


def _read_score_tables(files: Sequence[Path], claim: Claim) -> MeanCurve:
    """A score table may hold several algorithms and tasks. The claim picks one of each."""
    runs = [run for file in files for run in read_score_table(file)]
    series = _series_name(claim, [run.algorithm for run in runs])
    runs = [run for run in runs if run.algorithm == series]
    task, tasks = claim.entry.published.task, [run.task for run in runs]
    if task not in tasks:
        raise unknown("task", task, tasks)
    return mean_curve([run for run in runs if run.task == task], claim.column)


def _series_name(claim: Claim, present: list[str]) -> str:
    """What the published files call the claim's algorithm. It must be among those `present`."""
    series = claim.entry.series or Path(claim.algorithm).stem
    if series not in present:
        raise unknown("series", series, present)
    return series


READERS: dict[str, Callable[[Sequence[Path], Claim], MeanCurve]] = {
    ".json": _read_tianshou,
    ".npy": _read_td3_paper,
    ".tsv": _read_nnabla,
    ".csv": _read_score_tables,
}
