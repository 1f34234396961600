"""A report's tables: as text for people, and as numbers for CSV files."""

import math
from collections.abc import Iterable, Mapping

import pandas as pd

from policybench.analysis.bootstrap import Estimate
from policybench.analysis.results import RETURN
from policybench.analysis.study import Study
from policybench.storage.records import Status

MAX_SEED_COLUMNS = 10
FINAL_CAPTION = "IQM of the final return [95% interval]"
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


def final_table(study: Study) -> pd.DataFrame:
    """The IQM of the final returns, with a row for each algorithm and a column for each task."""
    runs = study.results.runs
    unfinished = runs[runs["status"] != Status.COMPLETE]
    unfinished_counts = unfinished.groupby(["algorithm", "task"]).size().to_dict()
    decimals = {task: decimals_for(study, task) for task in study.tasks}

    def entry(algorithm: str, task: str) -> str:
        text = "n/a"
        if cell := study.cells.get((algorithm, task)):
            text = with_interval(cell.estimates["iqm"], decimals[task])
            if math.isnan(cell.estimates["iqm"].low):
                text += f" (runs: {_joined(cell.finals, decimals[task])})"
        count = unfinished_counts.get((algorithm, task))
        return f"{text}, {count} unfinished" if count else text

    rows = [[name, *(entry(name, task) for task in study.tasks)] for name in study.algorithms]
    return pd.DataFrame(rows, columns=["Algorithm", *study.tasks])


def seed_table(study: Study, task: str) -> pd.DataFrame:
    """Every seed's final return on one task. Each seed has a column, unless there are many."""
    runs = study.results.runs[study.results.runs["task"] == task]
    seeds, decimals = sorted(set(runs["seed"])), decimals_for(study, task)
    rows = []
    for name in study.algorithms:
        own = runs[runs["algorithm"] == name]
        if own.empty:
            continue
        finals = dict.fromkeys(own["seed"], "unfinished")
        row = {"Algorithm": name, "Steps": f"{own['steps'].max():,}", "IQM": "n/a", "Mean": "n/a"}
        if cell := study.cells.get((name, task)):
            finals |= {seed: number(run[-1, RETURN], decimals) for seed, run in cell.runs.items()}
            for metric in ("iqm", "mean"):
                row[METRIC_TITLES[metric]] = with_interval(cell.estimates[metric], decimals)
        if len(seeds) <= MAX_SEED_COLUMNS:
            row |= {f"Seed {seed}": finals.get(seed, "") for seed in seeds}
        else:
            row["Seed: return"] = ", ".join(f"{seed}: {final}" for seed, final in finals.items())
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
    return pd.DataFrame(
        rows, columns=["algorithm", "task", "metric", *Estimate._fields, "seeds", "steps"]
    )


def run_numbers(study: Study) -> pd.DataFrame:
    """The rows of runs.csv."""
    runs = study.results.runs.drop(columns=["status", "provenance"])
    runs = runs.rename(columns={"status_text": "status"})
    finals = study.results.finals().drop(columns="step").rename(columns={"return": "final_return"})
    return runs.merge(finals, how="left")


def anchor_table(study: Study) -> pd.DataFrame:
    rows = [
        [task, f"{anchor.random:g}", f"{anchor.reference:g}", anchor.source]
        for task in study.tasks
        if (anchor := study.anchors.get(task))
    ]
    return pd.DataFrame(rows, columns=["Task", "Random", "Reference", "Source of the reference"])


def _joined(values: Iterable[float], decimals: int) -> str:
    return ", ".join(number(value, decimals) for value in values)
