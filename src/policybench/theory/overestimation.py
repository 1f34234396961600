"""The training study of critics' value bias: read from runs, and stored to rebuild the report."""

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

TABLE = "value_bias.csv"
FORMAT_LINE = "# policybench value bias, format 1\n"
KEY = ["algorithm", "task", "seed", "step"]
VALUES = ["value_estimate", "value_monte_carlo"]
REFERENCE = "td3"  # what every other algorithm is compared with
REMEDY = "run `policybench bench overestimation` to its end"


@dataclass(frozen=True)
class OverestimationStudy:
    results: Results
    values: pd.DataFrame  # a row for each evaluation: KEY, VALUES and the return


def read_study(folder: Path) -> OverestimationStudy:
    """From run folders, or from what `store_study` wrote."""
    results = read_results([folder])
    runs = results.runs
    if (runs["status"] != Status.COMPLETE).any():
        raise UsageError(f"{folder} holds runs that are not complete; {REMEDY}")
    try:
        measured = _stored(folder / TABLE) if (folder / TABLE).exists() else _logged(folder)
        values = results.scores[[*KEY, "return"]].merge(
            measured[KEY + VALUES], "left", validate="1:1"
        )
        if not np.isfinite(values[VALUES].to_numpy(dtype=float)).all():
            raise ValueError
    except (KeyError, ValueError):
        raise UsageError(
            f"{folder} lacks {' and '.join(VALUES)} for some evaluations; {REMEDY}"
        ) from None
    algorithms, tasks, seeds, steps = (values[column].nunique() for column in KEY)
    full_grid = len(values) == algorithms * seeds * steps and tasks == 1
    if not full_grid or seeds < 2 or steps < 3 or REFERENCE not in set(values["algorithm"]):
        raise UsageError(
            f"the study in {folder} needs {REFERENCE}, one task, and for every algorithm the same "
            f"2 or more seeds and 3 or more evaluations; {REMEDY}"
        )
    return OverestimationStudy(results, values)


def store_study(study: OverestimationStudy, folder: Path) -> None:
    """A baseline, which holds the provenance and the returns, and the values beside it."""
    if (folder / TABLE).exists():
        _stored(folder / TABLE)  # refuses a file that is not ours to replace
    elif folder.is_dir() and any(folder.iterdir()):
        raise UsageError(f"{folder} holds other files; store the study in a new folder")
    table = study.values[KEY + VALUES].to_csv(index=False, lineterminator="\n")
    write_baseline(
        study.results.as_runs(), study.results.notes, folder, beside={TABLE: FORMAT_LINE + table}
    )


def _logged(folder: Path) -> pd.DataFrame:
    return pd.concat(
        pd.read_csv(run.folder / "evaluations.csv", float_precision="round_trip").assign(
            algorithm=run.record.label, task=run.record.task, seed=run.record.seed
        )
        for run in find_runs(folder)
        if run.record and not run.superseded
    )


def _stored(path: Path) -> pd.DataFrame:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        if file.readline() != FORMAT_LINE:
            raise UsageError(f"{path} is not a stored study of format 1; restore or move it")
        return pd.read_csv(file, float_precision="round_trip")
