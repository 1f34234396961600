"""Reads the runs of a suite, from a folder that may also hold other seeds, tasks and code."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from policybench.analysis.readers.run_folders import find_runs_while_training, notes_on_hidden_runs
from policybench.analysis.reading import read_results
from policybench.analysis.results import Results, tabulate
from policybench.experiments.jobs import Job
from policybench.storage.records import RECORD
from policybench.storage.run_folders import folder_of
from policybench.storage.run_results import RunResult


def read_planned_runs(jobs: Sequence[Job], results: Path) -> Results:
    job_in = {folder_of(job, results): job for job in jobs}
    stored = read_results([folder for folder in job_in if (folder / RECORD).exists()])
    cells = sorted({folder.parent.parent for folder in job_in})
    neighbours = [run for cell in cells for run in find_runs_while_training(cell)]
    runs = [_scored_as_planned(run, job_in) for run in stored.as_runs()]
    return tabulate(runs, [*stored.notes, *notes_on_hidden_runs(neighbours, results)])


def _scored_as_planned(run: RunResult, job_in: dict[Path, Job]) -> RunResult:
    """A suite's metric and anchors may have changed since the run, which they do not affect."""
    assert run.provenance and run.folder
    context = replace(run.provenance.context, scoring=job_in[run.folder].context.scoring)
    return replace(run, provenance=replace(run.provenance, context=context))
