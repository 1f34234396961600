"""A set of results, whatever it was read from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]

RUN_KEY = ["algorithm", "task", "seed"]
RUN_COLUMNS = [*RUN_KEY, "status", "steps", "returns", "record"]
CURVE_COLUMNS = ["step", "return", "cpu_seconds"]
COMPLETE = "complete"


@dataclass(frozen=True)
class Results:
    # One row per evaluation of a complete run: algorithm, task, seed, step, return, cpu_seconds
    # (NaN where unknown).
    scores: pd.DataFrame
    # One row per run, complete or not: algorithm, task, seed, status ("complete" or why not),
    # steps (the budget), returns ("evaluation" or "training"), record (run.json, or {}).
    runs: pd.DataFrame
    # What a reader must be told: runs left out, and why.
    notes: list[str] = field(default_factory=list)

    def finals(self) -> pd.DataFrame:
        """The last row of `scores` for each run: its final score, never its peak."""
        return self.scores.sort_values([*RUN_KEY, "step"]).drop_duplicates(RUN_KEY, keep="last")


@dataclass(frozen=True)
class Run:
    """One run as a reader finds it. The fields are those of `Results.runs`."""

    algorithm: str
    task: str
    seed: int
    steps: int
    curve: Floats  # a row of CURVE_COLUMNS for each evaluation, by rising step
    status: str = COMPLETE
    returns: str = "evaluation"
    record: dict[str, Any] = field(default_factory=dict)

    @property
    def key(self) -> tuple[str, str, int]:
        return self.algorithm, self.task, self.seed


def untimed_curve(steps: Floats, returns: Floats) -> Floats:
    return np.column_stack([steps, returns, np.full(len(steps), np.nan)])


def tabulate(runs: Sequence[Run], notes: Sequence[str] = ()) -> Results:
    """Runs as tables, in an order that does not depend on how they were found."""
    runs = sorted(runs, key=lambda run: run.key)
    table = pd.DataFrame(
        [[getattr(run, column) for column in RUN_COLUMNS] for run in runs], columns=RUN_COLUMNS
    )
    curves = [run.curve if run.status == COMPLETE else np.empty((0, 3)) for run in runs]
    rows = table.index.repeat([len(curve) for curve in curves])
    scores = table.loc[rows, RUN_KEY].reset_index(drop=True)
    scores[CURVE_COLUMNS] = np.concatenate(curves)
    left_out = [
        f"{run.algorithm} on {run.task}, seed {run.seed}, is in no score: {run.status}."
        for run in runs
        if run.status != COMPLETE
    ]
    return Results(scores.astype({"step": int}), table, list(dict.fromkeys([*left_out, *notes])))
