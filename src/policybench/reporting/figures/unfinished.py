"""A figure of the curves so far of runs that have not reached their budget."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from policybench.analysis.results import SCORE, STEP
from policybench.reporting.escaping import for_figure
from policybench.reporting.figures.labels import round_ticks, wrapped_label
from policybench.reporting.style import BLACK, PAGE_WIDTH, Style, new_figure, short_numbers
from policybench.storage.run_results import Floats

LEGEND_LINE_INCHES = 0.16


def unfinished_figure(
    curves: Mapping[str, Sequence[Floats]],
    styles: Mapping[str, Style],
    title: str,
    ylabel: str,
    budget: int,
) -> Figure:
    """A line for each run of each algorithm, with a hollow marker at its latest score."""
    labels = [wrapped_label(name, 30) for name in curves]
    legend_lines = sum(label.count("\n") + 1 for label in labels)
    figure = new_figure(0.75 * PAGE_WIDTH, max(2.2, 0.5 + LEGEND_LINE_INCHES * legend_lines))
    axes = figure.subplots()
    for name, runs in curves.items():
        for run in runs:
            steps, scores = run[:, STEP], run[:, SCORE]
            axes.plot(steps, scores, markevery=[-1], markerfacecolor="white", **styles[name])
    axes.axvline(budget, color=BLACK, linewidth=0.6, linestyle=":")
    axes.set(title=for_figure(title), xlabel="Environment steps", ylabel=for_figure(ylabel))
    axes.set_xlim(-0.03 * budget, 1.03 * budget)
    axes.xaxis.set_major_locator(round_ticks(5))
    axes.xaxis.set_major_formatter(short_numbers())
    handles = [axes.plot([], markerfacecolor="white", **styles[name])[0] for name in curves]
    figure.legend(handles, labels, loc="outside right center")
    return figure
