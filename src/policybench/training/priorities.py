"""Draws rows of a buffer in proportion to their priorities (Schaul et al., 2016)."""

import numpy as np
from torch import Tensor

from policybench.errors import TrainingError
from policybench.training.spaces import Array


class Priorities:
    """A sum tree: node i holds the sum of nodes 2i and 2i + 1, and the leaves are the priorities.

    It grows with the rows in use. Sums are always formed anew, so no rounding error builds up.
    """

    def __init__(self) -> None:
        self.greatest = 1.0  # of all priorities so far; a new row gets it
        self._leaves = 1  # a power of two, which is also the node of row 0
        self._nodes = np.zeros(2)

    def add(self, row: int) -> None:
        while row >= self._leaves:
            self._double()
        nodes, node = self._nodes, self._leaves + row
        nodes[node] = self.greatest
        while node := node // 2:
            nodes[node] = nodes[2 * node] + nodes[2 * node + 1]

    def update(self, rows: Array, priorities: Array | Tensor) -> None:
        if isinstance(priorities, Tensor):
            priorities = priorities.detach().cpu().numpy()
        rows, priorities = np.asarray(rows), np.asarray(priorities)
        if rows.min() < 0 or rows.max() >= self._leaves or not self._of(rows).all():
            raise TrainingError("a priority was given for a row that has not been added")
        if not (np.isfinite(priorities) & (priorities > 0)).all():
            raise TrainingError("a priority is not a positive, finite number")
        self.greatest = max(self.greatest, float(priorities.max()))
        nodes, changed = self._nodes, self._leaves + rows
        nodes[changed] = priorities
        for _ in range(self._depth):
            changed = changed // 2
            nodes[changed] = nodes[2 * changed] + nodes[2 * changed + 1]

    def recompute_greatest(self) -> None:
        """Forget the priorities that have been replaced."""
        self.greatest = float(self._nodes[self._leaves :].max()) or 1.0

    def draw(self, source: np.random.Generator, count: int) -> Array:
        """Independent draws, so a row may come twice."""
        nodes, chosen = self._nodes, np.ones(count, np.int64)
        mass = source.random(count) * nodes[1]
        for _ in range(self._depth):
            left = nodes[2 * chosen]
            # Rounding must not lead past the last row in use.
            goes_right = (mass >= left) & (nodes[2 * chosen + 1] > 0)
            mass -= np.where(goes_right, left, 0)
            chosen = 2 * chosen + goes_right
        return chosen - self._leaves

    def importance_weights(self, rows: Array, beta: float) -> Array:
        """P(row)^−β, scaled so that the largest among these rows is 1."""
        priorities = self._of(rows)
        weights: Array = ((priorities.min() / priorities) ** beta).astype(np.float32)
        return weights

    def _of(self, rows: Array) -> Array:
        priorities: Array = self._nodes[self._leaves + rows]
        return priorities

    @property
    def _depth(self) -> int:
        return self._leaves.bit_length() - 1

    def _double(self) -> None:
        """The tree becomes the left half of a new one."""
        old, new = self._nodes, np.zeros(4 * self._leaves)
        for width in (2**level for level in range(self._depth + 1)):
            new[2 * width : 3 * width] = old[width : 2 * width]
        new[1] = old[1]
        self._nodes, self._leaves = new, 2 * self._leaves
