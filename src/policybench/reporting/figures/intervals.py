"""A figure of estimates, each with its interval as a horizontal bar. rliable draws the bars."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rliable import plot_utils

from policybench.analysis.bootstrap import Estimate
from policybench.reporting.figures.labels import round_ticks, wrapped_label
from policybench.reporting.style import BLACK, COLUMN_WIDTH, PAGE_WIDTH
from policybench.storage.run_results import Floats

MAX_LETTERS_IN_ONE_COLUMN = 24  # a longer name needs a figure as wide as the page


def interval_figure(
    rows: Mapping[str, Sequence[Estimate]],
    colours: Mapping[str, str],
    titles: Sequence[str],
    xlabel: str,
    runs: Mapping[str, Sequence[Floats]] | None = None,
    line_at: float | None = None,
) -> Figure:
    """A panel for each title. Each row has a name, and one estimate for each panel.

    `runs` is arranged like `rows`, and has the values to show as dots where an estimate has no
    interval. `line_at` adds a vertical line, such as the one that stands for no effect.
    """
    names = list(reversed(list(rows)))  # rliable draws from the bottom up
    estimates, bounds = {}, {}
    for name in names:
        values, lows, highs = np.array(rows[name]).T
        estimates[wrapped_label(name)] = values
        bounds[wrapped_label(name)] = np.array([lows, highs])
    figure: Figure
    figure, panels = plot_utils.plot_interval_estimates(
        estimates,
        bounds,
        titles,
        colors={wrapped_label(name): colours[name] for name in names},
        xlabel="",
    )
    plt.close(figure)  # rliable draws through pyplot, which would keep every figure alive
    _set_size(figure, names, len(titles))
    figure.supxlabel(xlabel, fontsize="medium")
    for panel, axes in enumerate(np.atleast_1d(panels)):
        for row, name in enumerate(names):
            if runs and np.isnan(rows[name][panel].low):
                dots = runs[name][panel]
                axes.scatter(dots, np.full(len(dots), row), s=9, color=colours[name], alpha=0.7)
        if line_at is not None:
            axes.axvline(line_at, color=BLACK, linewidth=0.6, linestyle=":")
        _match_theme(axes, len(names))
    return figure


def _set_size(figure: Figure, names: Sequence[str], panels: int) -> None:
    fits_a_column = panels == 1 and max(map(len, names)) <= MAX_LETTERS_IN_ONE_COLUMN
    extra_lines = max(wrapped_label(name).count("\n") for name in names)
    row_height = 0.19 + 0.12 * extra_lines
    width = COLUMN_WIDTH if fits_a_column else PAGE_WIDTH
    figure.set_size_inches(width, 0.8 + row_height * len(names))
    figure.set_layout_engine("constrained", wspace=0.06)


def _match_theme(axes: Axes, rows: int) -> None:
    """Replace the large fonts, thick lines and tight limits that rliable gives to a panel."""
    axes.set_title(axes.get_title())  # setting a title again gives it the theme's size
    axes.tick_params(labelsize="medium")
    axes.grid(True, axis="x", alpha=1)
    axes.grid(False, axis="y")
    axes.xaxis.set_major_locator(round_ticks(4))
    axes.spines["bottom"].set(linewidth=0.6, position=("outward", 0))
    axes.spines["left"].set_position(("outward", 0))
    axes.use_sticky_edges = False
    axes.autoscale(axis="x")
    axes.set_ylim(-0.6, rows - 0.4)
    for marks in axes.collections:
        marks.set_alpha(0.85)
