"""A heat map of the probability that each algorithm beats each other one."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from policybench.analysis.bootstrap import Estimate
from policybench.reporting.figures.labels import LETTERS_PER_INCH, MAX_LABEL_LETTERS, wrapped_label
from policybench.reporting.style import PAGE_WIDTH, new_figure

MAX_NAMES_WITH_NUMBERS = 15  # with more names, a square is too small to hold its number


def probability_matrix(pairs: Mapping[tuple[str, str], Estimate], names: Sequence[str]) -> Figure:
    """`pairs[x, y]` is shown in the row of x and the column of y.

    Its number is bold if its interval excludes 0.5.
    """
    labels = [wrapped_label(name) for name in names]
    values = [[pairs[x, y].estimate if x != y else np.nan for y in names] for x in names]
    longest_label = min(max(map(len, names)), MAX_LABEL_LETTERS)
    slanted_label_height = 0.7 * longest_label / LETTERS_PER_INCH
    figure = new_figure(PAGE_WIDTH, 0.7 + slanted_label_height + 0.3 * min(len(names), 16))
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
    if len(names) <= MAX_NAMES_WITH_NUMBERS:
        for (row, column), (estimate, low, high) in pairs.items():
            axes.text(
                centres[names.index(column)],
                centres[names.index(row)],
                f"{estimate:.2f}",
                ha="center",
                va="center",
                weight="bold" if low > 0.5 or high < 0.5 else "normal",
                fontsize=6.5,
                in_layout=False,
            )
    return figure
