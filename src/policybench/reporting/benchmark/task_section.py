"""The part of a report that shows the learning curves and every seed's score on one task."""

from collections.abc import Mapping

from policybench.analysis.caveats import on_shortfalls
from policybench.analysis.processors import timed_curves
from policybench.analysis.study import Study
from policybench.reporting.benchmark import tables
from policybench.reporting.figures.curves import curve_figure, panel_hint
from policybench.reporting.figures.unfinished import unfinished_figure
from policybench.reporting.page import Page
from policybench.reporting.style import Style
from policybench.storage.run_results import Floats


def add_task(page: Page, study: Study, task: str, styles: Mapping[str, Style]) -> None:
    page.heading(task)
    cells, metric = study.cells_on(task), study.metrics[task]
    if curves := {name: cell.curve for name, cell in cells.items() if cell.curve}:
        figure = curve_figure(curves, styles, task, "Environment steps", metric.axis_label)
        caption = "The IQM over seeds, with a 95% band, or a dot for each seed if they are too few."
        caption += panel_hint(curves) + on_shortfalls(study, cells, [task])
        page.figure(figure, f"curves-{task}", caption)
    _add_cpu_times(page, study, task, styles)
    _add_unfinished_runs(page, study, task, styles)
    measure = "returns" if metric.is_usual else metric
    caption = f"Final {measure} on {task}. The IQM has a 95% interval. {tables.ROUGH_NOTE}"
    page.table(tables.seed_table(study, task), caption)


def _add_cpu_times(page: Page, study: Study, task: str, styles: Mapping[str, Style]) -> None:
    """Add a figure for each processor, since an axis that mixed them would rank the machines."""
    curves_on, metric = timed_curves(study, task), study.metrics[task]
    timed = {name for curves in curves_on.values() for name in curves}
    untimed = [name for name in study.cells_on(task) if name not in timed]
    for number, (processor, curves) in enumerate(curves_on.items(), 1):
        figure = curve_figure(curves, styles, task, "CPU seconds of training", metric.axis_label)
        caption = (
            f"The same curves against the median CPU time of the runs on {processor}, without "
            "start-up and evaluation."
        )
        if untimed:
            caption += f" No times are known for {', '.join(untimed)}."
        caption += panel_hint(curves) + on_shortfalls(study, curves, [task])
        page.figure(figure, f"cpu-time{number if number > 1 else ''}-{task}", caption)


def _add_unfinished_runs(page: Page, study: Study, task: str, styles: Mapping[str, Style]) -> None:
    runs, metric = study.in_progress_on(task), study.metrics[task]
    curves: dict[str, list[Floats]] = {}
    for run in sorted(runs, key=lambda run: study.algorithms.index(run.algorithm)):
        if len(curve := run.curve_of(metric.name)):
            curves.setdefault(run.algorithm, []).append(curve)
    if not curves:
        return
    budget = max(run.steps for run in runs)
    figure = unfinished_figure(curves, styles, f"{task}: unfinished", metric.axis_label, budget)
    caption = (
        "The curves so far of unfinished runs, which are running or were interrupted. They count "
        "in no score. Each line is one seed, and the dotted line is the budget."
    )
    page.figure(figure, f"curves-so-far-{task}", caption)
