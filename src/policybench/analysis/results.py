"""A set of results, whatever it was read from."""

from dataclasses import dataclass, field

import pandas as pd

RUN_KEY = ["algorithm", "task", "seed"]


@dataclass(frozen=True)
class Results:
    # One row per evaluation of a complete run: algorithm, task, seed, step, return, cpu_seconds
    # (NaN where unknown).
    scores: pd.DataFrame
    # One row per run, complete or not: algorithm, task, seed, status ("complete" or why not),
    # steps (the budget), returns ("evaluation" or "training"), record (run.json, or {}).
    runs: pd.DataFrame
    # What a reader must be told: runs left out, and why.
    notes: list[str] = field(default_factory=list)
