"""What a report opens with: a sentence on what the runs show, and the main figure."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from policybench.analysis.caveats import unequal_budgets
from policybench.analysis.lineup import Lineup
from policybench.reporting.benchmark import citations, tables
from policybench.reporting.benchmark.looks import Looks
from policybench.reporting.benchmark.main_caption import main_caption
from policybench.reporting.figures.grid import GridLine, GridPanel, grid_figure
from policybench.reporting.formats import as_csv, listed_or_counted
from policybench.reporting.page import Page
from policybench.reporting.style import MARKERS, Style

MAX_PANELS = 23  # with the aggregate, they fill a page


def add_main_figure(page: Page, lineup: Lineup, looks: Looks, styles: Mapping[str, Style]) -> None:
    study = lineup.study
    tasks = [task for task in study.tasks if study.cells_on(task)]
    if not tasks:
        return
    lines = [*_lines(lineup, looks, styles, tasks[:MAX_PANELS])]
    panels = [
        GridPanel(t, looks.name_of(t), study.metrics[t].axis_label) for t in tasks[:MAX_PANELS]
    ]
    statistic = "IQM" if lineup.has_only_runs else "mean"
    count = len(lineup.aggregate_tasks)
    title = looks.name_of(lineup.aggregate_tasks[0]) if count == 1 else f"{count} tasks"
    title = f"All {title}" if count == len(tasks) > 2 else title
    figure = grid_figure(lines, panels, title, f"Normalised {statistic}")
    caption = main_caption(lineup, looks, lines, tasks_left_out=len(tasks) - len(panels))
    warning = " The algorithms' budgets differ." if any(unequal_budgets(study)) else ""
    page.text(_finding(lineup, lines, statistic) + warning)
    page.figure(figure, "main", citations.as_plain(caption))
    page.attach("figures/main.tex", citations.as_latex(caption))
    page.attach("figures/main.csv", as_csv(_plotted_numbers(lines)))
    if lineup.published:
        page.attach("references.bib", citations.bibliography(caption))
    if looks.choices != type(looks.choices)():
        page.attach("figures/main.toml", looks.choices.as_toml())


def _lines(
    lineup: Lineup, looks: Looks, styles: Mapping[str, Style], tasks: Sequence[str]
) -> Iterator[GridLine]:
    sources_of_method = Counter[str]()
    for entry in lineup.entries:
        style = looks.style_of_published(entry) if entry.series else styles[entry.name]
        if entry.series:  # the sources of one method share its colour, so their markers differ
            others = MARKERS.replace(style["marker"], "")
            number = sources_of_method[entry.series.method]
            style = style | {"marker": others[number % len(others)]} if number else style
            sources_of_method[entry.series.method] += 1
        own = {task: scores for task, scores in entry.scores.items() if task in tasks}
        curves = {
            task: lineup.curve(scores, looks.choices.smoothing) for task, scores in own.items()
        }
        yield GridLine(
            label=looks.label_of_published(entry) if entry.series else entry.name,
            style=style,
            is_published=bool(entry.series),
            curves={task: curve for task, curve in curves.items() if curve},
            sparse=frozenset(task for task, scores in own.items() if scores.is_sparse),
            aggregate=lineup.aggregates.get(entry.name),
        )


def _finding(lineup: Lineup, lines: Sequence[GridLine], statistic: str) -> str:
    """It claims a difference only where two intervals do not overlap."""
    scored = {line.label: line.aggregate for line in lines if line.aggregate}
    if not scored:
        return _finding_by_task(lineup)
    best = max(scored, key=lambda name: scored[name].estimate)
    top, tasks = scored.pop(best), listed_or_counted(lineup.aggregate_tasks, "tasks")
    opening = (
        f"On {tasks}, {best} ends with {'the highest' if scored else 'a'} normalised {statistic}"
    )
    sentence = f"{opening}, {tables.with_interval(top)}, where 0 is random and 1 the reference"
    below = [name for name, other in scored.items() if other.high < top.low]
    unclear = [name for name in scored if name not in below]
    if below:
        sentence += f"; its interval lies above that of {listed_or_counted(below, 'others')}"
    if unclear:
        cause = "are too few to" if math.isnan(top.low) else "do not"
        sentence += (
            f"; the runs {cause} set it clearly apart from {listed_or_counted(unclear, 'others')}"
        )
    return f"{sentence}."


def _finding_by_task(lineup: Lineup) -> str:
    study, leaders = lineup.study, Counter[str]()
    for task in study.tasks:
        if cells := study.cells_on(task):
            sign = study.metrics[task].sign
            iqms = {name: sign * cell.estimates["iqm"].estimate for name, cell in cells.items()}
            leaders[max(iqms, key=iqms.__getitem__)] += 1
    [(name, count)] = leaders.most_common(1)
    return (
        f"Of the algorithms that were run, {name} has the best final IQM on {count} of "
        f"{leaders.total()} tasks; the table below has the intervals. No task has anchors, so "
        "there is no aggregate."
    )


def _plotted_numbers(lines: Sequence[GridLine]) -> pd.DataFrame:
    rows = [
        [line.label, line.is_published, task, *point]
        for line in lines
        for task, curve in line.curves.items()
        for point in zip(curve.x, *curve.band, strict=True)
    ]
    columns = ["algorithm", "published", "task", "step", "estimate", "low", "high"]
    return pd.DataFrame(rows, columns=columns)
