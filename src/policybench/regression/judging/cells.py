"""A cell is one algorithm on one task. It holds the runs of the baseline and of the candidate."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from policybench.analysis.metrics import Metric
from policybench.analysis.results import Results, provenances
from policybench.experiments.jobs import RETURN
from policybench.regression.statistics.arrays import Scores
from policybench.storage.records import Provenance, Status

FINAL_SCORE = "final score"
CURVE_MEAN = "curve mean"  # the mean of a run's evaluations after step 0; it shows slow learning


class CellKey(NamedTuple):
    algorithm: str  # the name in reports
    task: str

    def __str__(self) -> str:
        return f"{self.algorithm} on {self.task}"


@dataclass(frozen=True)
class CellSide:
    """The baseline's or the candidate's runs in one cell."""

    # The metric's values in the complete runs: a row for each seed, and a column for each step
    # after step 0. A run whose last evaluation lacks the metric has no row.
    curves: pd.DataFrame
    starts: "pd.Series[float]"  # the score at step 0 of each of those seeds that has one
    unknown_steps: set[int]  # at which one of those seeds was evaluated, and gave no value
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
    def unscored_seeds(self) -> list[int]:
        """The seeds that are complete, and yet have no final value of the metric."""
        complete = self.runs.loc[self.runs["status"] == Status.COMPLETE, "seed"]
        return [seed for seed in complete if seed not in self.curves.index]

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
    metric: Metric
    random_score: float | None  # the score of a random policy, if it is known
    # What the evidence lacks, such as a seed that did not finish. Any gap rules out a pass.
    gaps: list[str]
    # Whether both sides have the same kind of return at the same steps. Only then can the
    # properties and methods below be used.
    comparable: bool
    random_is_start: bool = False  # whether the baseline's score at step 0 stands in for random

    @property
    def measures(self) -> list[str]:
        """What is judged of each run. The mean of a single evaluation would only repeat it."""
        evaluations = len(self.baseline.curves.columns)
        return [FINAL_SCORE] if evaluations == 1 else [FINAL_SCORE, CURVE_MEAN]

    @property
    def score_without_gain(self) -> float:
        """The random score. Where that is unknown, the worst score on either side stands in."""
        if self.random_score is not None:
            return self.random_score
        scores = pd.concat([self.baseline.curves, self.candidate.curves]).to_numpy(float)
        return float(scores.min() if self.metric.better == "higher" else scores.max())

    def gains(self, side: CellSide) -> Scores:
        """One side's gains over a random policy, in the shape (measures, runs).

        A higher gain is better, whichever way the metric runs.
        """
        complete = self.metric.sign * (side.curves.to_numpy(float) - self.score_without_gain)
        # A failed run gained nothing. Leaving it out would make its side look better than it is.
        failed = np.zeros((side.failed_runs, complete.shape[1]))
        curves = np.vstack([complete, failed])
        by_measure = {FINAL_SCORE: curves[:, -1], CURVE_MEAN: curves.mean(axis=1)}
        return np.stack([by_measure[measure] for measure in self.measures])


def cell_keys(results: Results) -> list[CellKey]:
    """The cells in which these results have runs."""
    every_run = map(CellKey, results.runs["algorithm"], results.runs["task"])
    return list(dict.fromkeys(every_run))


def side_of(results: Results, key: CellKey, metric: str = RETURN) -> CellSide:
    def rows_of_cell(table: pd.DataFrame) -> pd.DataFrame:
        return table[(table["algorithm"] == key.algorithm) & (table["task"] == key.task)]

    scores = rows_of_cell(results.scores).reindex(columns=["seed", "step", metric])
    last_rows = scores.drop_duplicates("seed", keep="last")
    scores = scores[scores["seed"].isin(last_rows.dropna()["seed"])]
    unknown_steps = set(scores.loc[scores[metric].isna(), "step"])
    scores = scores.dropna()
    # A score table may give its final scores at step 0. Any other score there is the untrained one.
    is_start = (scores["step"] == 0) & ~scores.index.isin(last_rows.index)
    curves = scores[~is_start].pivot(index="seed", columns="step", values=metric)
    starts = scores[is_start].set_index("seed")[metric]
    return CellSide(curves, starts, unknown_steps, rows_of_cell(results.runs))
