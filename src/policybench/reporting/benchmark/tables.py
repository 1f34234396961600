"""A report's tables: as text for people, and as numbers for CSV files."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping

import pandas as pd

from policybench.analysis.bootstrap import HOLDS_ITS_LEVEL, Estimate
from policybench.analysis.intervals import LEVEL
from policybench.analysis.results import RUN_KEY
from policybench.analysis.study import Shortfall, Study
from policybench.storage.records import Status
from policybench.storage.run_results import RunResult

MAX_SEED_COLUMNS = 10
TASK_METRICS = ("iqm", "mean")
METRIC_TITLES = {
    "iqm": "IQM",
    "mean": "Mean",
    "median": "Median",
    "optimality_gap": "Optimality gap",
}
ROUGH_NOTE = "† These intervals have no stated level: on few or skewed runs they often miss."

Aggregates = Mapping[str, Mapping[str, Estimate]]  # by algorithm, then by metric


def number(value: float, decimals: int) -> str:
    return f"{value:z.{decimals}f}"  # the z drops the minus sign of a value that rounds to 0


def with_interval(estimate: Estimate, decimals: int = 2) -> str:
    """An estimate as '0.50 [0.25, 0.75]', or as '0.50' if it has no interval."""
    value, low, high = (number(part, decimals) for part in estimate)
    return value if math.isnan(estimate.low) else f"{value} [{low}, {high}]"


def decimals_for(study: Study, task: str) -> int:
    """The number of decimals, at most 3, that gives the largest IQM on a task three digits."""
    sizes = [abs(cell.estimates["iqm"].estimate) for cell in study.cells_on(task).values()]
    largest = max(sizes, default=0)
    for decimals in (0, 1, 2):
        if largest * 10**decimals >= 100:
            return decimals
    return 3


def metric_title(metric: str) -> str:
    return METRIC_TITLES[metric] + ("" if metric in HOLDS_ITS_LEVEL else "†")


def level_of(metric: str, estimate: Estimate) -> float:
    """The `level` column of a CSV file. It is empty for an interval that has no stated level."""
    return LEVEL if metric in HOLDS_ITS_LEVEL and not math.isnan(estimate.low) else math.nan


def aggregate_table(aggregates: Aggregates, shortfalls: Mapping[str, Shortfall]) -> pd.DataFrame:
    rows = [[name, *map(with_interval, metrics.values())] for name, metrics in aggregates.items()]
    table = pd.DataFrame(rows, columns=["Algorithm", *map(metric_title, METRIC_TITLES)])
    marks = [str(shortfalls[name]) for name in aggregates]
    return table.assign(Runs=marks) if any(marks) else table


def final_caption(study: Study) -> str:
    measure = "return" if study.has_only_returns else "value of each task's metric"
    return f"IQM of the final {measure} [95% interval]"


def final_table(study: Study) -> pd.DataFrame:
    """The IQM of the final scores, with a row for each algorithm and a column for each task."""
    unscored_counts = Counter((run.algorithm, run.task) for run in study.unscored)
    decimals = {task: decimals_for(study, task) for task in study.tasks}

    def entry(algorithm: str, task: str) -> str:
        text = "n/a"
        if cell := study.cells.get((algorithm, task)):
            text = with_interval(cell.estimates["iqm"], decimals[task])
            if math.isnan(cell.estimates["iqm"].low):
                text += f" (runs: {_joined(cell.finals, decimals[task])})"
        if shortfall := str(study.shortfall(algorithm, [task])):
            text += f", {shortfall}"
        if count := unscored_counts[algorithm, task]:
            text += f", {count} without {study.metrics[task].name}"
        return text

    rows = [[name, *(entry(name, task) for task in study.tasks)] for name in study.algorithms]
    return pd.DataFrame(rows, columns=["Algorithm", *map(study.label, study.tasks)])


def seed_table(study: Study, task: str) -> pd.DataFrame:
    """Every seed's final score on one task. Each seed has a column, unless there are many."""
    runs = study.results.runs[study.results.runs["task"] == task]
    seeds, decimals = sorted(set(runs["seed"])), decimals_for(study, task)
    rows = []
    for name in study.algorithms:
        if not (own := study.results.by_cell.get((name, task))):
            continue
        finals = {run.seed: _in_place_of_a_score(run) for run in own}
        cell = study.cells.get((name, task))
        steps = cell.budget if cell else max(run.steps for run in own)
        row = {"Algorithm": name, "Steps": f"{steps:,}"}
        row |= dict.fromkeys(map(metric_title, TASK_METRICS), "n/a")
        if cell:
            for seed, final in zip(cell.seeds, cell.finals, strict=True):
                finals[seed] = number(final, decimals) + ("" if seed in cell.runs else " (failed)")
            for metric in TASK_METRICS:
                row[metric_title(metric)] = with_interval(cell.estimates[metric], decimals)
        if len(seeds) <= MAX_SEED_COLUMNS:
            row |= {f"Seed {seed}": finals.get(seed, "") for seed in seeds}
        else:
            heading = f"Seed: {study.metrics[task].name}"
            row[heading] = ", ".join(f"{seed}: {final}" for seed, final in finals.items())
        rows.append(row)
    return pd.DataFrame(rows)


def _in_place_of_a_score(run: RunResult) -> str:
    if run.status == Status.COMPLETE:
        return "unknown"
    return "failed" if run.has_failed else "unfinished"


def final_numbers(study: Study) -> pd.DataFrame:
    """The rows of tasks.csv."""
    rows, more = [], []
    for task in study.tasks:
        for (name, cell), metric in itertools.product(study.cells_on(task).items(), TASK_METRICS):
            estimate = cell.estimates[metric]
            rows.append([name, task, metric, *estimate, len(cell.seeds), cell.budget])
            more.append([level_of(metric, estimate), *study.shortfall(name, [task])])
    columns = ["algorithm", "task", "metric", *Estimate._fields, "seeds", "steps"]
    table = with_task_metrics(pd.DataFrame(rows, columns=columns), study)
    return table.join(pd.DataFrame(more, columns=["level", *Shortfall._fields]))


def run_numbers(study: Study) -> pd.DataFrame:
    """The rows of runs.csv."""
    runs = study.results.runs.drop(columns=["status", "provenance", "folder"])
    runs = runs.rename(columns={"status_text": "status"})
    finals = study.results.finals()[[*RUN_KEY, "return", "cpu_seconds"]]
    table = runs.merge(finals.rename(columns={"return": "final_return"}), how="left")
    finals_by_run = {
        (*pair, seed): final
        for pair, cell in study.cells.items()
        for seed, final in zip(cell.seeds, cell.finals, strict=True)
    }
    scores = [finals_by_run.get(run.key) for run in study.runs]
    return with_task_metrics(table, study).assign(final_score=pd.Series(scores, dtype=float))


def with_task_metrics(table: pd.DataFrame, study: Study) -> pd.DataFrame:
    """A table that has the column `task`, with two more that say what each task is scored by."""
    return table.assign(
        scored_by=table["task"].map({task: each.name for task, each in study.metrics.items()}),
        better=table["task"].map({task: each.better for task, each in study.metrics.items()}),
    )


def anchor_table(study: Study) -> pd.DataFrame:
    rows = [
        [study.label(task), f"{anchor.random:g}", f"{anchor.reference:g}", anchor.source]
        for task in study.tasks
        if (anchor := study.anchors.get(task))
    ]
    return pd.DataFrame(rows, columns=["Task", "Random", "Reference", "Source of the reference"])


def _joined(values: Iterable[float], decimals: int) -> str:
    return ", ".join(number(value, decimals) for value in values)
