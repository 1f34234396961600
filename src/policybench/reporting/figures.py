"""The three kinds of figure in a report: curves, intervals and a matrix of probabilities."""

import itertools
import math
import textwrap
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
from policybench.storage.run_results import Floats

MAX_ALONE = 5  # more curves than this, with their bands, need several panels
PER_PANEL = 4
MAX_PANELS = 6
MAX_ANNOTATED = 15
LETTERS_PER_INCH = 16.5
KEY_LETTERS = 8  # the room that a legend needs for a line's sample
MAX_LABEL_LETTERS = 45
ROUND_STEPS = [1, 2, 2.5, 5, 10]


def panels(names: Sequence[str]) -> list[list[str]]:
    """Near-equal runs of names. The thirteen built-in algorithms fall into their families."""
    count = 1 if len(names) <= MAX_ALONE else math.ceil(len(names) / PER_PANEL)
    count = min(count, MAX_PANELS)
    ends = [len(names) * panel // count for panel in range(count + 1)]
    return [list(names[start:end]) for start, end in itertools.pairwise(ends)]


def panel_hint(lines: Mapping[str, Curve]) -> str:
    """What a caption must add if the curves take several panels."""
    return " Grey: the curves of the other panels." if len(lines) > MAX_ALONE else ""


def curves(
    lines: Mapping[str, Curve],
    styles: Mapping[str, Style],
    title: str,
    xlabel: str,
    ylabel: str,
) -> Figure:
    """Curves with their bands. Each panel shows the curves of the others in grey."""
    groups = panels(list(lines))
    columns = min(len(groups), 2 if len(groups) == 4 else 3)
    rows = math.ceil(len(groups) / columns)
    width = COLUMN_WIDTH if len(groups) == 1 else PAGE_WIDTH
    letters = int((width - 0.6) / columns * LETTERS_PER_INCH) - KEY_LETTERS
    labels = {name: _label(name, letters) for name in lines}
    two_abreast = all(
        sum(sorted(map(len, names))[-2:]) + KEY_LETTERS <= letters for names in groups
    )
    legend_columns = 2 if two_abreast else 1
    text_lines = max(sum(labels[name].count("\n") + 1 for name in names) for names in groups)
    legend_height = 0.15 * math.ceil(text_lines / legend_columns)
    figure = _curve_grid(rows, columns, width, legend_height)
    grid = list(figure.axes)
    for axes, names in zip(grid, groups, strict=False):
        others = [np.column_stack([c.x, c.band[0]]) for n, c in lines.items() if n not in names]
        grey = LineCollection(others, colors=GREY, linewidths=0.6, zorder=0.9)
        axes.add_collection(grey, autolim=False)
        for name in names:
            _draw_curve(axes, lines[name], styles[name], labels[name])
        _legend_above(axes, legend_columns)
    for spare in range(len(groups), len(grid)):
        grid[spare - columns].tick_params(labelbottom=True)
        grid[spare].remove()
    if _scale(grid[0], list(lines.values())) == "log":
        xlabel += " (log scale)"
    figure.suptitle(for_figure(title), y=1 - 0.05 / figure.get_figheight(), fontsize=9)
    figure.supxlabel(xlabel, y=0.05 / figure.get_figheight(), fontsize="medium")
    middle = (figure.subplotpars.bottom + figure.subplotpars.top) / 2
    figure.supylabel(ylabel, x=0.04 / width, y=middle, fontsize="medium")
    return figure


def _curve_grid(rows: int, columns: int, width: float, legend_height: float) -> Figure:
    """Laid out by hand, in inches: Matplotlib's own layout would double the time of a report."""
    panel, gap, top, bottom = 1.5, legend_height + 0.15, legend_height + 0.3, 0.42
    height = top + rows * panel + (rows - 1) * gap + bottom
    figure = Figure(figsize=(width, height))
    figure.subplots(rows, columns, sharex=True, sharey=True)
    figure.subplots_adjust(
        0.64 / width, bottom / height, 1 - 0.12 / width, 1 - top / height, 0.1, gap / panel
    )
    return figure


def _label(name: str, letters: int = MAX_LABEL_LETTERS) -> str:
    return for_figure(textwrap.fill(name, letters))


def _legend_above(axes: Axes, columns: int) -> None:
    lines = axes.get_lines()
    axes.legend(
        lines,
        [str(line.get_label()) for line in lines],  # else one that starts with _ is left out
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
        borderaxespad=0,
        columnspacing=1,
        handlelength=2.6,
        labelspacing=0.25,
    )


def _scale(axes: Axes, lines: Sequence[Curve]) -> str:
    """Logarithmic where a linear axis would squeeze the shortest curve into a corner."""
    start, ends = min(line.x[0] for line in lines), [line.x[-1] for line in lines]
    if start > 0 and max(ends) >= 4 * min(ends):
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if max(ends) < 500 * start else (1,)))
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=ROUND_STEPS))
    axes.xaxis.set_major_formatter(short_numbers())
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=ROUND_STEPS))
    return axes.get_xscale()


def _draw_curve(axes: Axes, curve: Curve, style: Style, label: str) -> None:
    estimate, low, high = curve.band
    marked = np.linspace(len(curve.x) - 1, 0, min(len(curve.x), 10)).round().astype(int).tolist()
    axes.plot(curve.x, estimate, markevery=marked, label=label, **style)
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
    table = {_label(name): np.array(rows[name]).T for name in names}
    figure: Figure
    figure, panel_axes = plot_utils.plot_interval_estimates(
        {label: values[0] for label, values in table.items()},
        {label: values[1:] for label, values in table.items()},
        titles,
        colors={_label(name): colours[name] for name in names},
        xlabel="",
    )
    plt.close(figure)  # rliable draws through pyplot, which would keep every figure alive
    narrow = len(titles) == 1 and max(map(len, names)) <= 24
    row_height = 0.19 + 0.12 * max(label.count("\n") for label in table)
    figure.set_size_inches(COLUMN_WIDTH if narrow else PAGE_WIDTH, 0.8 + row_height * len(names))
    figure.set_layout_engine("constrained", wspace=0.06)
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
    axes.grid(False, axis="y")
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=ROUND_STEPS))
    axes.spines["bottom"].set(linewidth=0.6, position=("outward", 0))
    axes.spines["left"].set_position(("outward", 0))
    axes.use_sticky_edges = False
    axes.autoscale(axis="x")
    axes.set_ylim(-0.6, rows - 0.4)
    for line in axes.collections:
        line.set_alpha(0.85)


def probability_matrix(pairs: Mapping[tuple[str, str], Estimate], names: Sequence[str]) -> Figure:
    labels = [_label(name) for name in names]
    values = [[pairs[x, y].estimate if x != y else np.nan for y in names] for x in names]
    slanted_labels = 0.7 * min(max(map(len, names)), MAX_LABEL_LETTERS) / LETTERS_PER_INCH
    figure = new_figure(PAGE_WIDTH, 0.7 + slanted_labels + 0.3 * min(len(names), 16))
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
