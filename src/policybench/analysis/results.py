"""A set of results as two tables, whatever it was read from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from policybench.storage.records import Provenance, Status
from policybench.storage.run_results import CURVE_COLUMNS, NO_CURVE, RunResult

RUN_KEY = ["algorithm", "task", "seed"]
RUN_COLUMNS = [*RUN_KEY, "status", "status_text", "steps", "returns", "provenance"]
# The positions of the columns in the array that holds a run's curve.
STEP = CURVE_COLUMNS.index("step")
RETURN = CURVE_COLUMNS.index("return")
CPU_SECONDS = CURVE_COLUMNS.index("cpu_seconds")


class RunKey(NamedTuple):
    """What identifies a run within a set of results."""

    algorithm: str
    task: str
    seed: int


@dataclass(frozen=True)
class Results:
    # One row for each evaluation of a complete run, with the columns RUN_KEY and CURVE_COLUMNS.
    # CPU times are NaN where they are unknown.
    scores: pd.DataFrame
    # One row for each run, complete or not. The columns are RUN_COLUMNS, as in `RunResult`.
    runs: pd.DataFrame
    # What the reader of a report must be told, such as which runs were left out and why.
    notes: list[str] = field(default_factory=list)

    def finals(self) -> pd.DataFrame:
        """The last row of `scores` for each run. A run's score is its last one, not its best."""
        return self.scores.sort_values([*RUN_KEY, "step"]).drop_duplicates(RUN_KEY, keep="last")

    def complete_runs(self) -> pd.DataFrame:
        """The rows of `runs` that have scores."""
        return self.runs[self.runs["status"] == Status.COMPLETE]

    def as_runs(self) -> list[RunResult]:
        """The runs as objects again. This is the reverse of `tabulate`."""
        curves = self.scores[CURVE_COLUMNS].to_numpy(dtype=float)
        rows_of = rows_by_run(self.scores)
        runs = []
        for row in self.runs.to_dict("records"):
            key = RunKey(row["algorithm"], row["task"], row["seed"])
            curve = curves[rows_of[key]] if key in rows_of else NO_CURVE
            runs.append(RunResult(curve=curve, **{name: row[name] for name in RUN_COLUMNS}))
        return runs


def rows_by_run(table: pd.DataFrame) -> dict[RunKey, NDArray[np.intp]]:
    """The positions of each run's rows, in a table that has the columns RUN_KEY."""
    groups: dict[Any, Any] = table.groupby(RUN_KEY).indices
    return {
        RunKey(algorithm, task, int(seed)): rows for (algorithm, task, seed), rows in groups.items()
    }


def provenances(runs: pd.DataFrame) -> list[tuple[str, Provenance]]:
    """The algorithm and provenance of each row of `Results.runs` that policybench itself made."""
    pairs = zip(runs["algorithm"], runs["provenance"], strict=True)
    return [(algorithm, provenance) for algorithm, provenance in pairs if provenance]


def tabulate(runs: Sequence[RunResult], notes: Sequence[str] = ()) -> Results:
    """The runs as tables, sorted so that the order in which they were found does not matter."""
    runs = sorted(runs, key=lambda run: run.key)
    table = pd.DataFrame(
        [[getattr(run, column) for column in RUN_COLUMNS] for run in runs], columns=RUN_COLUMNS
    )
    curves = [run.curve if run.status == Status.COMPLETE else NO_CURVE for run in runs]
    run_of_evaluation = table.index.repeat([len(curve) for curve in curves])
    scores = table.loc[run_of_evaluation, RUN_KEY].reset_index(drop=True)
    scores[CURVE_COLUMNS] = np.concatenate(curves)
    # Baselines store these sentences among their notes. If the wording changed, a report on an
    # older baseline would name each unfinished run twice.
    left_out = [
        f"{run.algorithm} on {run.task}, seed {run.seed}, is in no score: {run.status_text}."
        for run in runs
        if run.status != Status.COMPLETE
    ]
    distinct_notes = list(dict.fromkeys([*left_out, *notes]))
    return Results(scores.astype({"step": int}), table, distinct_notes)
