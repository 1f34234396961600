"""The three kinds of figure in a report: curves, intervals and a matrix of probabilities."""

import itertools
import math
from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from rliable import plot_utils

from policybench.analysis.bootstrap import Estimate
from policybench.analysis.results import Floats
from policybench.analysis.study import Curve
from policybench.reporting.escaping import for_figure
from policybench.reporting.style import (
    BLACK,
    COLUMN_WIDTH,
    GREY,
    PAGE_WIDTH,
    Style,
    new_figure,
    short_numbers,
)

MAX_ALONE = 5  # more curves than this, with their bands, need several panels
MAX_PER_PANEL = 4
MAX_ANNOTATED = 15
INCHES_PER_LETTER = 0.062


def panels(names: Sequence[str]) -> list[list[str]]:
    """Near-equal runs of names. The thirteen built-in algorithms fall into their families."""
    count = 1 if len(names) <= MAX_ALONE else math.ceil(len(names) / MAX_PER_PANEL)
    ends = [len(names) * panel // count for panel in range(count + 1)]
    return [list(names[start:end]) for start, end in itertools.pairwise(ends)]


def panel_hint(lines: Mapping[str, Curve]) -> str:
    """What a caption must add if the curves take several panels."""
    several = len(lines) > MAX_ALONE
    return " Each panel has its own horizontal range; the other curves are grey." if several else ""


def curves(
    lines: Mapping[str, Curve],
    styles: Mapping[str, Style],
    title: str,
    xlabel: str,
    ylabel: str,
    log: bool = False,
) -> Figure:
    """Curves with their bands. Each panel shows the curves of the others in grey."""
    groups = panels(list(lines))
    columns = min(len(groups), 2 if len(groups) == 4 else 3)
    rows = math.ceil(len(groups) / columns)
    width = COLUMN_WIDTH if len(groups) == 1 else PAGE_WIDTH
    longest = max(map(len, lines))
    legend_columns = 2 if 2 * (0.55 + INCHES_PER_LETTER * longest) < width / columns + 0.2 else 1
    legend_height = 0.15 * math.ceil(max(map(len, groups)) / legend_columns)
    figure = new_figure(width, 0.55 + rows * (1.65 + legend_height))
    first = None
    for number, names in enumerate(groups):
        axes = figure.add_subplot(rows, columns, number + 1, sharey=first)
        first = first or axes
        _scale(axes, log)
        others = [np.column_stack([c.x, c.band[0]]) for n, c in lines.items() if n not in names]
        axes.add_collection(LineCollection(others, colors=GREY, linewidths=0.6), autolim=False)
        for name in names:
            _draw_curve(axes, lines[name], styles[name], name)
        axes.legend(
            axes.get_lines(),
            map(for_figure, names),
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=legend_columns,
            borderaxespad=0,
            columnspacing=1,
            handlelength=2.6,
            labelspacing=0.25,
        )
        axes.tick_params(labelleft=number % columns == 0)
    figure.suptitle(for_figure(title), fontsize=9)
    figure.supxlabel(xlabel, fontsize="medium")
    figure.supylabel(ylabel, fontsize="medium")
    return figure


def _scale(axes: Axes, log: bool) -> None:
    if log:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3), numticks=12))
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter(short_numbers())
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))


def _draw_curve(axes: Axes, curve: Curve, style: Style, name: str) -> None:
    estimate, low, high = curve.band
    marked = np.linspace(len(curve.x) - 1, 0, min(len(curve.x), 10)).round().astype(int).tolist()
    axes.plot(curve.x, estimate, markevery=marked, label=name, **style)
    if np.isnan(low).any():
        x = np.broadcast_to(curve.x, curve.runs.shape)
        axes.scatter(x, curve.runs, s=5, color=style["color"], alpha=0.5, linewidths=0)
    elif len(curve.x) == 1:
        axes.vlines(curve.x, low, high, color=style["color"], alpha=0.4)
    else:
        axes.fill_between(curve.x, low, high, color=style["color"], alpha=0.16, linewidth=0)


def intervals(
    rows: Mapping[str, Sequence[Estimate]],
    colours: Mapping[str, str],
    titles: Sequence[str],
    xlabel: str,
    points: Mapping[str, Sequence[Floats]],
    mark: float | None = None,
) -> Figure:
    """A bar for each row in each titled panel; its `points` where it has no interval."""
    names = list(reversed(list(rows)))
    table = {for_figure(name): np.array(rows[name]).T for name in names}
    figure: Figure
    figure, panel_axes = plot_utils.plot_interval_estimates(
        {label: values[0] for label, values in table.items()},
        {label: values[1:] for label, values in table.items()},
        titles,
        colors={for_figure(name): colours[name] for name in names},
        xlabel="",
    )
    plt.close(figure)  # rliable draws through pyplot, which would keep every figure alive
    narrow = len(titles) == 1 and max(map(len, names)) <= 24
    figure.set_size_inches(COLUMN_WIDTH if narrow else PAGE_WIDTH, 0.8 + 0.19 * len(names))
    figure.set_layout_engine("constrained")
    figure.supxlabel(xlabel, fontsize="medium")
    for column, axes in enumerate(np.atleast_1d(panel_axes)):
        for row, name in enumerate(names):
            if name in points and np.isnan(rows[name][column].low):
                runs = points[name][column]
                axes.scatter(runs, np.full(len(runs), row), s=9, color=colours[name], alpha=0.7)
        if mark is not None:
            axes.axvline(mark, color=BLACK, linewidth=0.6, linestyle=":")
        _match_theme(axes, len(names))
    return figure


def _match_theme(axes: Axes, rows: int) -> None:
    axes.set_title(axes.get_title())
    axes.tick_params(labelsize="medium")
    axes.grid(True, axis="x", alpha=1)
    axes.spines["bottom"].set(linewidth=0.6, position=("outward", 0))
    axes.spines["left"].set_position(("outward", 0))
    axes.use_sticky_edges = False
    axes.autoscale(axis="x")
    axes.set_ylim(-0.6, rows - 0.4)
    for line in axes.collections:
        line.set_alpha(0.85)


def probability_matrix(pairs: Mapping[tuple[str, str], Estimate], names: Sequence[str]) -> Figure:
    labels = [for_figure(name) for name in names]
    values = [[pairs[x, y].estimate if x != y else np.nan for y in names] for x in names]
    figure = new_figure(PAGE_WIDTH, min(6.5, 1.5 + 0.3 * len(names)))
    axes = figure.subplots()
    sns.heatmap(
        pd.DataFrame(values, index=labels, columns=labels),
        vmin=0,
        vmax=1,
        cmap=sns.blend_palette(["#eba06a", "#f7f7f7", "#6ab0d8"], as_cmap=True),
        linewidths=0.5,
        xticklabels=False,
        yticklabels=False,
        cbar_kws={"label": "P(row beats column)", "aspect": 35, "pad": 0.02},
        ax=axes,
    )
    centres = np.arange(len(names)) + 0.5
    axes.set_xticks(centres, labels, rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(centres, labels)
    axes.tick_params(length=0, labelsize=min(7.5, 280 / len(names)))
    axes.grid(False)
    if len(names) <= MAX_ANNOTATED:
        for (x, y), (estimate, low, high) in pairs.items():
            weight = "bold" if low > 0.5 or high < 0.5 else "normal"
            place = centres[names.index(y)], centres[names.index(x)]
            text = axes.text(*place, f"{estimate:.2f}", ha="center", va="center", weight=weight)
            text.set(fontsize=6.5, in_layout=False)
    return figure
