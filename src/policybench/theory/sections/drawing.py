"""The report's figures draw exact values as lines, and sampled ones as points with error bars."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from policybench.reporting.style import PAGE_WIDTH, new_figure
from policybench.theory.estimation.measurement import GradientMeasurement


def panels(columns: int, rows: int = 1, **sharing: Any) -> tuple[Figure, list[Axes]]:
    figure = new_figure(PAGE_WIDTH, 0.3 + 2 * rows)
    return figure, list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)


def plot_variances(
    axes: Axes, x: ArrayLike, measured: list[GradientMeasurement], **style: Any
) -> None:
    variances, margins = zip(*((m.variance, m.variance_margin) for m in measured), strict=True)
    axes.errorbar(x, variances, margins, fmt="o", elinewidth=0.8, **style)


def plot_biases(
    axes: Axes, x: ArrayLike, measured: list[GradientMeasurement], **style: Any
) -> None:
    errors, noise = np.array([(m.error, m.noise) for m in measured]).T
    bars = [np.minimum(noise, errors), noise]  # a length is never negative
    axes.errorbar(x, errors, bars, fmt="o", elinewidth=0.8, **style)


def number(value: float) -> str:
    """Three significant digits, or a whole number from 100 up."""
    text = f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"
    return text.replace("-", "−")
