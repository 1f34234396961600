"""Writes a table as Markdown, LaTeX or CSV, and a list as words."""

from collections.abc import Callable, Sequence

import pandas as pd

from policybench.reporting.escaping import for_latex, for_markdown, for_spreadsheet


def as_markdown(table: pd.DataFrame) -> str:
    header, *body = _escaped_rows(table, for_markdown)
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *body])


def as_latex(table: pd.DataFrame, caption: str) -> str:
    """A `tabular` that needs no package, to be included in a paper's own `table` environment."""
    header, *body = (" & ".join(row) + r" \\" for row in _escaped_rows(table, for_latex))
    begin = rf"\begin{{tabular}}{{l{'r' * (table.shape[1] - 1)}}}"
    comment = f"% {for_latex(caption)}"
    lines = [comment, begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def as_csv(table: pd.DataFrame) -> str:
    safe = table.map(lambda cell: for_spreadsheet(cell) if isinstance(cell, str) else cell)
    return safe.to_csv(index=False, float_format="%.8g", lineterminator="\n")


def _escaped_rows(table: pd.DataFrame, escape: Callable[[str], str]) -> list[list[str]]:
    """The header and then each row, as escaped text."""
    rows = [tuple(table.columns), *table.itertuples(index=False)]
    return [[escape(str(cell)) for cell in row] for row in rows]


def listed(items: Sequence[str]) -> str:
    """The items as 'a, b and c'."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def listed_or_counted(items: Sequence[str], plural: str, limit: int = 4) -> str:
    """The items as 'a, b and c', or as '9 tasks' if there are more than `limit`."""
    return listed(items) if len(items) <= limit else f"{len(items)} {plural}"
