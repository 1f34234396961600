"""Results arranged for comparison: a cell of seeds for each algorithm and task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from policybench.analysis import bootstrap
from policybench.analysis.anchors import Anchor
from policybench.analysis.results import RUN_KEY, Results
from policybench.storage.run_results import CURVE_COLUMNS, Floats

MAX_CHECKPOINTS = 100


class Curve(NamedTuple):
    x: Floats
    band: Floats  # three rows: estimate, low, high
    runs: Floats  # a row for each run, to show where there is no interval


@dataclass(frozen=True)
class Cell:
    """The complete runs of one algorithm on one task, each as rows of CURVE_COLUMNS."""

    runs: dict[int, Floats]

    @cached_property
    def finals(self) -> Floats:
        return np.array([run[-1, 1] for run in self.runs.values()])

    @cached_property
    def estimates(self) -> dict[str, bootstrap.Estimate]:
        return bootstrap.aggregates([self.finals])

    @cached_property
    def budget(self) -> int:
        return int(max(run[-1, 0] for run in self.runs.values()))

    @cached_property
    def has_one_grid(self) -> bool:
        return len({run[:, 0].tobytes() for run in self.runs.values()}) == 1

    @cached_property
    def steps(self) -> Floats:
        return shared_grid([run[:, 0] for run in self.runs.values()])

    @cached_property
    def curve(self) -> Curve | None:
        if not len(self.steps):
            return None
        returns = self.at(self.steps)
        return Curve(self.steps, bootstrap.iqm_curve([returns]), returns)

    @cached_property
    def timed_curve(self) -> Curve | None:
        """The same curve against the median CPU time at which the runs reached each step."""
        seconds = np.median(self.at(self.steps, "cpu_seconds"), axis=0)
        return self.curve._replace(x=seconds) if self.curve and np.isfinite(seconds).all() else None

    def at(self, steps: Floats, column: str = "return") -> Floats:
        index = CURVE_COLUMNS.index(column)
        return np.array([np.interp(steps, run[:, 0], run[:, index]) for run in self.runs.values()])


class Group(NamedTuple):
    """Algorithms to aggregate together, and the anchored tasks that all of them ran."""

    algorithms: list[str]
    tasks: list[str]


class Study:
    def __init__(self, results: Results, anchors: Mapping[str, Anchor], order: Sequence[str]):
        self.results = results
        self.anchors = anchors
        self.algorithms = list(order)
        self.tasks: list[str] = sorted(set(results.runs["task"]))
        self.cells: dict[tuple[str, str], Cell] = {}
        curves = results.scores[CURVE_COLUMNS].to_numpy(dtype=float)
        for key, rows in results.scores.groupby(RUN_KEY).indices.items():
            algorithm, task, seed = key  # type: ignore[misc]
            self.cells.setdefault((algorithm, task), Cell({})).runs[seed] = curves[rows]  # type: ignore[has-type]

    def on(self, task: str) -> dict[str, Cell]:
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
        """Normalised final scores, task by task."""
        return [self.normalise(self.cells[algorithm, task].finals, task) for task in tasks]

    @cached_property
    def groups(self) -> list[Group]:
        """First the group with the most algorithms, then smaller ones that share other tasks."""
        own = {name: tasks for name in self.algorithms if (tasks := self.anchored_tasks(name))}
        choices = {tuple(tasks) for tasks in [*own.values(), self.anchored_tasks(*own)] if tasks}
        candidates = [
            Group([name for name in own if {*tasks} <= {*own[name]}], list(tasks))
            for tasks in sorted(choices if own else ())
        ]
        groups: list[Group] = []
        for group in sorted(candidates, key=lambda g: (-len(g.algorithms), -len(g.tasks))):
            seen = any(group.algorithms[0] in earlier.algorithms for earlier in groups)
            if len(group.algorithms) > 1 or not seen:
                groups.append(group)
        return groups

    def longest_budget(self, group: Group, task: str) -> int:
        return max(self.cells[name, task].budget for name in group.algorithms)

    def efficiency(self, algorithm: str, group: Group) -> Curve | None:
        """The normalised IQM against the share of each task's longest budget in the group."""
        cells = {task: self.cells[algorithm, task] for task in group.tasks}
        budgets = {task: max(1, self.longest_budget(group, task)) for task in group.tasks}
        if not all(len(cell.steps) for cell in cells.values()):
            return None
        shares = shared_grid([cells[task].steps / budgets[task] for task in cells])
        if not len(shares):
            return None
        scores = [self.normalise(cells[task].at(shares * budgets[task]), task) for task in cells]
        return Curve(shares, bootstrap.iqm_curve(scores), np.concatenate(scores))


def shared_grid(grids: Sequence[Floats]) -> Floats:
    """The coarsest grid, cut to the range that all cover, so that no run is stretched."""
    first, last = max(grid[0] for grid in grids), min(grid[-1] for grid in grids)
    if first > last:
        return np.empty(0)
    shared = np.unique([first, *np.clip(min(grids, key=len), first, last), last])
    kept = np.linspace(0, len(shared) - 1, min(len(shared), MAX_CHECKPOINTS))
    return np.asarray(shared[kept.round().astype(int)])
