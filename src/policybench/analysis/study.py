"""Results arranged for comparison: a grid of algorithms and tasks, with the seeds in each cell."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from policybench.analysis import bootstrap
from policybench.analysis.anchors import Anchor
from policybench.analysis.results import CPU_SECONDS, RETURN, STEP, Results, rows_by_run
from policybench.storage.run_results import CURVE_COLUMNS, Floats

MAX_CURVE_POINTS = 100


class BandedCurve(NamedTuple):
    """A statistic of several runs along some axis, with a band for its uncertainty."""

    x: Floats
    band: bootstrap.EstimateBand
    runs: Floats  # a row of values for each run, which a figure shows if there is no band


@dataclass(frozen=True)
class StudyCell:
    """The complete runs of one algorithm on one task."""

    runs: dict[int, Floats]  # by seed; each has a row of CURVE_COLUMNS for every evaluation

    @cached_property
    def finals(self) -> Floats:
        """The last return of each run."""
        return np.array([run[-1, RETURN] for run in self.runs.values()])

    @cached_property
    def estimates(self) -> dict[str, bootstrap.Estimate]:
        """The IQM and the other aggregates of the final returns."""
        return bootstrap.aggregates([self.finals])

    @cached_property
    def budget(self) -> int:
        return int(max(run[-1, STEP] for run in self.runs.values()))

    @cached_property
    def has_one_grid(self) -> bool:
        """Whether all runs were evaluated at the same steps."""
        first, *others = (run[:, STEP] for run in self.runs.values())
        return all(np.array_equal(first, other) for other in others)

    @cached_property
    def steps(self) -> Floats:
        """The steps at which the runs can be compared. It is empty if their ranges do not meet."""
        return shared_grid([run[:, STEP] for run in self.runs.values()])

    @cached_property
    def curve(self) -> BandedCurve | None:
        """The IQM of the return against steps."""
        if not len(self.steps):
            return None
        returns = self.interpolate(RETURN, self.steps)
        return BandedCurve(self.steps, bootstrap.iqm_curve([returns]), returns)

    @cached_property
    def timed_curve(self) -> BandedCurve | None:
        """The same curve against the median CPU time at which the runs reached each step."""
        seconds = np.median(self.interpolate(CPU_SECONDS, self.steps), axis=0)
        if self.curve is None or not np.isfinite(seconds).all():
            return None
        return self.curve._replace(x=seconds)

    def interpolate(self, column: int, steps: Floats) -> Floats:
        """The values of one column at these steps, with a row for each run."""
        return np.array(
            [np.interp(steps, run[:, STEP], run[:, column]) for run in self.runs.values()]
        )


class AggregateGroup(NamedTuple):
    """Algorithms whose aggregates can be compared, because all of them ran these anchored tasks."""

    algorithms: list[str]
    tasks: list[str]


class Study:
    def __init__(self, results: Results, anchors: Mapping[str, Anchor], order: Sequence[str]):
        """`order` lists the algorithms of the results as tables and figures should show them."""
        self.results = results
        self.anchors = anchors
        self.algorithms = list(order)
        self.tasks: list[str] = sorted(set(results.runs["task"]))
        evaluations = results.scores[CURVE_COLUMNS].to_numpy(dtype=float)
        runs_of: dict[tuple[str, str], dict[int, Floats]] = defaultdict(dict)
        for key, rows in rows_by_run(results.scores).items():
            runs_of[key.algorithm, key.task][key.seed] = evaluations[rows]
        # By algorithm and task. A pair that has no complete run has no cell.
        self.cells = {pair: StudyCell(runs) for pair, runs in runs_of.items()}

    def cells_on(self, task: str) -> dict[str, StudyCell]:
        """The cells of one task, by algorithm."""
        return {
            name: self.cells[name, task] for name in self.algorithms if (name, task) in self.cells
        }

    def anchored_tasks(self, *algorithms: str) -> list[str]:
        """The tasks with anchors on which all these algorithms have a complete run."""
        anchored = [task for task in self.tasks if task in self.anchors]
        return [task for task in anchored if all((name, task) in self.cells for name in algorithms)]

    def normalise(self, returns: Floats, task: str) -> Floats:
        anchor = self.anchors[task]
        return (returns - anchor.random) / (anchor.reference - anchor.random)

    def scores(self, algorithm: str, tasks: Sequence[str]) -> list[Floats]:
        """The normalised final scores of an algorithm, as an array for each of these tasks."""
        return [self.normalise(self.cells[algorithm, task].finals, task) for task in tasks]

    @cached_property
    def groups(self) -> list[AggregateGroup]:
        """The groups to report. The first, which has the most algorithms, is the main one.

        A group with a single algorithm compares nothing, so it is kept only if that algorithm is
        in no earlier group.
        """
        candidates = self._candidate_groups()
        candidates.sort(key=lambda group: (len(group.algorithms), len(group.tasks)), reverse=True)
        groups: list[AggregateGroup] = []
        shown: set[str] = set()
        for group in candidates:
            if len(group.algorithms) > 1 or not shown.issuperset(group.algorithms):
                groups.append(group)
                shown.update(group.algorithms)
        return groups

    def _candidate_groups(self) -> list[AggregateGroup]:
        """A group for the tasks of each algorithm, and one for the tasks that all have run."""
        tasks_of = {name: tasks for name in self.algorithms if (tasks := self.anchored_tasks(name))}
        if not tasks_of:
            return []
        task_lists = {tuple(tasks) for tasks in tasks_of.values()}
        if run_by_all := self.anchored_tasks(*tasks_of):
            task_lists.add(tuple(run_by_all))
        groups = []
        for shared in sorted(task_lists):
            algorithms = [name for name, own in tasks_of.items() if set(shared).issubset(own)]
            groups.append(AggregateGroup(algorithms, list(shared)))
        return groups

    def longest_budget(self, group: AggregateGroup, task: str) -> int:
        return max(self.cells[name, task].budget for name in group.algorithms)

    def efficiency(self, algorithm: str, group: AggregateGroup) -> BandedCurve | None:
        """The normalised IQM over the group's tasks, as training goes on.

        Tasks may have different budgets, so x is the share of the task's longest budget in the
        group. The result is None if no share is reached by all of the algorithm's runs.
        """
        cells = {task: self.cells[algorithm, task] for task in group.tasks}
        # A score table may give all its scores at step 0, by which no step can be divided.
        budgets = {task: max(1, self.longest_budget(group, task)) for task in group.tasks}
        if not all(len(cell.steps) for cell in cells.values()):
            return None
        shares = shared_grid([cell.steps / budgets[task] for task, cell in cells.items()])
        if not len(shares):
            return None
        scores = [
            self.normalise(cell.interpolate(RETURN, shares * budgets[task]), task)
            for task, cell in cells.items()
        ]
        return BandedCurve(shares, bootstrap.iqm_curve(scores), np.concatenate(scores))


def shared_grid(grids: Sequence[Floats]) -> Floats:
    """The points at which to compare curves that were measured on these grids.

    They are those of the coarsest grid, within the range that all the grids cover, so no curve is
    extended beyond its ends. Of more than MAX_CURVE_POINTS, an evenly spaced selection is kept.
    """
    first, last = max(grid[0] for grid in grids), min(grid[-1] for grid in grids)
    if first > last:
        return np.empty(0)
    coarsest = min(grids, key=len)
    shared = np.unique([first, *np.clip(coarsest, first, last), last])
    kept = np.linspace(0, len(shared) - 1, min(len(shared), MAX_CURVE_POINTS))
    return np.asarray(shared[kept.round().astype(int)])
