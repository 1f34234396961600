"""Results arranged for comparison: a grid of algorithms and tasks, with the seeds in each cell."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from policybench.analysis import bootstrap
from policybench.analysis.failures import with_failures, worst_of
from policybench.analysis.metrics import TaskScale
from policybench.analysis.results import CPU_SECONDS, SCORE, STEP, Results
from policybench.storage.records import Status
from policybench.storage.run_results import Floats, RunResult, after_start

MAX_CURVE_POINTS = 100


class BandedCurve(NamedTuple):
    """A statistic of several runs along some axis, with a band for its uncertainty."""

    x: Floats
    band: bootstrap.EstimateBand
    runs: Floats  # a row of values for each run, which a figure shows if there is no band


@dataclass(frozen=True)
class StudyCell:
    """The complete and the failed runs of one algorithm on one task."""

    runs: dict[int, Floats]  # by seed, the curve of the task's metric; see `RunResult.curve_of`
    failed: Sequence[RunResult] = ()
    random_score: float = np.nan  # see failures.py; only failed runs need it
    sign: int = 1

    @cached_property
    def finals(self) -> Floats:
        """The last score of each run. Those of the failed runs come last."""
        return self._with_failures(np.array([run[-1, SCORE] for run in self.runs.values()]))

    @property
    def seeds(self) -> list[int]:
        return [*self.runs, *(run.seed for run in self.failed)]

    def _with_failures(self, scores: Floats) -> Floats:
        if not self.failed:
            return scores
        return with_failures(scores, len(self.failed), self.random_score, self.sign)

    @cached_property
    def estimates(self) -> dict[str, bootstrap.Estimate]:
        """The IQM and the other aggregates of the final scores."""
        return bootstrap.aggregates([self.finals])

    @cached_property
    def budget(self) -> int:
        ends = [run[-1, STEP] for run in self.runs.values()]
        return int(max(ends or [run.steps for run in self.failed]))

    @cached_property
    def has_one_grid(self) -> bool:
        """Whether all runs were evaluated at the same steps, apart from step 0."""
        return are_equal_grids([after_start(run)[:, STEP] for run in self.runs.values()])

    @cached_property
    def steps(self) -> Floats:
        """The steps at which the runs can be compared. It is empty if their ranges do not meet."""
        if not self.runs:
            return np.unique([0.0, self.budget])
        return shared_grid([run[:, STEP] for run in self.runs.values()])

    @cached_property
    def curve(self) -> BandedCurve | None:
        """The IQM of the score against steps."""
        if not len(self.steps):
            return None
        scores = self.scores_at(self.steps)
        return BandedCurve(self.steps, bootstrap.iqm_curve([scores]), scores)

    def timed_curve(self, seeds: Sequence[int]) -> BandedCurve | None:
        """The same curve against the median CPU time at which these seeds reached each step."""
        if self.curve is None:
            return None
        is_timed = np.isin(list(self.runs), seeds)
        seconds = np.median(self._interpolate(CPU_SECONDS, self.steps)[is_timed], axis=0)
        if not np.isfinite(seconds).all():
            return None
        return self.curve._replace(x=np.where(self.steps == 0, 0, seconds))

    def scores_at(self, steps: Floats) -> Floats:
        """The scores at these steps, with a row for each run."""
        return self._with_failures(self._interpolate(SCORE, steps))

    def _interpolate(self, column: int, steps: Floats) -> Floats:
        rows = [np.interp(steps, run[:, STEP], run[:, column]) for run in self.runs.values()]
        return np.reshape(rows, (len(rows), len(steps)))


class Shortfall(NamedTuple):
    """How many of an algorithm's runs are not complete, which every figure of it must show."""

    failed: int  # they count in its scores
    unfinished: int  # they are left out

    def __str__(self) -> str:
        counts = zip(self, self._fields, strict=True)
        return ", ".join(f"{count} {name}" for count, name in counts if count)


class AggregateGroup(NamedTuple):
    """Algorithms whose aggregates can be compared, because all of them ran these anchored tasks."""

    algorithms: list[str]
    tasks: list[str]


class Study:
    def __init__(
        self,
        results: Results,
        scales: Mapping[str, TaskScale],
        order: Sequence[str],
        tasks: Sequence[str] = (),
    ) -> None:
        """`order` lists the algorithms as they are to be shown, and so may `tasks`."""
        self.results = results
        self.runs = [run for runs in results.by_cell.values() for run in runs]
        self.algorithms = list(order)
        self.tasks: list[str] = list(tasks) or sorted(set(results.runs["task"]))
        self.metrics = {task: scales[task].metric for task in self.tasks}
        self.anchors = {task: anchor for task in self.tasks if (anchor := scales[task].anchor)}
        self.unscored: list[RunResult] = []  # complete, but without a final value of the metric
        curves_of: dict[str, dict[str, dict[int, Floats]]] = {task: {} for task in self.tasks}
        for run in self.runs:
            metric = self.metrics[run.task].name
            if run.final(metric) is not None:
                curves_of[run.task].setdefault(run.algorithm, {})[run.seed] = run.curve_of(metric)
            elif run.status == Status.COMPLETE:
                self.unscored.append(run)
        # By algorithm and task. A pair that has no run with a final score has no cell.
        self.cells: dict[tuple[str, str], StudyCell] = {}
        for (name, task), runs in results.by_cell.items():
            curves, failed = curves_of[task].get(name, {}), [run for run in runs if run.has_failed]
            random_score = _random_score(scales[task], curves_of[task]) if failed else None
            if random_score is not None:
                sign = self.metrics[task].sign
                self.cells[name, task] = StudyCell(curves, failed, random_score, sign)
            elif curves:
                self.cells[name, task] = StudyCell(curves)

    def shortfall(self, algorithm: str, tasks: Iterable[str]) -> Shortfall:
        runs = [run for task in tasks for run in self.results.by_cell.get((algorithm, task), ())]
        failed = sum(run.has_failed for run in runs)
        return Shortfall(failed, sum(run.status != Status.COMPLETE for run in runs) - failed)

    @property
    def has_only_returns(self) -> bool:
        """Whether every task is scored in the usual way, so that none needs its metric named."""
        return all(metric.is_usual for metric in self.metrics.values())

    def label(self, task: str) -> str:
        """A task's name, followed by its metric unless all tasks have the usual one."""
        return task if self.has_only_returns else f"{task}: {self.metrics[task]}"

    def in_progress_on(self, task: str) -> list[RunResult]:
        """The runs on a task that are training, or that can be resumed."""
        statuses = (Status.RUNNING, Status.INTERRUPTED)
        return [run for run in self.runs if run.task == task and run.status in statuses]

    def cells_on(self, task: str) -> dict[str, StudyCell]:
        """The cells of one task, by algorithm."""
        return {
            name: self.cells[name, task] for name in self.algorithms if (name, task) in self.cells
        }

    def anchored_tasks(self, *algorithms: str) -> list[str]:
        """The tasks with anchors on which all these algorithms have a score."""
        anchored = [task for task in self.tasks if task in self.anchors]
        return [task for task in anchored if all((name, task) in self.cells for name in algorithms)]

    def normalise(self, scores: Floats, task: str) -> Floats:
        return self.anchors[task].normalise(scores)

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
            self.normalise(cell.scores_at(shares * budgets[task]), task)
            for task, cell in cells.items()
        ]
        return BandedCurve(shares, bootstrap.iqm_curve(scores), np.concatenate(scores))


def _random_score(scale: TaskScale, curves: Mapping[str, Mapping[int, Floats]]) -> float | None:
    if scale.random_score is not None or not curves:
        return scale.random_score
    scores = [after_start(curve)[:, SCORE] for own in curves.values() for curve in own.values()]
    return worst_of(np.concatenate(scores), scale.metric.sign)


def are_equal_grids(grids: Sequence[Floats]) -> bool:
    return all(np.array_equal(grids[0], other) for other in grids[1:])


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
