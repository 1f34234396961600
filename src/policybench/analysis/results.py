"""A set of results, whatever it was read from."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from policybench.storage.records import Provenance, Status
from policybench.storage.run_results import CURVE_COLUMNS, NO_CURVE, RunResult

RUN_KEY = ["algorithm", "task", "seed"]
RUN_COLUMNS = [*RUN_KEY, "status", "status_text", "steps", "returns", "provenance"]


@dataclass(frozen=True)
class Results:
    # One row for each evaluation of a complete run, with the columns RUN_KEY and CURVE_COLUMNS.
    # CPU times are NaN where they are unknown.
    scores: pd.DataFrame
    # One row for each run, complete or not. The columns are RUN_COLUMNS, as in `RunResult`.
    runs: pd.DataFrame
    # What a reader must be told, such as which runs were left out and why.
    notes: list[str] = field(default_factory=list)

    def finals(self) -> pd.DataFrame:
        """The last row of `scores` for each run: its final score, never its peak."""
        return self.scores.sort_values([*RUN_KEY, "step"]).drop_duplicates(RUN_KEY, keep="last")

    def as_runs(self) -> list[RunResult]:
        """The runs again as objects, which undoes `tabulate`."""
        curves = self.scores[CURVE_COLUMNS].to_numpy(dtype=float)
        rows_of = self.scores.groupby(RUN_KEY).indices
        runs = []
        for row in self.runs.to_dict("records"):
            rows = rows_of.get(tuple(row[name] for name in RUN_KEY), [])
            runs.append(RunResult(curve=curves[rows], **{name: row[name] for name in RUN_COLUMNS}))
        return runs


def provenances(runs: pd.DataFrame) -> list[tuple[str, Provenance]]:
    """The algorithm and provenance of each row of `Results.runs` that policybench itself made."""
    pairs = zip(runs["algorithm"], runs["provenance"], strict=True)
    return [(algorithm, provenance) for algorithm, provenance in pairs if provenance]


def tabulate(runs: Sequence[RunResult], notes: Sequence[str] = ()) -> Results:
    """Runs as tables, in an order that does not depend on how they were found."""
    runs = sorted(runs, key=lambda run: run.key)
    table = pd.DataFrame(
        [[getattr(run, column) for column in RUN_COLUMNS] for run in runs], columns=RUN_COLUMNS
    )
    curves = [run.curve if run.status == Status.COMPLETE else NO_CURVE for run in runs]
    rows = table.index.repeat([len(curve) for curve in curves])
    scores = table.loc[rows, RUN_KEY].reset_index(drop=True)
    scores[CURVE_COLUMNS] = np.concatenate(curves)
    left_out = [
        f"{run.algorithm} on {run.task}, seed {run.seed}, is in no score: {run.status_text}."
        for run in runs
        if run.status != Status.COMPLETE
    ]
    return Results(scores.astype({"step": int}), table, list(dict.fromkeys([*left_out, *notes])))
