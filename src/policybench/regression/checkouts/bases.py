"""What the working tree is compared with: a commit that can be run, or stored results."""

import filecmp
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from policybench.analysis.reading import read_results
from policybench.analysis.results import RUN_KEY, Results
from policybench.files import write_text
from policybench.regression.cells import Cell, Key, keys
from policybench.regression.checkouts.trees import Selection, Tree
from policybench.regression.verdicts import is_identical

COMPARED_FILES = ("evaluations.csv", "episodes.csv", "policy.pt")


def suite_of(stored: Results | None) -> str:
    """The suite that made these results, where they name just one."""
    names = {record and record.suite for record in stored.runs["provenance"]} if stored else set()
    return (names.pop() if len(names) == 1 else None) or "regress"


class Trained:
    """A tree's runs so far, kept in a cache that both trees share."""

    def __init__(self, tree: Tree, cache: Path, workers: int | None) -> None:
        self.tree, self._cache, self._workers = tree, cache, workers
        self.keys = list(tree.experiments)
        self._folders: dict[Key, list[Path]] = {}

    def results(self, keys: Sequence[Key], seeds: int) -> Results:
        """Cells only ever leave the rounds, so all of these have as many runs as the first."""
        if offsets := range(len(self._folders.get(keys[0], [])), seeds):
            self._cache.mkdir(parents=True, exist_ok=True)
            write_text(self._cache / ".gitignore", "*\n")
            for key, new in self.tree.train(keys, offsets, self._cache, self._workers).items():
                self._folders.setdefault(key, []).extend(new)
        return read_results([folder for key in keys for folder in self._folders[key]])

    def same_experiment(self, key: Key, other: "Trained") -> bool:
        ours, theirs = self.tree, other.tree
        return (ours.runner, ours.experiments[key]) == (theirs.runner, theirs.experiments[key])

    def same_runs(self, cell: Cell, other: "Trained") -> bool:
        pairs = zip(self._folders[cell.key], other._folders[cell.key], strict=True)
        return not cell.gaps and all(
            filecmp.cmp(ours / name, theirs / name, shallow=False)
            for ours, theirs in pairs
            for name in COMPARED_FILES
        )


class Stored:
    """A committed baseline, or any other results. It has the seeds that it has."""

    def __init__(self, results: Results, selection: Selection) -> None:
        self._results = results
        names = [*(selection.algorithms or ())]
        labels = {*names, *(Path(name).stem for name in names)}
        self.keys = [
            (algorithm, task)
            for algorithm, task in keys(results)
            if (not labels or algorithm in labels) and task in (selection.tasks or [task])
        ]

    def results(self, keys: Sequence[Key], seeds: int) -> Results:
        runs = self._results.runs.groupby(["algorithm", "task"]).head(seeds)
        return replace(self._results, runs=runs, scores=self._results.scores.merge(runs[RUN_KEY]))

    def same_experiment(self, key: Key, other: Trained) -> bool:
        runs = self._results.runs
        records = runs["provenance"][(runs["algorithm"] == key[0]) & (runs["task"] == key[1])]
        return {record and record.experiment for record in records} == {other.tree.experiments[key]}

    def same_runs(self, cell: Cell, other: Trained) -> bool:
        return is_identical(cell)
