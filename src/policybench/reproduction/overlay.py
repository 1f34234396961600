"""One figure: for each claim that was run, our curve over the published one."""

import math
from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from policybench.reporting import style
from policybench.reporting.escaping import for_figure
from policybench.reproduction.curves import Curve, curve_of
from policybench.reproduction.judging import Judgement
from policybench.reproduction.summary import falls_short
from policybench.reproduction.verdicts import BELOW

OURS, THEIRS = style.BLUE, style.ORANGE
PANEL_HEIGHT = 1.25


def overlay(judgements: Sequence[Judgement], curves: Mapping[str, Curve | None]) -> Figure:
    # Three columns line the standard claims up by task.
    columns = min(len(judgements), 3) if len(judgements) <= 18 else 4
    rows = math.ceil(len(judgements) / columns)
    width = style.PAGE_WIDTH if columns > 1 else style.COLUMN_WIDTH
    with style.theme():
        figure = style.new_figure(width, max(2.4, 0.5 + PANEL_HEIGHT * rows))
        for number, judgement in enumerate(judgements, 1):
            axes = figure.add_subplot(rows, columns, number)
            _panel(axes, judgement, curves[judgement.claim.id])
        figure.supxlabel("Environment steps", fontsize="medium")
        figure.supylabel("Return", fontsize="medium")
        handles = [Line2D([], [], color=OURS, marker="o", label="ours")]
        handles += [Line2D([], [], color=THEIRS, marker="s", linestyle="--", label="published")]
        figure.legend(handles=handles, loc="outside upper center", ncols=2)
    return figure


def _panel(axes: Axes, judgement: Judgement, theirs: Curve | None) -> None:
    entry, found = judgement.claim.entry, judgement.comparison
    assert found is not None
    if theirs is not None:
        _band(axes, theirs, THEIRS, "--")
    _band(axes, curve_of(judgement.runs), OURS, "-")
    # The two scores stand beside the curves' end, where neither hides the other.
    for offset, side, colour, marker in (
        (1.04, found, OURS, "o"),
        (1.09, entry.published, THEIRS, "s"),
    ):
        axes.errorbar(offset * entry.steps, side.mean, side.spread, color=colour, marker=marker)
    axes.set_title(for_figure(judgement.claim.id), fontsize=6, pad=3)
    short = falls_short(judgement)
    flagged = short or judgement.verdict == BELOW
    colour, weight = (style.VERMILION, "bold") if flagged else (style.BLACK, "normal")
    axes.annotate(
        f"{judgement.verdict}, at {found.ratio:.0%}" if short else judgement.verdict,
        (0.87, 0.05),
        xycoords="axes fraction",
        ha="right",
        color=colour,
        weight=weight,
    )
    axes.set_xlim(0, 1.14 * entry.steps)
    axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter(style.short_numbers())
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.tick_params(labelsize=6.5, length=2, pad=1.5)


def _band(axes: Axes, curve: Curve, colour: str, line: str) -> None:
    mean, spread = curve["mean"], curve["spread"]
    axes.plot(curve.index, mean, color=colour, linestyle=line)
    axes.fill_between(curve.index, mean - spread, mean + spread, color=colour, alpha=0.2, lw=0)
