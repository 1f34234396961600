"""A figure of many small panels: a row for each task, and a column for each logged metric.

A suite has hundreds of such panels, and a Matplotlib `Axes` for each would take several times as
long as the rest of its report. So all panels are drawn by hand on one `Axes`, whose unit is the
inch, and each is labelled only with the two ends of its range.
"""

import textwrap
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from policybench.reporting.escaping import for_figure
from policybench.reporting.style import PAGE_WIDTH
from policybench.storage.run_results import Floats

MAX_COLUMNS = 8
MAX_POINTS = 50  # of one line; a panel is only about a hundred pixels wide
LOG_RATIO = 100  # positive values get a log scale if the largest is this many times the smallest
# Sizes in inches.
PANEL_HEIGHT, MAX_COLUMN_WIDTH, RANGE_LABEL_WIDTH = 0.5, 1.5, 0.28
TITLE_HEIGHT, ROW_TITLE_HEIGHT, TEXT_LINE_HEIGHT, MARGIN = 0.22, 0.2, 0.1, 0.05
LETTERS_PER_INCH = 22  # of a column's title
PANEL_COLOUR = "#f3f4f5"


class PanelLine(NamedTuple):
    shares: Floats  # the steps, as shares of the panel's width
    values: Floats
    colour: str


class PanelRow(NamedTuple):
    title: str
    lines: Mapping[str, Sequence[PanelLine]]  # by column; a column that is missing stays blank


class _PanelBox(NamedTuple):
    left: float
    bottom: float
    width: float


def small_panels(title: str, columns: Sequence[str], rows: Sequence[PanelRow]) -> Figure:
    column_width = min((PAGE_WIDTH - 2 * MARGIN) / len(columns), MAX_COLUMN_WIDTH)
    headings = [textwrap.fill(name, int(column_width * LETTERS_PER_INCH)) for name in columns]
    heading_height = TEXT_LINE_HEIGHT * max(heading.count("\n") + 1 for heading in headings)
    row_height = ROW_TITLE_HEIGHT + PANEL_HEIGHT
    height = TITLE_HEIGHT + heading_height + len(rows) * row_height + MARGIN

    figure = Figure(figsize=(PAGE_WIDTH, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, PAGE_WIDTH), ylim=(0, height))
    axes.set_axis_off()
    axes.text(MARGIN, height - MARGIN, for_figure(title), va="top", fontsize=9)
    top = height - TITLE_HEIGHT - heading_height
    lefts = MARGIN + column_width * np.arange(len(columns))
    for left, heading in zip(lefts, headings, strict=True):
        axes.text(left + column_width, top, for_figure(heading), ha="right", fontsize=5.5)

    boxes, paths, colours = [], [], []
    for number, row in enumerate(rows, start=1):
        bottom = top - number * row_height
        row_title = for_figure(row.title)
        axes.text(MARGIN, bottom + PANEL_HEIGHT + MARGIN, row_title, fontsize=6, color="#555555")
        for left, name in zip(lefts, columns, strict=True):
            if lines := row.lines.get(name):
                box = _PanelBox(left + RANGE_LABEL_WIDTH, bottom, column_width - RANGE_LABEL_WIDTH)
                boxes.append(box)
                paths += _fit_into(axes, box, [_averaged_down(line) for line in lines])
                colours += [line.colour for line in lines]
    _draw(axes, boxes, paths, colours)
    return figure


def _averaged_down(line: PanelLine) -> PanelLine:
    """The line with at most MAX_POINTS points, each of them the mean of some neighbours."""
    points = len(line.values)
    groups = np.arange(points) * min(points, MAX_POINTS) // points
    sizes = np.bincount(groups)
    shares, values = (np.bincount(groups, each) / sizes for each in (line.shares, line.values))
    return PanelLine(shares, values, line.colour)


def _fit_into(axes: Axes, box: _PanelBox, lines: Sequence[PanelLine]) -> list[Floats]:
    """Label the panel with the range of its lines, and return their points in inches."""
    values = np.concatenate([line.values for line in lines])
    low, high = values.min(), values.max()
    is_log = low > 0 and high > LOG_RATIO * low
    labels = {"top": (_short(high), PANEL_HEIGHT), "bottom": (_short(low), 0.0)}
    if low == high:
        labels = {"center": (_short(low), PANEL_HEIGHT / 2)}
    elif is_log:
        labels["center"] = ("log", PANEL_HEIGHT / 2)
    for alignment, (text, rise) in labels.items():
        axes.text(box.left - 0.015, box.bottom + rise, text, ha="right", va=alignment, fontsize=5)

    def heights(values: Floats) -> Floats:
        if low == high:
            return np.full(len(values), 0.5)
        if is_log:
            return np.asarray(np.log(values / low) / np.log(high / low))
        return np.asarray((values - low) / (high - low))

    return [
        np.column_stack(
            [box.left + box.width * line.shares, box.bottom + PANEL_HEIGHT * heights(line.values)]
        )
        for line in lines
    ]


def _short(value: float) -> str:
    """A number in at most six characters, such as 0.031, 250 or 3e-4."""
    if value == 0 or 0.01 <= abs(value) < 10:
        return f"{value:z.2g}"
    if 10 <= abs(value) < 10_000:
        return f"{value:.0f}"
    digit, exponent = f"{value:.0e}".split("e")
    return f"{digit}e{int(exponent)}"


def _draw(axes: Axes, boxes: list[_PanelBox], paths: list[Floats], colours: list[str]) -> None:
    unit_square = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    corners = [unit_square * (box.width, PANEL_HEIGHT) + (box.left, box.bottom) for box in boxes]
    axes.add_collection(PolyCollection(corners, facecolors=PANEL_COLOUR), autolim=False)
    lines = LineCollection(paths, colors=colours, linewidths=0.5, alpha=0.65)
    axes.add_collection(lines, autolim=False)
    for path, colour in zip(paths, colours, strict=True):
        if len(path) == 1:  # a line through one point is invisible
            axes.plot(*path.T, marker=".", markersize=2, color=colour)
