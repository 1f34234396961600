"""The part of a report that shows the learning curves and every seed's score on one task."""

from collections.abc import Mapping

from policybench.analysis.study import Study
from policybench.reporting.benchmark import tables
from policybench.reporting.figures.curves import curve_figure, panel_hint
from policybench.reporting.page import Page
from policybench.reporting.style import Style


def add_task(page: Page, study: Study, task: str, styles: Mapping[str, Style]) -> None:
    page.heading(task)
    cells = study.cells_on(task)
    if curves := {name: cell.curve for name, cell in cells.items() if cell.curve}:
        figure = curve_figure(curves, styles, task, "Environment steps", "Return")
        caption = "The IQM over seeds, with a 95% band, or a dot for each seed if they are too few."
        page.figure(figure, f"curves-{task}", caption + panel_hint(curves))
    if timed := {name: cell.timed_curve for name, cell in cells.items() if cell.timed_curve}:
        figure = curve_figure(timed, styles, task, "CPU seconds of training", "Return")
        caption = "The same curves against the median CPU time, without start-up and evaluation."
        if untimed := [name for name in cells if name not in timed]:
            caption += f" No times are known for {', '.join(untimed)}."
        page.figure(figure, f"cpu-time-{task}", caption + panel_hint(timed))
    page.table(tables.seed_table(study, task), f"Final returns on {task} [95% interval]")
