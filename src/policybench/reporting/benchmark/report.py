"""The report on a set of results."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from policybench.analysis.anchors import Anchor, load_anchors
from policybench.analysis.bootstrap import Estimate
from policybench.analysis.caveats import caveats
from policybench.analysis.results import Results
from policybench.analysis.study import Study
from policybench.errors import UsageError
from policybench.reporting import figures, style
from policybench.reporting.benchmark import tables
from policybench.reporting.benchmark.aggregate_section import add_aggregates
from policybench.reporting.benchmark.methods import methods_paragraph, rerun_commands
from policybench.reporting.benchmark.variant_section import add_variants
from policybench.reporting.escaping import for_latex
from policybench.reporting.formats import as_csv
from policybench.reporting.page import Page

MAX_ALGORITHMS = 100
MAX_TASKS = 100
MAX_LINES_SHOWN = 20
FINAL_CAPTION = "IQM of the final return [95% interval]"


@dataclass(frozen=True)
class Summary:
    page: Path
    finals: pd.DataFrame  # as text: an algorithm a row, a task a column
    aggregates: pd.DataFrame  # the rows of summary.csv
    notes: list[str]


def write_report(
    results: Results,
    out: Path,
    title: str = "Benchmark report",
    anchors: Mapping[str, Anchor] | None = None,
) -> Summary:
    study = Study(results, anchors or load_anchors(), style.in_order(results.runs["algorithm"]))
    _refuse_unreportable(study)
    styles = style.styles(study.algorithms)
    finals, notes = tables.final_table(study), caveats(study)
    page = Page(title)
    if notes:
        page.heading("Read first")
        page.bullets(notes)
    page.heading("Final scores")
    page.table(finals, FINAL_CAPTION, "final-scores")
    with style.theme():
        add_variants(page, study, styles)
        aggregates = add_aggregates(page, study, styles)
        for task in study.tasks:
            _add_task(page, study, task, styles)
    _add_methods(page, study)
    page.attach("summary.csv", as_csv(aggregates))
    page.attach("tasks.csv", as_csv(tables.final_numbers(study)))
    page.attach("runs.csv", as_csv(tables.run_numbers(study)))
    return Summary(page.write(out), finals, aggregates, notes)


def print_summary(summary: Summary) -> None:
    finals = summary.finals.set_index("Algorithm").rename_axis(None)
    width = shutil.get_terminal_size((100, 24)).columns
    print(f"{FINAL_CAPTION}\n{finals.to_string(line_width=width)}\n")
    iqms = summary.aggregates[summary.aggregates["metric"] == "iqm"]
    for tasks, rows in iqms.groupby("tasks", sort=False):
        print(f"Normalised IQM (0 is random, 1 the reference) on {tasks}")
        for row in rows.sort_values("estimate", ascending=False, kind="stable").to_dict("records"):
            estimate = tables.with_interval(Estimate(row["estimate"], row["low"], row["high"]))
            print(f"{row['algorithm']:<{max(map(len, finals.index))}}  {estimate}")
        print()
    for note in summary.notes[:MAX_LINES_SHOWN]:
        print(f"note: {note}")
    if len(summary.notes) > MAX_LINES_SHOWN:
        print(f"note: the report lists {len(summary.notes) - MAX_LINES_SHOWN} more notes.")
    print(f"Report: {summary.page}")


def _refuse_unreportable(study: Study) -> None:
    if not study.cells:
        raise UsageError(
            f"no run is complete, so there is nothing to report. {study.results.notes[0]}"
        )
    if len(study.algorithms) > MAX_ALGORITHMS or len(study.tasks) > MAX_TASKS:
        raise UsageError(
            f"a report holds at most {MAX_ALGORITHMS} algorithms and {MAX_TASKS} tasks, "
            f"not {len(study.algorithms)} and {len(study.tasks)}; report on fewer at a time"
        )


def _add_task(page: Page, study: Study, task: str, styles: Mapping[str, style.Style]) -> None:
    page.heading(task)
    cells = study.on(task)
    if lines := {name: cell.curve for name, cell in cells.items() if cell.curve}:
        figure = figures.curves(lines, styles, task, "Environment steps", "Return")
        caption = "IQM over seeds, with a 95% band, or with each seed as a dot where they are few."
        page.figure(figure, f"curves-{task}", caption + figures.panel_hint(lines))
    if timed := {name: cell.timed_curve for name, cell in cells.items() if cell.timed_curve}:
        figure = figures.curves(timed, styles, task, "CPU seconds of training", "Return")
        caption = "The same against the median CPU time, without start-up and evaluation."
        if untimed := [name for name in cells if name not in timed]:
            caption += f" No times are known for {', '.join(untimed)}."
        page.figure(figure, f"cpu-time-{task}", caption + figures.panel_hint(timed))
    page.table(tables.seed_table(study, task), f"Final returns on {task} [95% interval]")


def _add_methods(page: Page, study: Study) -> None:
    page.heading("Methods")
    paragraph = methods_paragraph(study)
    page.text(paragraph)
    page.text(
        "With few seeds, bootstrap intervals are narrower than their 95% suggests, and they cannot "
        "show an outcome, such as a collapse, that no seed met."
    )
    page.attach("methods.tex", for_latex(paragraph) + "\n")
    if study.groups:
        page.table(tables.anchor_table(study), "The anchors of the normalised scores.")
    if commands := rerun_commands(study):
        page.text("To make the runs again (rerun.sh has the full list):")
        page.code("\n".join(commands[:MAX_LINES_SHOWN]))
        page.attach("rerun.sh", "\n".join(["#!/bin/sh", "set -e", *commands, ""]))
