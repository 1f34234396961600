"""Joins the runs of several sources, and keeps apart different results that share a name."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from policybench.analysis.results import SCORE, STEP
from policybench.errors import UsageError
from policybench.experiments.jobs import RETURN
from policybench.storage.records import Status
from policybench.storage.run_results import RunResult, after_start

# Such a copy of a run says nothing about its end, so it gives way to one that has ended.
UNFINISHED = (Status.RUNNING, Status.INTERRUPTED, Status.DAMAGED)


def refuse_clashes(source: Path, runs: Iterable[RunResult]) -> None:
    """Refuse a clash within one source, where no second name could tell the runs apart."""
    if clashing := _clashes(runs):
        algorithm, task = min(clashing)
        raise UsageError(
            f"{source} holds different experiments named {algorithm} on {task}, or one seed "
            "twice; name its subfolders or files as separate sources"
        )


def merge_sources(
    runs_of_source: Mapping[Path, list[RunResult]],
) -> tuple[list[RunResult], list[str]]:
    """The runs of all sources, and notes. A run that is in several sources is kept once.

    If one algorithm's name means different things in two sources, the name of the source is added
    to it, as in "ppo (old)" and "ppo (new)".
    """
    by_algorithm: dict[str, dict[str, list[RunResult]]] = defaultdict(lambda: defaultdict(list))
    for source, runs in zip(_names_of(runs_of_source), runs_of_source.values(), strict=True):
        for run in runs:
            by_algorithm[run.algorithm][source].append(run)
    merged: dict[tuple[str, str, int], RunResult] = {}
    notes = []
    for algorithm, by_source in by_algorithm.items():
        runs = [run for own in by_source.values() for run in own]
        if clashing := _clashes(runs):
            parts = _joined_by_experiment(by_source)
            runs = [
                replace(run, algorithm=f"{algorithm} ({source})")
                for source, own in parts.items()
                for run in own
            ]
            notes.append(
                f"The sources differ in the code, settings or scores of {algorithm} on "
                f"{min(clashing)[1]}, so its name is followed by the source's: {', '.join(parts)}."
            )
        for run in runs:
            merged[run.key] = max(merged.get(run.key, run), run, key=_amount_known)
    return list(merged.values()), notes


def _joined_by_experiment(by_source: Mapping[str, list[RunResult]]) -> dict[str, list[RunResult]]:
    """Sources that hold seeds of the same recorded experiment go under the first one's name."""
    parts: dict[str, list[RunResult]] = {}
    for source, runs in by_source.items():
        experiments = {run.experiment for run in runs} - {None}
        fitting = (
            name
            for name, earlier in parts.items()
            if any(run.experiment in experiments for run in earlier)
            and not _clashes([*earlier, *runs])
        )
        parts.setdefault(next(fitting, source), []).extend(runs)
    return parts


def _amount_known(run: RunResult) -> tuple[bool, int]:
    """Of two copies, the one that has ended is kept, or else the one with more values."""
    values = len(run.curve) + sum(len(run.curve_of(name)) for name in run.extras)
    return run.status not in UNFINISHED, values


def _names_of(sources: Iterable[Path]) -> list[str]:
    """The name of each file or folder. Sources that share a name are numbered instead."""
    names = [path.resolve().name.removesuffix(".csv") for path in sources]
    return [
        name if names.count(name) == 1 else f"source {number}"
        for number, name in enumerate(names, start=1)
    ]


def _clashes(runs: Iterable[RunResult]) -> set[tuple[str, str]]:
    """The pairs of algorithm and task whose runs cannot all be seeds of one experiment.

    Either their records name different experiments, or one seed appears with different scores.
    """
    first_of_pair: dict[tuple[str, str], RunResult] = {}
    first_of_seed: dict[tuple[str, str, int], RunResult] = {}
    clashing = set()
    for run in runs:
        pair = run.algorithm, run.task
        same_pair = first_of_pair.setdefault(pair, run)
        same_seed = run if run.status in UNFINISHED else first_of_seed.setdefault(run.key, run)
        if run.experiment != same_pair.experiment or not _have_equal_scores(run, same_seed):
            clashing.add(pair)
    return clashing


def _have_equal_scores(one: RunResult, other: RunResult) -> bool:
    """Whether two runs agree in their steps, and in every metric that both have.

    Their CPU times may differ. A run that is not complete has no scores, whatever it shows so far.
    """
    if Status.COMPLETE not in (one.status, other.status):
        return True
    if one.status != other.status:
        return False
    for metric in (RETURN, *one.extras):
        ours, theirs = (after_start(run.curve_of(metric))[:, [STEP, SCORE]] for run in (one, other))
        if len(ours) and len(theirs) and not np.array_equal(ours, theirs):
            return False
    return True
