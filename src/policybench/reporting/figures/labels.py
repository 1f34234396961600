"""Names and ticks on the axes of figures."""

import textwrap

from matplotlib.ticker import MaxNLocator

from policybench.reporting.escaping import for_figure

LETTERS_PER_INCH = 16.5  # on average, in the theme's font
MAX_LABEL_LETTERS = 45


def wrapped_label(name: str, letters: int = MAX_LABEL_LETTERS) -> str:
    """A name as a figure shows it, in lines of at most this many letters."""
    return for_figure(textwrap.fill(name, letters))


def round_ticks(intervals: int) -> MaxNLocator:
    """Ticks at round numbers, which divide an axis into at most this many intervals."""
    return MaxNLocator(intervals, steps=[1, 2, 2.5, 5, 10])
