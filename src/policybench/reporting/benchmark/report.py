"""Puts together the report on a set of results."""

from collections.abc import Mapping
from pathlib import Path

from policybench.analysis.anchors import Anchor
from policybench.analysis.caveats import against_random, caveats
from policybench.analysis.diagnosis.findings import diagnose
from policybench.analysis.diagnosis.logs import logs_of
from policybench.analysis.lineup import line_up
from policybench.analysis.metrics import MetricChoice, choose_scales, unused_anchor_notes
from policybench.analysis.results import Results
from policybench.analysis.short_runs import refuse_uncut
from policybench.analysis.study import Study
from policybench.analysis.task_facts import facts_by_task
from policybench.reporting import style
from policybench.reporting.benchmark import tables
from policybench.reporting.benchmark.aggregate_section import add_aggregates
from policybench.reporting.benchmark.choices import Choices, select, with_claims_named_as_ours
from policybench.reporting.benchmark.ideas_section import add_ideas
from policybench.reporting.benchmark.limits import refuse_unreportable
from policybench.reporting.benchmark.logs_section import add_logged_metrics
from policybench.reporting.benchmark.looks import Looks
from policybench.reporting.benchmark.main_section import add_main_figure
from policybench.reporting.benchmark.methods_section import add_methods
from policybench.reporting.benchmark.published_section import add_published, notes_on_published
from policybench.reporting.benchmark.short_names import with_display_names, with_short_names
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
    choice: MetricChoice | None = None,
    choices: Choices | None = None,
    curves_origin: str | None = None,
) -> ReportSummary:
    """`anchors` are the user's own, which win over those of a task and over the built-in ones."""
    choices = choices or Choices()
    results, own_anchors = with_short_names(with_claims_named_as_ours(results), anchors or {})
    refuse_unreportable(results := select(results, choices))
    refuse_uncut(choices.until, results)
    looks = Looks(choices, choices.algorithms or style.in_order(results.runs["algorithm"]))
    looks.check(set(results.runs["task"]))
    results = with_display_names(results, {name: looks.name_of(name) for name in looks.algorithms})
    styles = {looks.name_of(name): looks.style_of(name) for name in looks.algorithms}
    facts = facts_by_task(results)
    scales = choose_scales(facts, choice or MetricChoice(), own_anchors)
    study = Study(results, scales, [*styles], choices.tasks)
    lineup = line_up(study, choices.published, curves_origin)
    finals, caption = tables.final_table(study), tables.final_caption(study)
    notes = [*unused_anchor_notes(study.metrics, own_anchors), *caveats(study)]
    notes += notes_on_published(lineup)
    logs = logs_of(study.runs)
    # Whether a run is healthy does not depend on the metric that this report was asked for.
    own_scales = choose_scales(facts, MetricChoice(), own_anchors)
    findings = [str(finding) for finding in diagnose(logs, own_scales)]

    page = Page(title)
    with style.theme():
        add_main_figure(page, lineup, looks, styles)
    if findings:
        page.heading("What looks wrong")
        page.bullets(findings)
    if notes:
        page.heading("Read first")
        page.bullets(notes)
    page.heading("Final scores")
    page.table(finals, caption, "final-scores")
    for paragraph in (*against_random(study), *choices.remarks):
        page.text(paragraph)
    published = add_published(page, lineup, looks)
    add_ideas(page, study)
    with style.theme():
        add_variants(page, study, styles)
        aggregates = add_aggregates(page, study, styles)
        for task in study.tasks:
            add_task(page, study, task, styles)
        add_logged_metrics(page, study.algorithms, logs)
    add_methods(
        page,
        study,
        {name: new for name in looks.algorithms if (new := looks.name_of(name)) != name},
    )
    page.attach("summary.csv", as_csv(aggregates))
    page.attach("tasks.csv", as_csv(tables.final_numbers(study)))
    page.attach("runs.csv", as_csv(tables.run_numbers(study)))
    return ReportSummary(page.write(out), caption, finals, aggregates, notes, findings, published)
