"""The scores of one run, in the form that a baseline stores and every reader returns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from policybench.storage.records import Provenance, Status

Floats = NDArray[np.float64]

CURVE_COLUMNS = ["step", "return", "cpu_seconds"]
NO_CURVE = np.empty((0, len(CURVE_COLUMNS)))


@dataclass(frozen=True)
class RunResult:
    algorithm: str  # the name in reports
    task: str
    seed: int
    steps: int  # the budget
    curve: Floats  # a row of CURVE_COLUMNS for each evaluation, by rising step
    status: Status = Status.COMPLETE
    status_text: str = "complete"  # the status for a reader, such as "failed at step 5 of 10"
    returns: str = "evaluation"  # or "training", for the returns of training episodes
    provenance: Provenance | None = None  # None for results that policybench did not make

    @property
    def key(self) -> tuple[str, str, int]:
        return self.algorithm, self.task, self.seed

    @property
    def experiment(self) -> str | None:
        return self.provenance.experiment if self.provenance else None


def untimed_curve(steps: Floats, returns: Floats) -> Floats:
    """A curve whose CPU times are unknown."""
    return np.column_stack([steps, returns, np.full(len(steps), np.nan)])
