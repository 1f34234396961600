"""Lines up two sets of results: for each algorithm and task, both sides' curves on one grid."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from policybench.analysis.anchors import load_anchors
from policybench.analysis.results import Results, provenances
from policybench.regression.statistics.bounds import Scores
from policybench.storage.records import Provenance, Status

Key = tuple[str, str]  # algorithm, task
MEASURES = ("final score", "curve mean")


@dataclass(frozen=True)
class Side:
    curves: pd.DataFrame  # returns of the complete runs: a row per seed, a column per step
    runs: pd.DataFrame  # the rows of `Results.runs`

    @property
    def failed(self) -> int:
        """Runs whose training failed, as opposed to those that are unfinished or cut short."""
        return int((self.runs["status"] == Status.FAILED).sum())

    @property
    def records(self) -> list[Provenance]:
        """How the runs were made. It is empty for a score table, which does not say."""
        return [provenance for _, provenance in provenances(self.runs)]

    @property
    def experiments(self) -> set[str]:
        return {record.experiment for record in self.records}


@dataclass(frozen=True)
class Cell:
    key: Key
    baseline: Side
    candidate: Side
    random: float | None  # the return of a random policy
    gaps: list[str] = field(default_factory=list)  # missing evidence: each rules out a pass
    comparable: bool = True

    @property
    def zero(self) -> float:
        """What counts as no gain. Without a random score, the lowest return seen stands in."""
        if self.random is not None:
            return self.random
        return float(pd.concat([self.baseline.curves, self.candidate.curves]).to_numpy().min())

    def gains(self, side: Side) -> Scores:
        """(measures, runs). The mean of a curve is lower when learning is slower."""
        curves = side.curves.to_numpy(float) - self.zero
        # A failed run gained nothing: leaving it out would flatter its side.
        curves = np.vstack([curves, np.zeros((side.failed, curves.shape[1]))])
        return np.stack([curves[:, -1], curves.mean(axis=1)])[: curves.shape[1]]


def random_scores(tasks: set[str], anchors: Path | None) -> dict[str, float]:
    """From the anchors. Another version of a built-in task has nearly the same random score."""
    exact = load_anchors(anchors)
    by_name = {_unversioned(task): anchor for task, anchor in load_anchors().items()}
    found = {task: exact.get(task) or by_name.get(_unversioned(task)) for task in tasks}
    return {task: anchor.random for task, anchor in found.items() if anchor}


def keys(results: Results) -> list[Key]:
    return list(dict.fromkeys(zip(results.runs["algorithm"], results.runs["task"], strict=True)))


def pair(baseline: Results, candidate: Results, key: Key, random: Mapping[str, float]) -> Cell:
    before, after = _side(baseline, key), _side(candidate, key)
    gaps = [*_unfinished("baseline", before), *_unfinished("candidate", after)]
    gaps += _missing(before, after)
    if mismatch := _mismatch(before, after):
        return Cell(key, before, after, random.get(key[1]), [*gaps, mismatch], comparable=False)
    budget = before.curves.columns.max()
    sides = {"baseline": before, "candidate": after}
    whole = {
        name: side.curves[side.curves.loc[:, budget:].notna().any(axis=1)]
        for name, side in sides.items()
    }
    for name, side in sides.items():
        if len(short := side.curves.index.difference(whole[name].index)):
            gaps.append(f"{name} {_seeds(short)} ended before step {budget:,}")
    shared = pd.concat(whole.values()).dropna(axis=1).columns.sort_values()
    grid = shared[shared <= budget]
    if budget not in grid or len(grid) == 1 < before.curves.dropna(axis=1).shape[1]:
        gaps.append("the runs share too few evaluation steps; evaluate them on one grid")
    if comparable := budget in grid:
        before, after = (
            Side(whole[name].reindex(columns=grid), side.runs) for name, side in sides.items()
        )
    return Cell(key, before, after, random.get(key[1]), gaps, comparable)


def _side(results: Results, key: Key) -> Side:
    scores, runs = (
        table[(table["algorithm"] == key[0]) & (table["task"] == key[1])]
        for table in (results.scores, results.runs)
    )
    return Side(scores.pivot(index="seed", columns="step", values="return"), runs)


def _unfinished(name: str, side: Side) -> list[str]:
    unfinished = side.runs[side.runs["status"] != Status.COMPLETE]
    if unfinished.empty:
        return []
    return [
        f"{name} {_seeds(unfinished['seed'])} did not finish ({unfinished['status_text'].iloc[0]})"
    ]


def _missing(baseline: Side, candidate: Side) -> list[str]:
    """Seeds that were dropped from the candidate. A set of other seeds altogether is no gap."""
    if candidate.runs.empty:
        return ["the candidate has no runs"]
    absent = baseline.runs["seed"][~baseline.runs["seed"].isin(candidate.runs["seed"])]
    if len(candidate.runs) < len(baseline.runs) and len(absent) < len(baseline.runs):
        return [f"the candidate lacks {_seeds(absent)}"]
    return []


def _mismatch(baseline: Side, candidate: Side) -> str | None:
    if baseline.curves.empty:
        return "the baseline has no complete run"
    both = Side(baseline.curves, pd.concat([baseline.runs, candidate.runs]))
    if both.runs.loc[both.runs["status"] == Status.COMPLETE, "returns"].nunique() > 1:
        return "training returns cannot be compared with evaluation returns"
    if len({record.eval_actions for record in both.records}) > 1:
        return "some runs were evaluated with sampled actions, others with deterministic ones"
    return None


def _seeds(seeds: "pd.Series[int] | pd.Index[int]") -> str:
    numbers = list(map(str, seeds))
    more = f" and {len(numbers) - 5} more" if len(numbers) > 5 else ""
    return f"seed{'s' * (len(numbers) > 1)} {', '.join(numbers[:5])}{more}"


def _unversioned(task: str) -> str:
    return re.sub(r"-v[0-9]+$", "", task)
