"""Puts together the report on a set of results."""

from collections.abc import Mapping
from pathlib import Path

from policybench.analysis.anchors import Anchor, load_anchors
from policybench.analysis.caveats import caveats
from policybench.analysis.results import Results
from policybench.analysis.study import Study
from policybench.reporting import style
from policybench.reporting.benchmark import tables
from policybench.reporting.benchmark.aggregate_section import add_aggregates
from policybench.reporting.benchmark.limits import refuse_unreportable
from policybench.reporting.benchmark.methods_section import add_methods
from policybench.reporting.benchmark.short_names import with_short_names
from policybench.reporting.benchmark.summary import ReportSummary
from policybench.reporting.benchmark.task_section import add_task
from policybench.reporting.benchmark.variant_section import add_variants
from policybench.reporting.formats import as_csv
from policybench.reporting.page import Page


def write_report(
    results: Results,
    out: Path,
    title: str = "Benchmark report",
    anchors: Mapping[str, Anchor] | None = None,
) -> ReportSummary:
    refuse_unreportable(results)
    results, anchors = with_short_names(results, anchors or load_anchors())
    study = Study(results, anchors, style.in_order(results.runs["algorithm"]))
    styles = style.styles(study.algorithms)
    finals, notes = tables.final_table(study), caveats(study)
    page = Page(title)
    if notes:
        page.heading("Read first")
        page.bullets(notes)
    page.heading("Final scores")
    page.table(finals, tables.FINAL_CAPTION, "final-scores")
    with style.theme():
        add_variants(page, study, styles)
        aggregates = add_aggregates(page, study, styles)
        for task in study.tasks:
            add_task(page, study, task, styles)
    add_methods(page, study)
    page.attach("summary.csv", as_csv(aggregates))
    page.attach("tasks.csv", as_csv(tables.final_numbers(study)))
    page.attach("runs.csv", as_csv(tables.run_numbers(study)))
    return ReportSummary(page.write(out), finals, aggregates, notes)
