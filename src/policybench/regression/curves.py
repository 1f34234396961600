"""Draws both sides' learning curves, a panel for each cell."""

import math
from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from policybench.regression.verdicts import Judgement
from policybench.reporting import style
from policybench.reporting.escaping import for_figure

COLUMNS = 3
PANELS = 12
MAX_THIN_LINES = 50
BASELINE = style.Style(color=style.BLUE, linestyle="--", marker="o")
CANDIDATE = style.Style(color=style.VERMILION, linestyle="-", marker="s")
RANDOM = style.Style(color=style.BLACK, linestyle=":", marker="")


def draw_curves(judgements: Sequence[Judgement]) -> Figure:
    columns = min(COLUMNS, len(judgements))
    rows = math.ceil(len(judgements) / columns)
    with style.theme():
        width = style.COLUMN_WIDTH if columns == 1 else style.PAGE_WIDTH
        figure = style.new_figure(width, height=0.4 + 2 * rows)
        for number, judgement in enumerate(judgements, 1):
            _panel(figure.add_subplot(rows, columns, number), judgement)
        lines = {"baseline": BASELINE, "candidate": CANDIDATE, "random policy": RANDOM}
        handles = [figure.axes[0].plot([], label=name, **line)[0] for name, line in lines.items()]
        figure.legend(handles=handles, loc="outside lower center", ncols=len(handles))
    return figure


def _panel(axes: Axes, judgement: Judgement) -> None:
    algorithm, task = judgement.key
    title = for_figure(f"{algorithm} on {task}\n{judgement.verdict}")
    axes.set(title=title, xlabel="Steps", ylabel="Return")
    axes.xaxis.set_major_formatter(style.short_numbers())
    if cell := judgement.cell:
        _side(axes, cell.candidate.curves, CANDIDATE)
        _side(axes, cell.baseline.curves, BASELINE)
        if cell.random is not None:
            axes.axhline(cell.random, linewidth=0.8, **RANDOM)


def _side(axes: Axes, curves: pd.DataFrame, line: style.Style) -> None:
    if curves.empty:
        return
    dots = "." if curves.shape[1] == 1 else ""
    runs = curves.head(MAX_THIN_LINES).T
    axes.plot(runs, color=line["color"], marker=dots, linewidth=0.5, alpha=0.25)
    axes.plot(curves.mean(), linewidth=1.6, markevery=[-1], zorder=3, **line)
