"""Puts a cell's two sides on the same evaluation steps, and notes what the evidence lacks."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import pandas as pd

from policybench.analysis.results import Results
from policybench.regression.judging.cells import CellKey, CellSide, PairedCell, side_of
from policybench.storage.records import Status

MAX_NAMED_SEEDS = 5


def pair(
    baseline: Results, candidate: Results, key: CellKey, random_scores: Mapping[str, float]
) -> PairedCell:
    """The cell `key`, with its curves cut to the steps that all runs share.

    The baseline's last step is the budget. What the candidate scores after it does not count.
    """
    before, after = side_of(baseline, key), side_of(candidate, key)
    random_score = random_scores.get(key.task)
    gaps = [
        *_unfinished_runs("baseline", before),
        *_unfinished_runs("candidate", after),
        *_dropped_seeds(before, after),
    ]
    if reason := _why_incomparable(before, after):
        return PairedCell(key, before, after, random_score, [*gaps, reason], comparable=False)

    budget = int(before.curves.columns.max())
    gaps += [*_short_runs("baseline", before, budget), *_short_runs("candidate", after, budget)]
    long_before, long_after = _curves_reaching(budget, before), _curves_reaching(budget, after)
    shared_steps = _steps_of_every_run(pd.concat([long_before, long_after]))
    grid = [step for step in shared_steps if step <= budget]
    # With only the last step in common, slower learning would go unseen.
    curves_are_lost = len(grid) == 1 and len(_steps_of_every_run(before.curves)) > 1
    if budget not in grid or curves_are_lost:
        gaps.append("the runs share too few evaluation steps; evaluate them on one grid")
    if budget not in grid:
        return PairedCell(key, before, after, random_score, gaps, comparable=False)

    before = replace(before, curves=long_before.reindex(columns=grid))
    after = replace(after, curves=long_after.reindex(columns=grid))
    return PairedCell(key, before, after, random_score, gaps, comparable=True)


def _curves_reaching(budget: int, side: CellSide) -> pd.DataFrame:
    """The curves that have an evaluation at the step `budget` or later."""
    return side.curves[side.curves.loc[:, budget:].notna().any(axis=1)]


def _steps_of_every_run(curves: pd.DataFrame) -> list[int]:
    return sorted(int(step) for step in curves.dropna(axis=1).columns)


def _why_incomparable(baseline: CellSide, candidate: CellSide) -> str | None:
    if baseline.curves.empty:
        return "the baseline has no complete run"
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
        yield f"{name} {_name_seeds(unfinished['seed'])} did not finish ({first_status})"


def _short_runs(name: str, side: CellSide, budget: int) -> Iterator[str]:
    short = side.curves.index.difference(_curves_reaching(budget, side).index)
    if not short.empty:
        yield f"{name} {_name_seeds(short)} ended before step {budget:,}"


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
        yield f"the candidate lacks {_name_seeds(seeds[~in_candidate])}"


def _name_seeds(seeds: Iterable[int]) -> str:
    """For example "seed 3", or "seeds 0, 1, 2, 3, 4 and 15 more"."""
    numbers = [str(seed) for seed in seeds]
    named, others = numbers[:MAX_NAMED_SEEDS], numbers[MAX_NAMED_SEEDS:]
    noun = "seed" if len(numbers) == 1 else "seeds"
    more = f" and {len(others)} more" if others else ""
    return f"{noun} {', '.join(named)}{more}"
