"""Reads and stores the overestimation study, which compares critics with their true values.

The study comes from training runs of the `overestimation` suite. Storing it lets the report be
rebuilt without those runs.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from policybench.analysis.reading import read_results
from policybench.analysis.results import Results
from policybench.errors import UsageError
from policybench.storage.baselines import write_baseline
from policybench.storage.records import Status
from policybench.storage.run_folders import find_runs

VALUES_FILE = "value_bias.csv"
FORMAT_LINE = "# policybench value bias, format 1\n"
KEY_COLUMNS = ["algorithm", "task", "seed", "step"]  # together they identify one evaluation
VALUE_COLUMNS = ["value_estimate", "value_monte_carlo"]
REFERENCE = "td3"  # every other algorithm is compared with this one
REMEDY = "run `policybench bench overestimation` to its end"


@dataclass(frozen=True)
class OverestimationStudy:
    """The runs of the study, and what their critics estimated."""

    results: Results
    values: pd.DataFrame  # a row for each evaluation, with KEY_COLUMNS, "return" and VALUE_COLUMNS


def read_study(folder: Path) -> OverestimationStudy:
    """Reads the study from a folder of runs, or from a folder that `store_study` wrote."""
    results = read_results([folder])
    if (results.runs["status"] != Status.COMPLETE).any():
        raise UsageError(f"{folder} holds runs that are not complete; {REMEDY}")
    values = _values_at_each_evaluation(results, folder)
    if not _can_be_compared(values):
        raise UsageError(
            f"the study in {folder} needs a single task, runs of {REFERENCE}, and the same seeds "
            f"(2 or more) and evaluation steps (3 or more) for every algorithm; {REMEDY}"
        )
    return OverestimationStudy(results, values)


def store_study(study: OverestimationStudy, folder: Path) -> None:
    """Writes a baseline of the runs' provenance and returns, with VALUES_FILE beside it."""
    if (folder / VALUES_FILE).exists():
        _read_values_file(folder / VALUES_FILE)  # raises if it is some other file of that name
    elif folder.is_dir() and any(folder.iterdir()):
        raise UsageError(f"{folder} holds other files; store the study in a new folder")
    table = study.values[KEY_COLUMNS + VALUE_COLUMNS].to_csv(index=False, lineterminator="\n")
    beside = {VALUES_FILE: FORMAT_LINE + table}
    write_baseline(study.results.as_runs(), study.results.notes, folder, beside=beside)


def _values_at_each_evaluation(results: Results, folder: Path) -> pd.DataFrame:
    incomplete = UsageError(
        f"{folder} lacks {' and '.join(VALUE_COLUMNS)} for some evaluations; {REMEDY}"
    )
    stored = folder / VALUES_FILE
    try:
        measured = _read_values_file(stored) if stored.exists() else _read_run_folders(folder)
        trained = results.scores[results.scores["step"] > 0]  # no critic is measured at step 0
        values = trained[[*KEY_COLUMNS, "return"]].merge(
            measured[KEY_COLUMNS + VALUE_COLUMNS], how="left", validate="one_to_one"
        )
        numbers = values[VALUE_COLUMNS].to_numpy(dtype=float)
    except (KeyError, ValueError):  # a missing column, a repeated row, or text for a number
        raise incomplete from None
    if not np.isfinite(numbers).all():
        raise incomplete
    return values


def _can_be_compared(values: pd.DataFrame) -> bool:
    """Says whether the report can pair each algorithm with REFERENCE, seed by seed."""
    distinct = values[KEY_COLUMNS].nunique()
    combinations = distinct["algorithm"] * distinct["seed"] * distinct["step"]
    return bool(
        distinct["task"] == 1
        and len(values) == combinations
        and distinct["seed"] >= 2  # an interval needs two
        and distinct["step"] >= 3  # the report splits training into thirds
        and REFERENCE in set(values["algorithm"])
    )


def _read_run_folders(folder: Path) -> pd.DataFrame:
    return pd.concat(
        pd.read_csv(run.folder / "evaluations.csv", float_precision="round_trip").assign(
            algorithm=run.record.label, task=run.record.task, seed=run.record.seed
        )
        for run in find_runs(folder)
        if run.record and not run.superseded
    )


def _read_values_file(path: Path) -> pd.DataFrame:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        if file.readline() != FORMAT_LINE:
            raise UsageError(f"{path} is not a stored study of format 1; restore or move it")
        return pd.read_csv(file, float_precision="round_trip")
