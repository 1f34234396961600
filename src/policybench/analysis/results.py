"""A set of results as tables, whatever it was read from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from policybench.storage.records import Provenance, Status
from policybench.storage.run_results import CURVE_COLUMNS, RunResult

MAX_NAMED_SEEDS = 5
RUN_KEY = ["algorithm", "task", "seed"]
RUN_COLUMNS = [*RUN_KEY, "status", "status_text", "steps", "returns", "provenance", "folder"]
# The positions of the columns in the array that holds a run's curve.
STEP = CURVE_COLUMNS.index("step")
RETURN = CURVE_COLUMNS.index("return")
SCORE = RETURN  # where `RunResult.curve_of` puts the chosen metric
CPU_SECONDS = CURVE_COLUMNS.index("cpu_seconds")


class RunKey(NamedTuple):
    """What identifies a run within a set of results."""

    algorithm: str
    task: str
    seed: int


@dataclass(frozen=True)
class Results:
    # One row for each evaluation of a complete run, with the columns RUN_KEY and CURVE_COLUMNS.
    # A column for each extra metric follows. Those and CPU times are NaN where they are unknown.
    scores: pd.DataFrame
    # One row for each run, complete or not. The columns are RUN_COLUMNS, as in `RunResult`.
    runs: pd.DataFrame
    # The evaluations so far of the other runs, arranged like `scores`. They count in no score.
    partial_scores: pd.DataFrame
    # What the reader of a report must be told, such as which runs were left out and why.
    notes: list[str] = field(default_factory=list)

    @property
    def extra_metrics(self) -> list[str]:
        return [name for name in self.scores.columns if name not in (*RUN_KEY, *CURVE_COLUMNS)]

    def finals(self) -> pd.DataFrame:
        """The last row of `scores` for each run. A run's score is its last one, not its best."""
        return self.scores.sort_values([*RUN_KEY, "step"]).drop_duplicates(RUN_KEY, keep="last")

    def complete_runs(self) -> pd.DataFrame:
        """The rows of `runs` that have scores."""
        return self.runs[self.runs["status"] == Status.COMPLETE]

    @cached_property
    def by_cell(self) -> dict[tuple[str, str], list[RunResult]]:
        """The runs of each algorithm and task."""
        cells: dict[tuple[str, str], list[RunResult]] = {}
        for run in self.as_runs():
            cells.setdefault((run.algorithm, run.task), []).append(run)
        return cells

    def as_runs(self) -> list[RunResult]:
        """The runs as objects again. This is the reverse of `tabulate`."""
        evaluations = self.scores
        if len(self.partial_scores):  # joining would copy a large table for nothing
            evaluations = pd.concat([self.scores, self.partial_scores])
        curves = evaluations[CURVE_COLUMNS].to_numpy(dtype=float)
        extras = {name: evaluations[name].to_numpy(dtype=float) for name in self.extra_metrics}
        rows_of, no_rows = rows_by_run(evaluations), np.empty(0, dtype=np.intp)
        runs = []
        for row in self.runs.to_dict("records"):
            rows = rows_of.get(RunKey(row["algorithm"], row["task"], row["seed"]), no_rows)
            own = {name: values[rows] for name, values in extras.items()}
            facts = {name: row[name] for name in RUN_COLUMNS}
            runs.append(RunResult(curve=curves[rows], extras=own, **facts))
        return runs


def rows_by_run(table: pd.DataFrame) -> dict[RunKey, NDArray[np.intp]]:
    """The positions of each run's rows, in a table that has the columns RUN_KEY."""
    groups: dict[Any, Any] = table.groupby(RUN_KEY).indices
    return {
        RunKey(algorithm, task, int(seed)): rows for (algorithm, task, seed), rows in groups.items()
    }


def provenances(runs: pd.DataFrame) -> list[tuple[str, Provenance]]:
    """The algorithm and provenance of each row of `Results.runs` that has a record."""
    pairs = zip(runs["algorithm"], runs["provenance"], strict=True)
    return [(algorithm, provenance) for algorithm, provenance in pairs if provenance]


def name_seeds(seeds: Iterable[int]) -> str:
    """For example "seed 3", or "seeds 0, 1, 2, 3, 4 and 15 more"."""
    numbers = [str(seed) for seed in seeds]
    named, others = numbers[:MAX_NAMED_SEEDS], numbers[MAX_NAMED_SEEDS:]
    noun = "seed" if len(numbers) == 1 else "seeds"
    more = f" and {len(others)} more" if others else ""
    return f"{noun} {', '.join(named)}{more}"


def tabulate(runs: Sequence[RunResult], notes: Sequence[str] = ()) -> Results:
    """The runs as tables, sorted so that the order in which they were found does not matter."""
    runs = sorted(runs, key=lambda run: run.key)
    table = pd.DataFrame(
        [[getattr(run, column) for column in RUN_COLUMNS] for run in runs], columns=RUN_COLUMNS
    )
    run_of_evaluation = table.index.repeat([len(run.curve) for run in runs])
    evaluations = table.loc[run_of_evaluation, RUN_KEY].reset_index(drop=True)
    evaluations[CURVE_COLUMNS] = np.concatenate([run.curve for run in runs])
    extra_names = dict.fromkeys(name for run in runs for name in run.extras)
    extras = {name: np.concatenate([run.values_of(name) for run in runs]) for name in extra_names}
    evaluations = evaluations.astype({"step": int}).join(pd.DataFrame(extras))
    is_complete = (table.loc[run_of_evaluation, "status"] == Status.COMPLETE).to_numpy()
    distinct_notes = dict.fromkeys([*_notes_on(runs), *without_notes_on(runs, notes)])
    return Results(
        scores=evaluations[is_complete].reset_index(drop=True),
        runs=table,
        partial_scores=evaluations[~is_complete].reset_index(drop=True),
        notes=list(distinct_notes),
    )


def without_notes_on(runs: Sequence[RunResult], notes: Sequence[str]) -> list[str]:
    """The notes that `tabulate` would not write anew. Use it before runs change or are dropped."""
    # Older baselines say of a failed run, too, that it is in no score.
    on_runs = {*_notes_on(runs), *(_in_no_score(r) for r in runs if r.status != Status.COMPLETE)}
    return [note for note in notes if note not in on_runs]


def _notes_on(runs: Sequence[RunResult]) -> list[str]:
    return [
        f"{_name_of(run)}, counts as a failure: {run.status_text}."
        if run.has_failed
        else _in_no_score(run)
        for run in runs
        if run.status != Status.COMPLETE
    ]


def _name_of(run: RunResult) -> str:
    return f"{run.algorithm} on {run.task}, seed {run.seed}"


def _in_no_score(run: RunResult) -> str:
    return f"{_name_of(run)}, is in no score: {run.status_text}."
