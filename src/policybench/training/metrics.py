"""Averages what an algorithm logs into a bounded number of rows."""

import math
from collections.abc import Mapping
from typing import Any

from policybench.errors import TrainingError


class Metrics:
    def __init__(self) -> None:
        self.rows: list[dict[str, float]] = []
        self._totals: dict[str, list[float]] = {}  # name: [sum, count] since the last row

    def add(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            if not math.isfinite(value):
                raise TrainingError(f"{name} is {value}")
            total = self._totals.setdefault(name, [0.0, 0])
            total[0] += value
            total[1] += 1

    def end_row(self, step: int) -> None:
        if self._totals:
            means = {name: total / count for name, (total, count) in self._totals.items()}
            self.rows.append({"step": step} | means)
            self._totals = {}

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows, "totals": self._totals}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rows, self._totals = state["rows"], state["totals"]
