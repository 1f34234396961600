"""Reads the runs of a suite, from a folder that may also hold other seeds, tasks and code."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from policybench.analysis.readers.run_folders import find_runs_while_training, notes_on_hidden_runs
from policybench.analysis.reading import read_results
from policybench.analysis.results import Results
from policybench.experiments.jobs import Job
from policybench.storage.records import RECORD
from policybench.storage.run_folders import folder_of


def read_planned_runs(jobs: Sequence[Job], results: Path) -> Results:
    folders = [folder_of(job, results) for job in jobs]
    stored = read_results([folder for folder in folders if (folder / RECORD).exists()])
    cells = sorted({folder.parent.parent for folder in folders})
    neighbours = [run for cell in cells for run in find_runs_while_training(cell)]
    return replace(stored, notes=[*stored.notes, *notes_on_hidden_runs(neighbours, results)])
