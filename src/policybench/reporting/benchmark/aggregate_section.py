"""The part of a report that compares algorithms across tasks."""

import itertools
from collections.abc import Mapping

import numpy as np
import pandas as pd

from policybench.analysis import bootstrap
from policybench.analysis.bootstrap import Estimate
from policybench.analysis.study import Curve, Group, Study
from policybench.reporting import figures
from policybench.reporting.benchmark import tables
from policybench.reporting.formats import as_csv
from policybench.reporting.page import Page
from policybench.reporting.style import Style

MAX_PAIRS_AS_BARS = 6
SUMMARY_COLUMNS = ["algorithm", "metric", *Estimate._fields, "runs", "tasks"]


def add_aggregates(page: Page, study: Study, styles: Mapping[str, Style]) -> pd.DataFrame:
    """Returns the rows of summary.csv: each algorithm once, from the first group that has it."""
    summary: dict[tuple[str, str], list[object]] = {}
    for number, group in enumerate(study.groups, 1):
        page.heading("Across tasks" if number == 1 else f"Across tasks, group {number}")
        scores = {name: study.scores(name, group.tasks) for name in group.algorithms}
        aggregates = {name: bootstrap.aggregates(scores[name]) for name in scores}
        suffix = "" if number == 1 else f"-{number}"
        _add_metrics(page, group, scores, aggregates, styles, f"aggregates{suffix}")
        if number == 1:
            _add_profiles(page, scores, styles)
            _add_efficiency(page, study, group, styles)
            _add_improvement(page, scores, styles)
        for name, metrics in aggregates.items():
            basis = sum(map(len, scores[name])), " ".join(group.tasks)
            for metric, estimate in metrics.items():
                summary.setdefault((name, metric), [name, metric, *estimate, *basis])
    return pd.DataFrame(list(summary.values()), columns=SUMMARY_COLUMNS)


def _add_metrics(
    page: Page,
    group: Group,
    scores: Mapping[str, bootstrap.Scores],
    aggregates: tables.Aggregates,
    styles: Mapping[str, Style],
    name: str,
) -> None:
    about = (
        f"Normalised final scores on {', '.join(group.tasks)}, with 95% intervals where seeds "
        "suffice. 0 is a random policy and 1 the reference score."
    )
    pooled = {algorithm: np.concatenate(tasks) for algorithm, tasks in scores.items()}
    figure = figures.intervals(
        {algorithm: list(metrics.values()) for algorithm, metrics in aggregates.items()},
        {algorithm: styles[algorithm]["color"] for algorithm in scores},
        list(tables.METRIC_TITLES.values()),
        "Normalised score",
        {key: [runs, runs, runs, 1 - np.minimum(runs, 1)] for key, runs in pooled.items()},
    )
    caption = (
        "Estimates with their intervals, or with every run as a dot. "
        "The optimality gap is the mean shortfall from 1, so lower is better."
    )
    page.figure(figure, name, caption)
    page.table(tables.aggregate_table(aggregates), about, name)


def _add_profiles(
    page: Page, scores: Mapping[str, bootstrap.Scores], styles: Mapping[str, Style]
) -> None:
    pooled = np.concatenate([task for tasks in scores.values() for task in tasks])
    taus = np.linspace(min(0, pooled.min()) - 0.02, max(1, pooled.max()) + 0.02, 121)
    no_points = np.empty((0, len(taus)))  # each run is a step in the curve
    lines = {
        name: Curve(taus, bootstrap.performance_profile(tasks, taus), no_points)
        for name, tasks in scores.items()
    }
    figure = figures.curves(
        lines, styles, "Performance profiles", "Normalised score τ", "Share of runs above τ"
    )
    caption = "The share of runs that end above each score. A higher curve is better."
    page.figure(figure, "profiles", caption + figures.panel_hint(lines))


def _add_efficiency(page: Page, study: Study, group: Group, styles: Mapping[str, Style]) -> None:
    curves = {name: study.efficiency(name, group) for name in group.algorithms}
    lines = {name: curve for name, curve in curves.items() if curve}
    if not lines:
        return
    budgets = {study.longest_budget(group, task) for task in group.tasks}
    caption = "The normalised IQM as training goes on, as far as the runs reach on every task."
    if len(budgets) == 1:
        xlabel = "Environment steps"
        lines = {name: line._replace(x=line.x * max(budgets)) for name, line in lines.items()}
    else:
        xlabel = "Steps, in % of the task's longest budget"
        lines = {name: line._replace(x=line.x * 100) for name, line in lines.items()}
    if missing := [name for name in curves if name not in lines]:
        caption += f" No range of steps is covered by all runs of {', '.join(missing)}."
    figure = figures.curves(lines, styles, "Sample efficiency", xlabel, "Normalised IQM")
    page.figure(figure, "sample-efficiency", caption + figures.panel_hint(lines))


def _add_improvement(
    page: Page, scores: Mapping[str, bootstrap.Scores], styles: Mapping[str, Style]
) -> None:
    pairs = {
        (x, y): bootstrap.probability_of_improvement(scores[x], scores[y])
        for y, x in itertools.combinations(scores, 2)
    }
    if not pairs:
        return
    reverse = {
        (y, x): Estimate(1 - p, 1 - high, 1 - low) for (x, y), (p, low, high) in pairs.items()
    }
    caption = (
        "The probability that a run of one algorithm ends above a run of the other, on a task "
        "picked at random; a tie counts as half."
    )
    if len(pairs) <= MAX_PAIRS_AS_BARS:
        figure = figures.intervals(
            {f"{x} > {y}": [estimate] for (x, y), estimate in pairs.items()},
            {f"{x} > {y}": styles[x]["color"] for x, y in pairs},
            [""],
            "Probability of improvement",
            points={},
            mark=0.5,
        )
        figure.axes[0].set_xlim(-0.02, 1.02)
    else:
        figure = figures.probability_matrix(pairs | reverse, list(scores))
        caption += " Bold: the 95% interval, which improvement.csv lists, excludes 0.5."
    page.figure(figure, "improvement", caption)
    rows = [[*pair, *estimate] for pair, estimate in sorted((pairs | reverse).items())]
    table = pd.DataFrame(rows, columns=["algorithm", "over", *Estimate._fields])
    page.attach("improvement.csv", as_csv(table))
