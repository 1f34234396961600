"""The main numbers of a report, as they are printed in the terminal."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from policybench.analysis.bootstrap import Estimate
from policybench.reporting.benchmark import tables

MAX_NOTES_PRINTED = 20


@dataclass(frozen=True)
class ReportSummary:
    page: Path
    finals: pd.DataFrame  # see tables.final_table
    aggregates: pd.DataFrame  # the rows of summary.csv
    notes: list[str]


def print_summary(summary: ReportSummary) -> None:
    finals = summary.finals.set_index("Algorithm").rename_axis(None)
    terminal_width = shutil.get_terminal_size(fallback=(100, 24)).columns
    print(f"{tables.FINAL_CAPTION}\n{finals.to_string(line_width=terminal_width)}\n")
    name_width = max(map(len, finals.index))
    iqms = summary.aggregates[summary.aggregates["metric"] == "iqm"]
    for tasks, rows in iqms.groupby("tasks", sort=False):
        print(f"Normalised IQM (0 is random, 1 the reference) on {tasks}")
        for row in rows.sort_values("estimate", ascending=False, kind="stable").to_dict("records"):
            estimate = tables.with_interval(Estimate(row["estimate"], row["low"], row["high"]))
            print(f"{row['algorithm']:<{name_width}}  {estimate}")
        print()
    for note in summary.notes[:MAX_NOTES_PRINTED]:
        print(f"note: {note}")
    if len(summary.notes) > MAX_NOTES_PRINTED:
        print(f"note: the report lists {len(summary.notes) - MAX_NOTES_PRINTED} more notes.")
    print(f"Report: {summary.page}")
