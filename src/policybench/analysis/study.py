"""Results arranged for comparison: a grid of algorithms and tasks, with the seeds in each cell."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from policybench.analysis import bootstrap
from policybench.analysis.anchors import Anchor
from policybench.analysis.metrics import Metric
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
    """The complete runs of one algorithm on one task."""

    runs: dict[int, Floats]  # by seed, the curve of the task's metric; see `RunResult.curve_of`

    @cached_property
    def finals(self) -> Floats:
        """The last score of each run."""
        return np.array([run[-1, SCORE] for run in self.runs.values()])

    @cached_property
    def estimates(self) -> dict[str, bootstrap.Estimate]:
        """The IQM and the other aggregates of the final scores."""
        return bootstrap.aggregates([self.finals])

    @cached_property
    def budget(self) -> int:
        return int(max(run[-1, STEP] for run in self.runs.values()))

    @cached_property
    def has_one_grid(self) -> bool:
        """Whether all runs were evaluated at the same steps, apart from step 0."""
        first, *others = (after_start(run)[:, STEP] for run in self.runs.values())
        return all(np.array_equal(first, other) for other in others)

    @cached_property
    def steps(self) -> Floats:
        """The steps at which the runs can be compared. It is empty if their ranges do not meet."""
        return shared_grid([run[:, STEP] for run in self.runs.values()])

    @cached_property
    def curve(self) -> BandedCurve | None:
        """The IQM of the score against steps."""
        if not len(self.steps):
            return None
        scores = self.interpolate(SCORE, self.steps)
        return BandedCurve(self.steps, bootstrap.iqm_curve([scores]), scores)

    @cached_property
    def timed_curve(self) -> BandedCurve | None:
        """The same curve against the median CPU time at which the runs reached each step."""
        seconds = np.median(self.interpolate(CPU_SECONDS, self.steps), axis=0)
        if self.curve is None or not np.isfinite(seconds).all():
            return None
        return self.curve._replace(x=np.where(self.steps == 0, 0, seconds))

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
    def __init__(
        self,
        results: Results,
        anchors: Mapping[str, Anchor],
        order: Sequence[str],
        metrics: Mapping[str, Metric] | None = None,
    ) -> None:
        """`order` lists the algorithms of the results as tables and figures should show them.

        `metrics` says what each task is scored by; by default, the return. Its anchors must fit.
        """
        self.results = results
        self.runs = results.as_runs()
        self.anchors = anchors
        self.algorithms = list(order)
        self.tasks: list[str] = sorted(set(results.runs["task"]))
        self.metrics = {task: metrics[task] if metrics else Metric() for task in self.tasks}
        self.unscored: list[RunResult] = []  # complete, but without a final value of the metric
        runs_of: dict[tuple[str, str], dict[int, Floats]] = defaultdict(dict)
        for run in self.runs:
            metric = self.metrics[run.task].name
            if run.final(metric) is not None:
                runs_of[run.algorithm, run.task][run.seed] = run.curve_of(metric)
            elif run.status == Status.COMPLETE:
                self.unscored.append(run)
        # By algorithm and task. A pair that has no run with a final score has no cell.
        self.cells = {pair: StudyCell(runs) for pair, runs in runs_of.items()}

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
        """The tasks with anchors on which all these algorithms have a complete run."""
        anchored = [task for task in self.tasks if task in self.anchors]
        return [task for task in anchored if all((name, task) in self.cells for name in algorithms)]

    def normalise(self, scores: Floats, task: str) -> Floats:
        """Higher is better in the result, since a reference lies on the good side of random."""
        anchor = self.anchors[task]
        return (scores - anchor.random) / (anchor.reference - anchor.random)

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
            self.normalise(cell.interpolate(SCORE, shares * budgets[task]), task)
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
