"""Reads any mix of result folders, baselines, score tables and outside logs as one set."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from policybench.analysis.merging import merge_sources, refuse_clashes
from policybench.analysis.readers.score_tables import RERUN_SEEDS
from policybench.analysis.readers.sources import read_source
from policybench.analysis.readers.table_columns import ChosenColumns, Columns
from policybench.analysis.results import Results, tabulate, without_notes_on
from policybench.analysis.short_runs import cut_at, mark_short_runs
from policybench.errors import UsageError
from policybench.experiments.changes import in_brief


def load_results(*paths: str | os.PathLike[str], columns: Columns | None = None) -> pd.DataFrame:
    """A table with a row for each evaluation of each complete run in the sources.

    The columns are algorithm, task, seed, step, return and cpu_seconds, and then any values from
    `info` and further numeric columns of score tables. `attrs["notes"]` lists the runs that are
    left out, and why. `columns` names the columns of tables, as `--columns` does.
    """
    results = read_results([Path(path) for path in paths], columns)
    results.scores.attrs["notes"] = results.notes
    return results.scores


def read_results(
    paths: Sequence[Path], columns: Columns | None = None, until: int | None = None
) -> Results:
    """The results in all these sources, up to the step `until`; see `cut_at`."""
    chosen = ChosenColumns(columns)
    if not paths:
        raise UsageError("name at least one result folder or score table")
    distinct_paths = {path.resolve(): path for path in paths}.values()
    runs_of_source, notes = {}, []
    for path in distinct_paths:
        runs, source_notes = read_source(path, chosen)
        if not runs and not source_notes:
            raise UsageError(f"{path} holds no runs, baseline, score table or known logs")
        refuse_clashes(path, runs)
        runs_of_source[path] = runs
        notes += without_notes_on(runs, source_notes)
    chosen.refuse_unmet()
    if not any(runs_of_source.values()):
        raise UsageError(f"no run can be read. {notes[0]}")
    runs, merge_notes = merge_sources(runs_of_source)
    notes += merge_notes
    if rerun := sorted(
        {f"{run.algorithm} on {run.task}" for run in runs if run.seed >= RERUN_SEEDS}
    ):
        notes.append(f"Some seeds were run twice, and both runs count: {in_brief(rerun)}.")
    return tabulate(mark_short_runs(cut_at(until, runs) if until else runs), notes)
