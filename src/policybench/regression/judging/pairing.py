"""Puts a cell's two sides on the same evaluation steps, and notes what the evidence lacks."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from policybench.analysis.metrics import Metric
from policybench.analysis.results import Results, name_seeds
from policybench.regression.judging.cells import CellKey, CellSide, PairedCell, side_of
from policybench.regression.judging.yardsticks import Yardstick
from policybench.storage.records import Status


def pair(baseline: Results, candidate: Results, key: CellKey, yardstick: Yardstick) -> PairedCell:
    """The cell `key`, with its curves cut to the steps that all runs share.

    The baseline's last step is the budget. What the candidate scores after it does not count.
    """
    metric, random_score = yardstick.metric, yardstick.random_score
    before, after = side_of(baseline, key, metric.name), side_of(candidate, key, metric.name)
    gaps = [
        *_unfinished_runs("baseline", before),
        *_unfinished_runs("candidate", after),
        *_unscored_runs("baseline", before, metric),
        *_unscored_runs("candidate", after, metric),
        *_dropped_seeds(before, after),
    ]
    if reason := _why_incomparable(before, after):
        return PairedCell(
            key, before, after, metric, random_score, [*gaps, reason], comparable=False
        )

    budget = int(before.curves.columns.max())
    gaps += [*_short_runs("baseline", before, budget), *_short_runs("candidate", after, budget)]
    long_before, long_after = _curves_reaching(budget, before), _curves_reaching(budget, after)
    shared_steps = _steps_of_every_run(pd.concat([long_before, long_after]))
    grid = [step for step in shared_steps if step <= budget]
    # With only the last step in common, slower learning would go unseen.
    curves_are_lost = len(grid) == 1 and len(_steps_of_every_run(before.curves)) > 1
    if budget not in grid or curves_are_lost:
        gaps.append("the runs share too few evaluation steps; evaluate them on one grid")
    # Leaving out such a step could hide slower learning, as where only successes give a value.
    if lost := sorted(after.unknown_steps.intersection(_steps_of_every_run(before.curves))):
        gaps.append(f"the candidate's {metric.name} is unknown at step {lost[0]:,}")
    if budget not in grid:
        return PairedCell(key, before, after, metric, random_score, gaps, comparable=False)

    before = replace(before, curves=long_before.reindex(columns=grid))
    after = replace(after, curves=long_after.reindex(columns=grid))
    cell = PairedCell(key, before, after, metric, random_score, gaps, comparable=True)
    return _measured_from_start(cell) if random_score is None and yardstick.may_use_start else cell


def _measured_from_start(cell: PairedCell) -> PairedCell:
    """The cell with the baseline's mean score at step 0 as its random score, where that can serve.

    It cannot if a run lacks that score, starts from a trained policy, or if training gains nothing.
    """
    baseline = cell.baseline
    starts_trained = any(record.start_from for record in baseline.records)
    if starts_trained or not baseline.curves.index.isin(baseline.starts.index).all():
        return cell
    measured = replace(cell, random_score=float(baseline.starts.mean()), random_is_start=True)
    return measured if (measured.gains(baseline).mean(axis=1) > 0).all() else cell


def _curves_reaching(budget: int, side: CellSide) -> pd.DataFrame:
    """The curves that have an evaluation at the step `budget` or later."""
    return side.curves[side.curves.loc[:, budget:].notna().any(axis=1)]


def _steps_of_every_run(curves: pd.DataFrame) -> list[int]:
    return sorted(int(step) for step in curves.dropna(axis=1).columns)


def _why_incomparable(baseline: CellSide, candidate: CellSide) -> str | None:
    if baseline.curves.empty:
        has_runs = bool(baseline.unscored_seeds)
        return "the baseline has no score" if has_runs else "the baseline has no complete run"
    runs = pd.concat([baseline.runs, candidate.runs])
    if runs.loc[runs["status"] == Status.COMPLETE, "returns"].nunique() > 1:
        return "training returns cannot be compared with evaluation returns"
    if len({record.eval_actions for record in [*baseline.records, *candidate.records]}) > 1:
        return "some runs were evaluated with sampled actions, others with deterministic ones"
    return None


def _unfinished_runs(name: str, side: CellSide) -> Iterator[str]:
    unfinished = side.runs[side.runs["status"] != Status.COMPLETE]
    if not unfinished.empty:
        first_status = unfinished["status_text"].iloc[0]
        yield f"{name} {name_seeds(unfinished['seed'])} did not finish ({first_status})"


def _short_runs(name: str, side: CellSide, budget: int) -> Iterator[str]:
    short = side.curves.index.difference(_curves_reaching(budget, side).index)
    if not short.empty:
        yield f"{name} {name_seeds(short)} ended before step {budget:,}"


def _dropped_seeds(baseline: CellSide, candidate: CellSide) -> Iterator[str]:
    """A gap if the candidate has fewer runs than the baseline, on some of the same seeds.

    Its bad seeds may then have been left out. A candidate on wholly other seeds raises no such
    doubt, however few they are.
    """
    if candidate.runs.empty:
        yield "the candidate has no runs"
        return
    seeds = baseline.runs["seed"]
    in_candidate = seeds.isin(candidate.runs["seed"])
    if len(candidate.runs) < len(baseline.runs) and in_candidate.any():
        yield f"the candidate lacks {name_seeds(seeds[~in_candidate])}"


def _unscored_runs(name: str, side: CellSide, metric: Metric) -> Iterator[str]:
    if seeds := side.unscored_seeds:
        yield f"{name} {name_seeds(seeds)} ended without a value of {metric.name}"
