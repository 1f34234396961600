"""A report's tables: as text for people, and as numbers for CSV files."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping

import pandas as pd

from policybench.analysis.bootstrap import Estimate
from policybench.analysis.results import RUN_KEY, SCORE
from policybench.analysis.study import Study
from policybench.storage.records import Status

MAX_SEED_COLUMNS = 10
METRIC_TITLES = {
    "iqm": "IQM",
    "mean": "Mean",
    "median": "Median",
    "optimality_gap": "Optimality gap",
}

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


def aggregate_table(aggregates: Aggregates) -> pd.DataFrame:
    rows = [[name, *map(with_interval, metrics.values())] for name, metrics in aggregates.items()]
    return pd.DataFrame(rows, columns=["Algorithm", *METRIC_TITLES.values()])


def final_caption(study: Study) -> str:
    measure = "return" if study.has_only_returns else "value of each task's metric"
    return f"IQM of the final {measure} [95% interval]"


def final_table(study: Study) -> pd.DataFrame:
    """The IQM of the final scores, with a row for each algorithm and a column for each task."""
    runs = study.results.runs
    unfinished = runs[runs["status"] != Status.COMPLETE]
    unfinished_counts = unfinished.groupby(["algorithm", "task"]).size().to_dict()
    unscored_counts = Counter((run.algorithm, run.task) for run in study.unscored)
    decimals = {task: decimals_for(study, task) for task in study.tasks}

    def entry(algorithm: str, task: str) -> str:
        text = "n/a"
        if cell := study.cells.get((algorithm, task)):
            text = with_interval(cell.estimates["iqm"], decimals[task])
            if math.isnan(cell.estimates["iqm"].low):
                text += f" (runs: {_joined(cell.finals, decimals[task])})"
        if count := unfinished_counts.get((algorithm, task)):
            text += f", {count} unfinished"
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
        own = runs[runs["algorithm"] == name]
        if own.empty:
            continue
        finals = {
            seed: "unknown" if status == Status.COMPLETE else "unfinished"
            for seed, status in zip(own["seed"], own["status"], strict=True)
        }
        row = {"Algorithm": name, "Steps": f"{own['steps'].max():,}", "IQM": "n/a", "Mean": "n/a"}
        if cell := study.cells.get((name, task)):
            finals |= {seed: number(run[-1, SCORE], decimals) for seed, run in cell.runs.items()}
            for metric in ("iqm", "mean"):
                row[METRIC_TITLES[metric]] = with_interval(cell.estimates[metric], decimals)
        if len(seeds) <= MAX_SEED_COLUMNS:
            row |= {f"Seed {seed}": finals.get(seed, "") for seed in seeds}
        else:
            heading = f"Seed: {study.metrics[task].name}"
            row[heading] = ", ".join(f"{seed}: {final}" for seed, final in finals.items())
        rows.append(row)
    return pd.DataFrame(rows)


def final_numbers(study: Study) -> pd.DataFrame:
    """The rows of tasks.csv."""
    rows = [
        [name, task, metric, *cell.estimates[metric], len(cell.runs), cell.budget]
        for task in study.tasks
        for name, cell in study.cells_on(task).items()
        for metric in ("iqm", "mean")
    ]
    columns = ["algorithm", "task", "metric", *Estimate._fields, "seeds", "steps"]
    return with_task_metrics(pd.DataFrame(rows, columns=columns), study)


def run_numbers(study: Study) -> pd.DataFrame:
    """The rows of runs.csv."""
    runs = study.results.runs.drop(columns=["status", "provenance", "folder"])
    runs = runs.rename(columns={"status_text": "status"})
    finals = study.results.finals()[[*RUN_KEY, "return", "cpu_seconds"]]
    table = runs.merge(finals.rename(columns={"return": "final_return"}), how="left")
    scores = [run.final(study.metrics[run.task].name) for run in study.runs]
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
