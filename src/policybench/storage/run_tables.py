"""Writes a run's tables. They hold no clock times, so equal runs give equal bytes."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from policybench.files import write_text
from policybench.training.run import Run


def write_tables(folder: Path, run: Run) -> None:
    rows = run.environments.finished_episodes()
    _write(folder / "episodes.csv", ["step", "return", "length"], rows)
    _write_named(folder / "evaluations.csv", ["step", "return"], run.evaluations)
    _write_named(folder / "metrics.csv", ["step"], run.metrics.rows)


def _write_named(path: Path, first: list[str], rows: list[dict[str, float]]) -> None:
    columns = list(dict.fromkeys([*first, *(name for row in rows for name in row)]))
    _write(path, columns, ([row.get(name) for name in columns] for row in rows))


def _write(path: Path, columns: list[str], rows: Iterable[Sequence[Any]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(rows)
    write_text(path, text.getvalue())
