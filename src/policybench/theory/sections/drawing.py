"""Helpers for the figures, which show exact values as lines and sampled values as points."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from policybench.reporting.style import PAGE_WIDTH, new_figure
from policybench.theory.estimation.measurement import GradientMeasurement

ERROR_BAR_WIDTH = 0.8


def panels(columns: int, rows: int = 1, **sharing: Any) -> tuple[Figure, list[Axes]]:
    """Returns a figure as wide as the page, and its panels row by row."""
    figure = new_figure(PAGE_WIDTH, 0.3 + 2 * rows)
    return figure, list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)


def plot_variances(
    axes: Axes, x: ArrayLike, measured: Sequence[GradientMeasurement], **style: Any
) -> None:
    variances = [found.variance for found in measured]
    margins = [found.variance_margin for found in measured]
    axes.errorbar(x, variances, margins, fmt="o", elinewidth=ERROR_BAR_WIDTH, **style)


def plot_biases(
    axes: Axes, x: ArrayLike, measured: Sequence[GradientMeasurement], **style: Any
) -> None:
    errors = [found.error for found in measured]
    margins = [found.sampling_error for found in measured]
    plot_non_negative(axes, x, errors, margins, **style)


def plot_non_negative(
    axes: Axes, x: ArrayLike, values: Sequence[float], margins: Sequence[float], **style: Any
) -> None:
    """Draws points whose error bars stop at zero, for a length or an angle."""
    below, above = np.minimum(margins, values), np.array(margins)
    axes.errorbar(x, values, [below, above], fmt="o", elinewidth=ERROR_BAR_WIDTH, **style)
