"""A cell is one algorithm on one task. It holds the runs of the baseline and of the candidate."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from policybench.analysis.results import Results, provenances
from policybench.regression.statistics.arrays import Scores
from policybench.storage.records import Provenance, Status

FINAL_SCORE = "final score"
CURVE_MEAN = "curve mean"  # the mean of all of a run's evaluations; slower learning lowers it


class CellKey(NamedTuple):
    algorithm: str  # the name in reports
    task: str

    def __str__(self) -> str:
        return f"{self.algorithm} on {self.task}"


@dataclass(frozen=True)
class CellSide:
    """The baseline's or the candidate's runs in one cell."""

    curves: (
        pd.DataFrame
    )  # returns of the complete runs: a row for each seed, a column for each step
    runs: pd.DataFrame  # the cell's rows of `Results.runs`, whether complete or not

    @property
    def failed_runs(self) -> int:
        """The number of runs whose training failed. Unfinished runs are not among them."""
        return int((self.runs["status"] == Status.FAILED).sum())

    @property
    def judged_runs(self) -> int:
        """The number of runs that a verdict rests on: the complete ones and the failed ones."""
        return len(self.curves) + self.failed_runs

    @property
    def records(self) -> list[Provenance]:
        """How the runs were made. It is empty for a score table, which does not say."""
        return [provenance for _, provenance in provenances(self.runs)]

    @property
    def experiments(self) -> set[tuple[str, str | None]]:
        """The id of each experiment, with the digest of the files that its runs read."""
        return {(record.experiment, record.data) for record in self.records}


@dataclass(frozen=True)
class PairedCell:
    key: CellKey
    baseline: CellSide
    candidate: CellSide
    random_score: float | None  # the return of a random policy, if it is known
    # What the evidence lacks, such as a seed that did not finish. Any gap rules out a pass.
    gaps: list[str]
    # Whether both sides have the same kind of return at the same steps. Only then can the
    # properties and methods below be used.
    comparable: bool

    @property
    def measures(self) -> list[str]:
        """What is judged of each run. The mean of a single evaluation would only repeat it."""
        evaluations = len(self.baseline.curves.columns)
        return [FINAL_SCORE] if evaluations == 1 else [FINAL_SCORE, CURVE_MEAN]

    @property
    def return_without_gain(self) -> float:
        """The random score. Where that is unknown, the lowest return on either side stands in."""
        if self.random_score is not None:
            return self.random_score
        return float(pd.concat([self.baseline.curves, self.candidate.curves]).to_numpy().min())

    def gains(self, side: CellSide) -> Scores:
        """One side's gains over a random policy, in the shape (measures, runs)."""
        complete = side.curves.to_numpy(float) - self.return_without_gain
        # A failed run gained nothing. Leaving it out would make its side look better than it is.
        failed = np.zeros((side.failed_runs, complete.shape[1]))
        curves = np.vstack([complete, failed])
        by_measure = {FINAL_SCORE: curves[:, -1], CURVE_MEAN: curves.mean(axis=1)}
        return np.stack([by_measure[measure] for measure in self.measures])


def cell_keys(results: Results) -> list[CellKey]:
    """The cells in which these results have runs."""
    every_run = map(CellKey, results.runs["algorithm"], results.runs["task"])
    return list(dict.fromkeys(every_run))


def side_of(results: Results, key: CellKey) -> CellSide:
    def rows_of_cell(table: pd.DataFrame) -> pd.DataFrame:
        return table[(table["algorithm"] == key.algorithm) & (table["task"] == key.task)]

    curves = rows_of_cell(results.scores).pivot(index="seed", columns="step", values="return")
    return CellSide(curves, rows_of_cell(results.runs))
