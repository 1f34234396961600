"""What a run's folder shows of its training: the logged metrics, and the training episodes."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from policybench.storage.records import RunRecord
from policybench.storage.run_results import Floats, RunResult


class LoggedSeries(NamedTuple):
    steps: Floats
    values: Floats


class TrainingEpisodes(NamedTuple):
    returns: Floats
    lengths: Floats


@dataclass(frozen=True)
class RunLog:
    """A table that is missing or damaged counts as empty, as it is before a run first writes it."""

    run: RunResult
    record: RunRecord
    folder: Path

    @cached_property
    def metrics(self) -> dict[str, LoggedSeries]:
        """Each column of metrics.csv, at the steps where it has a finite value."""
        columns = _read_columns(self.folder / "metrics.csv")
        steps = columns.pop("step", None)
        if steps is None:
            return {}
        return {
            name: LoggedSeries(steps[known], values[known])
            for name, values in columns.items()
            if (known := np.isfinite(steps) & np.isfinite(values)).any()
        }

    @cached_property
    def episodes(self) -> TrainingEpisodes:
        """A run that is training has written these only up to its last checkpoint."""
        try:
            table = pd.read_csv(self.folder / "episodes.csv", usecols=["return", "length"])
            table = table.astype(float).dropna()
        except (OSError, ValueError):
            return TrainingEpisodes(np.empty(0), np.empty(0))
        return TrainingEpisodes(table["return"].to_numpy(), table["length"].to_numpy())


def logs_of(runs: Iterable[RunResult]) -> list[RunLog]:
    """The logs of those runs that were read from run folders. Other sources keep none."""
    return [
        RunLog(run, run.provenance, run.folder)
        for run in runs
        if run.folder and isinstance(run.provenance, RunRecord)
    ]


def _read_columns(path: Path) -> dict[str, Floats]:
    try:
        table = pd.read_csv(path, dtype=float)
    except (OSError, ValueError):
        return {}
    return {name: table[name].to_numpy() for name in table.columns}
