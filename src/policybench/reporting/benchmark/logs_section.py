"""The part of a report that plots what each algorithm logged while it trained."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from policybench.analysis.diagnosis.logs import RunLog
from policybench.reporting.figures.small_panels import (
    MAX_COLUMNS,
    PanelLine,
    PanelRow,
    small_panels,
)
from policybench.reporting.page import Page
from policybench.reporting.style import BLACK, BLUE, ORANGE
from policybench.storage.records import Status

MAX_ROWS = 12  # of one figure
STATUS_COLOURS = {Status.COMPLETE: BLUE, Status.RUNNING: ORANGE, Status.INTERRUPTED: ORANGE}
# An untrained critic can score far below this, which would flatten the part that matters.
LOWEST_EXPLAINED_VARIANCE = -1

Item = TypeVar("Item")


def add_logged_metrics(page: Page, algorithms: Sequence[str], logs: Sequence[RunLog]) -> None:
    logs_of: dict[str, dict[str, list[RunLog]]] = defaultdict(lambda: defaultdict(list))
    for log in logs:
        if log.metrics:
            logs_of[log.run.algorithm][log.run.task].append(log)
    if not logs_of:
        return
    page.heading("Logged metrics")
    page.text(
        "Each line is one seed, from step 0 to the budget: blue if it is complete, orange if it is "
        "unfinished, and black if it failed or is damaged. Nearby points are averaged. The two "
        'numbers beside a panel are the ends of its scale, which is logarithmic if it says "log". '
        f"An explained_variance below {LOWEST_EXPLAINED_VARIANCE} is drawn at that value."
    )
    for algorithm in algorithms:
        if algorithm in logs_of:
            rows = [_row(task, own) for task, own in logs_of[algorithm].items()]
            _add_figures(page, algorithm, rows)


def _row(task: str, logs: Sequence[RunLog]) -> PanelRow:
    budget = max(log.record.steps for log in logs)
    lines = defaultdict(list)
    for log in logs:
        colour = STATUS_COLOURS.get(log.run.status, BLACK)
        for name, (steps, values) in log.metrics.items():
            floor = LOWEST_EXPLAINED_VARIANCE if name == "explained_variance" else -np.inf
            shares = np.clip(steps / budget, 0, 1)
            lines[name].append(PanelLine(shares, np.maximum(values, floor), colour))
    return PanelRow(f"{task}, {budget:,} steps", lines)


def _add_figures(page: Page, algorithm: str, rows: Sequence[PanelRow]) -> None:
    names = sorted({name for row in rows for name in row.lines})
    figures = [
        small_panels(algorithm, columns, some_rows)
        for some_rows in _split_evenly(rows, MAX_ROWS)
        for columns in _split_evenly(names, MAX_COLUMNS)
    ]
    for number, figure in enumerate(figures, start=1):
        page.figure(
            figure, f"metrics-{algorithm}" if number == 1 else f"metrics{number}-{algorithm}"
        )


def _split_evenly(items: Sequence[Item], most: int) -> list[Sequence[Item]]:
    size = math.ceil(len(items) / math.ceil(len(items) / most))
    return [items[start : start + size] for start in range(0, len(items), size)]
