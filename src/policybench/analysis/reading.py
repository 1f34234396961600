"""Reads any mix of result folders, baselines, score tables and outside logs as one set."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from policybench.analysis.readers.outside_logs import is_log, read_logs
from policybench.analysis.readers.run_folders import read_run_folders
from policybench.analysis.readers.score_tables import read_score_table
from policybench.analysis.results import Results, tabulate
from policybench.errors import UsageError
from policybench.storage import baselines
from policybench.storage.records import Status
from policybench.storage.run_results import RunResult

# Outside logs end with an episode or a rollout, a little off the budget.
END_TOLERANCE = 0.1


def load_results(*paths: str | os.PathLike[str]) -> pd.DataFrame:
    """A row for each evaluation of each complete run in the sources.

    The columns are algorithm, task, seed, step, return and cpu_seconds. `attrs["notes"]` lists
    the runs that are left out, and why.
    """
    results = read_results([Path(path) for path in paths])
    results.scores.attrs["notes"] = results.notes
    return results.scores


def read_results(paths: Sequence[Path]) -> Results:
    if not paths:
        raise UsageError("name at least one result folder or score table")
    sources, notes = {}, []
    for path in {path.resolve(): path for path in paths}.values():
        runs, source_notes = _read_source(path)
        if not runs and not source_notes:
            raise UsageError(f"{path} holds no runs, baseline, score table or known logs")
        if clashing := _clashes(runs):
            algorithm, task = min(clashing)
            raise UsageError(
                f"{path} holds different experiments named {algorithm} on {task}, or one seed "
                "twice; name its subfolders as separate sources"
            )
        sources[path] = runs
        notes += source_notes
    if not any(sources.values()):
        raise UsageError(f"no run can be read. {notes[0]}")
    return tabulate(_mark_short_runs(_merge(sources)), notes)


def _read_source(path: Path) -> tuple[list[RunResult], list[str]]:
    try:
        if path.is_dir():
            return _read_folder(path)
        if (
            path.name in (baselines.INDEX, baselines.SCORES)
            and path.with_name(baselines.INDEX).exists()
        ):
            return baselines.read_baseline(path.parent)
        return (read_logs([path]) if is_log(path) else read_score_table(path)), []
    except OSError as error:
        raise UsageError(f"cannot read {error.filename or path}: {error.strerror}") from None


def _read_folder(folder: Path) -> tuple[list[RunResult], list[str]]:
    runs, notes = read_run_folders(folder)
    logs = []
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if "run.json" in names:
            subfolders.clear()
            continue
        if baselines.INDEX in names:
            stored, stored_notes = baselines.read_baseline(Path(parent))
            runs, notes = runs + stored, notes + stored_notes
        logs += [path for name in sorted(names) if is_log(path := Path(parent, name))]
    runs += read_logs(logs)
    if not runs and not notes:
        runs = [run for table in sorted(folder.glob("*.csv")) for run in read_score_table(table)]
    return runs, notes


def _clashes(runs: Iterable[RunResult]) -> set[tuple[str, str]]:
    """The (algorithm, task) cells whose runs cannot be seeds of one experiment."""
    first_of_cell: dict[tuple[str, str], RunResult] = {}
    first_of_seed: dict[tuple[str, str, int], RunResult] = {}
    clashing = set()
    for run in runs:
        first = first_of_cell.setdefault(run.key[:2], run)
        twin = first_of_seed.setdefault(run.key, run)
        same_experiment = first.experiment == run.experiment
        if not (same_experiment and np.array_equal(twin.curve[:, :2], run.curve[:, :2])):
            clashing.add(run.key[:2])
    return clashing


def _merge(sources: dict[Path, list[RunResult]]) -> list[RunResult]:
    """Where one name means different things in two sources, each gets its source's name."""
    clashing = {name for name, _ in _clashes(run for runs in sources.values() for run in runs)}
    names = [path.resolve().name.removesuffix(".csv") for path in sources]
    merged: dict[tuple[str, str, int], RunResult] = {}
    for number, (name, runs) in enumerate(zip(names, sources.values(), strict=True), 1):
        for run in runs:
            if run.algorithm in clashing:
                tag = name if names.count(name) == 1 else f"source {number}"
                run = replace(run, algorithm=f"{run.algorithm} ({tag})")
            merged.setdefault(run.key, run)
    return list(merged.values())


def _mark_short_runs(runs: list[RunResult]) -> list[RunResult]:
    """Outside results state no budget, so the longest seed of each cell sets it."""
    cells = defaultdict(list)
    for run in runs:
        cells[run.key[:2]].append(run)
    marked = []
    for cell in cells.values():
        longest = max(cell, key=lambda run: run.steps)
        for run in cell:
            if run.status == Status.COMPLETE and _is_short(run, longest):
                text = f"failed, it stops at step {run.steps:,} of {longest.steps:,}"
                run = replace(run, status=Status.CUT_SHORT, status_text=text, steps=longest.steps)
            marked.append(run)
    return marked


def _is_short(run: RunResult, longest: RunResult) -> bool:
    on_its_grid = np.array_equal(run.curve[:, 0], longest.curve[: len(run.curve), 0])
    return run.steps < longest.steps * (1 if on_its_grid else 1 - END_TOLERANCE)
