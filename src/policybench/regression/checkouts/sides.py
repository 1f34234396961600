"""Where `regress` gets each side's results: from a tree that it trains, or from stored results.

The candidate is always the working tree. The base can be of either kind.
"""

import filecmp
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from policybench.analysis.reading import read_results
from policybench.analysis.results import RUN_KEY, Results
from policybench.files import write_text
from policybench.regression.checkouts.trees import SuiteSelection, Tree
from policybench.regression.judging.cells import CellKey, PairedCell, cell_keys, side_of
from policybench.regression.judging.verdicts import is_identical

DEFAULT_SUITE = "regress"
COMPARED_FILES = ("evaluations.csv", "episodes.csv", "policy.pt")


def suite_of(stored: Results | None) -> str:
    """The suite that made these results, if all their runs name the same one, else the default."""
    if stored is None:
        return DEFAULT_SUITE
    names = {record.suite if record else None for record in stored.runs["provenance"]}
    only_name = names.pop() if len(names) == 1 else None
    return only_name or DEFAULT_SUITE


class TrainedSide:
    """A tree that trains seeds as they are asked for. Both trees keep their runs in one cache."""

    def __init__(self, tree: Tree, cache: Path, workers: int | None) -> None:
        self.tree, self._cache, self._workers = tree, cache, workers
        self.keys = list(tree.experiments)
        self._folders: dict[CellKey, list[Path]] = {key: [] for key in self.keys}

    def results(self, keys: Sequence[CellKey], seeds: int) -> Results:
        """The first `seeds` runs of each of these cells, trained now where they are missing."""
        # A cell never joins the rounds late, so all of these have the same number of runs so far.
        trained = len(self._folders[keys[0]])
        if trained < seeds:
            self._cache.mkdir(parents=True, exist_ok=True)
            write_text(self._cache / ".gitignore", "*\n")
            new = self.tree.train(keys, range(trained, seeds), self._cache, self._workers)
            for key in keys:
                self._folders[key] += new[key]
        return read_results([folder for key in keys for folder in self._folders[key]])

    def same_experiment(self, key: CellKey, candidate: "TrainedSide") -> bool:
        """Whether both sides would train this cell with the same code and configuration."""
        return (
            self.tree.runner_fingerprint == candidate.tree.runner_fingerprint
            and self.tree.experiments[key] == candidate.tree.experiments[key]
        )

    def same_runs(self, cell: PairedCell, candidate: "TrainedSide") -> bool:
        """Whether the runs so far have equal evaluations, episodes and weights, byte for byte."""
        pairs = zip(self._folders[cell.key], candidate._folders[cell.key], strict=True)
        return not cell.gaps and all(
            filecmp.cmp(ours / name, theirs / name, shallow=False)
            for ours, theirs in pairs
            for name in COMPARED_FILES
        )


class StoredSide:
    """Scores from a committed baseline or from other results. No more seeds can be added to it."""

    def __init__(self, results: Results, selection: SuiteSelection) -> None:
        self._results = results
        self.keys = [key for key in cell_keys(results) if _is_selected(key, selection)]

    def results(self, keys: Sequence[CellKey], seeds: int) -> Results:
        """The first `seeds` runs of every cell, or all of its runs where it has fewer."""
        runs = self._results.runs.groupby(["algorithm", "task"]).head(seeds)
        return replace(self._results, runs=runs, scores=self._results.scores.merge(runs[RUN_KEY]))

    def same_experiment(self, key: CellKey, candidate: TrainedSide) -> bool:
        """Whether every stored run of this cell is of the experiment that the candidate plans."""
        records = side_of(self._results, key).runs["provenance"]
        planned = candidate.tree.experiments[key]
        return all(record and record.experiment == planned for record in records)

    def same_runs(self, cell: PairedCell, candidate: TrainedSide) -> bool:
        """Whether the scores are identical. A baseline keeps no episodes or weights to compare."""
        return is_identical(cell)


def _is_selected(key: CellKey, selection: SuiteSelection) -> bool:
    if selection.tasks and key.task not in selection.tasks:
        return False
    if not selection.algorithms:
        return True
    # An algorithm that was named by its file has the file's stem as its label.
    return any(key.algorithm in (name, Path(name).stem) for name in selection.algorithms)
