"""A figure of curves with their bands. Many curves are spread over several panels."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, LogLocator, NullLocator

from policybench.analysis.study import BandedCurve
from policybench.reporting.escaping import for_figure
from policybench.reporting.figures.labels import LETTERS_PER_INCH, round_ticks, wrapped_label
from policybench.reporting.style import COLUMN_WIDTH, GREY, PAGE_WIDTH, Style, short_numbers
from policybench.storage.run_results import Floats

MAX_CURVES_IN_ONE_PANEL = 5  # with more, the bands hide each other
CURVES_PER_PANEL = 4  # where there are several panels
MAX_PANELS = 6
MAX_MARKERS = 10  # on one curve
LINE_SAMPLE_LETTERS = 8  # the room that a legend needs for the sample of a line
LEGEND_LINE_INCHES = 0.15
Y_AXIS_INCHES = 0.6  # roughly what the label and the ticks take of a figure's width


def split_into_panels(names: Sequence[str]) -> list[list[str]]:
    """The names in each panel. They keep their order, so related algorithms stay together."""
    if len(names) <= MAX_CURVES_IN_ONE_PANEL:
        return [list(names)]
    count = min(math.ceil(len(names) / CURVES_PER_PANEL), MAX_PANELS)
    boundaries = [len(names) * panel // count for panel in range(count + 1)]
    return [list(names[start:end]) for start, end in itertools.pairwise(boundaries)]


def panel_hint(curves: Mapping[str, BandedCurve]) -> str:
    """The sentence to add to a caption if these curves take several panels."""
    if len(curves) <= MAX_CURVES_IN_ONE_PANEL:
        return ""
    return " The grey lines are the curves of the other panels."


def curve_figure(
    curves: Mapping[str, BandedCurve],
    styles: Mapping[str, Style],
    title: str,
    xlabel: str,
    ylabel: str,
) -> Figure:
    """The curves with their bands. Each panel also shows the curves of the others, in grey."""
    panels = split_into_panels(list(curves))
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    width = COLUMN_WIDTH if len(panels) == 1 else PAGE_WIDTH

    panel_letters = int((width - Y_AXIS_INCHES) / columns * LETTERS_PER_INCH)
    labels = {name: wrapped_label(name, panel_letters - LINE_SAMPLE_LETTERS) for name in curves}
    legend_columns = 2 if all(_fit_in_pairs(names, panel_letters) for names in panels) else 1
    text_lines = max(sum(labels[name].count("\n") + 1 for name in names) for names in panels)
    legend_height = LEGEND_LINE_INCHES * math.ceil(text_lines / legend_columns)

    figure = _empty_grid(rows, columns, width, legend_height)
    grid = list(figure.axes)
    for axes, names in zip(grid, panels, strict=False):
        _draw_in_grey(axes, [curve for name, curve in curves.items() if name not in names])
        for name in names:
            _draw_curve(axes, curves[name], styles[name], labels[name])
        _add_legend_above(axes, legend_columns)
    for unused in range(len(panels), len(grid)):
        panel_above = grid[unused - columns]
        panel_above.tick_params(labelbottom=True)
        grid[unused].remove()
    _set_scale_and_ticks(grid[0], list(curves.values()))  # the other panels share its axes
    if grid[0].get_xscale() != "linear":
        xlabel += " (log scale)"
    _add_titles(figure, title, xlabel, ylabel)
    return figure


def _fit_in_pairs(names: Sequence[str], panel_letters: int) -> bool:
    """Whether any two of these names fit side by side in a legend."""
    two_longest = sorted(names, key=len, reverse=True)[:2]
    return sum(map(len, two_longest)) + 2 * LINE_SAMPLE_LETTERS <= panel_letters


def _empty_grid(rows: int, columns: int, width: float, legend_height: float) -> Figure:
    """A figure of empty panels, with room for a legend above each.

    The sizes are set here, in inches, because Matplotlib's automatic layout would double the time
    that a report takes.
    """
    panel_height, row_gap = 1.5, legend_height + 0.15
    left, right, top, bottom = 0.64, 0.12, legend_height + 0.3, 0.42
    height = top + rows * panel_height + (rows - 1) * row_gap + bottom
    figure = Figure(figsize=(width, height))
    figure.subplots(rows, columns, sharex=True, sharey=True)
    figure.subplots_adjust(
        left=left / width,
        right=1 - right / width,
        top=1 - top / height,
        bottom=bottom / height,
        wspace=0.1,
        hspace=row_gap / panel_height,
    )
    return figure


def _draw_in_grey(axes: Axes, curves: Sequence[BandedCurve]) -> None:
    lines = [np.column_stack([curve.x, curve.band.estimate]) for curve in curves]
    collection = LineCollection(lines, colors=GREY, linewidths=0.6, zorder=0.9)
    axes.add_collection(collection, autolim=False)


def _draw_curve(axes: Axes, curve: BandedCurve, style: Style, label: str) -> None:
    """Draw the estimate with its band, or with a dot for each run if it has no band."""
    estimate, low, high = curve.band
    # The markers are spaced from the last point backwards, so the final score always has one.
    marked = np.linspace(len(curve.x) - 1, 0, min(len(curve.x), MAX_MARKERS))
    axes.plot(
        curve.x, estimate, markevery=marked.round().astype(int).tolist(), label=label, **style
    )
    if np.isnan(low).any():
        x = np.broadcast_to(curve.x, curve.runs.shape)
        axes.scatter(x, curve.runs, s=5, color=style["color"], alpha=0.5, linewidths=0)
    elif len(curve.x) == 1:
        axes.vlines(curve.x, low, high, color=style["color"], alpha=0.4)
    else:
        axes.fill_between(curve.x, low, high, color=style["color"], alpha=0.16, linewidth=0)


def _add_legend_above(axes: Axes, columns: int) -> None:
    lines = axes.get_lines()
    # Unless it is given the labels, Matplotlib leaves out any that starts with an underscore.
    labels = [str(line.get_label()) for line in lines]
    axes.legend(
        lines,
        labels,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
        borderaxespad=0,
        columnspacing=1,
        handlelength=2.6,
        labelspacing=0.25,
    )


def _set_scale_and_ticks(axes: Axes, curves: Sequence[BandedCurve]) -> None:
    """Make x logarithmic if the shortest curve would fill at most a quarter of a linear axis."""
    points = np.concatenate([curve.x for curve in curves])
    ends = [curve.x[-1] for curve in curves]
    if points.min() >= 0 and min(ends) > 0 and max(ends) >= 4 * min(ends):
        _set_log_scale(axes, points)
    else:
        axes.xaxis.set_major_locator(round_ticks(5))
    axes.xaxis.set_major_formatter(short_numbers())
    axes.yaxis.set_major_locator(round_ticks(5))


def _set_log_scale(axes: Axes, points: Floats) -> None:
    """A log scale has no place for 0, so a short linear stretch leads from there to the rest."""
    start, end = points[points > 0].min(), points.max()
    locator = LogLocator(subs=(1, 3) if end < 500 * start else (1,))
    if points.min() > 0:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(locator)
    else:
        axes.set_xscale("symlog", linthresh=start, linscale=0.5)
        ticks = [tick for tick in locator.tick_values(start, end) if tick >= start]
        axes.xaxis.set_major_locator(FixedLocator([0, *ticks]))
        axes.set_xlim(-0.15 * start, 1.2 * end)
    axes.xaxis.set_minor_locator(NullLocator())


def _add_titles(figure: Figure, title: str, xlabel: str, ylabel: str) -> None:
    width, height = figure.get_size_inches()
    figure.suptitle(for_figure(title), y=1 - 0.05 / height, fontsize=9)
    figure.supxlabel(xlabel, y=0.05 / height, fontsize="medium")
    middle = (figure.subplotpars.bottom + figure.subplotpars.top) / 2
    figure.supylabel(for_figure(ylabel), x=0.04 / width, y=middle, fontsize="medium")
