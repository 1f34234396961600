"""Compares two independent computations of the same quantity."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

TOLERANCE = 1e-8


class Equality(NamedTuple):
    """A statement, with two numbers or arrays that are equal if it is true."""

    statement: str
    left: ArrayLike
    right: ArrayLike


def largest_errors(equalities: Iterable[Equality]) -> dict[str, float]:
    """Returns the largest difference between the sides of each statement, over all its cases."""
    errors = defaultdict(list)
    for statement, left, right in equalities:
        errors[statement].append(np.abs(np.subtract(left, right)).max())
    return {statement: float(np.max(cases)) for statement, cases in errors.items()}


def holds(error: float) -> bool:
    """Says whether an error is small enough to be rounding. An error of NaN is not."""
    return error < TOLERANCE


def failures(errors: Mapping[str, float]) -> list[str]:
    """Returns the statements that do not hold."""
    return [statement for statement, error in errors.items() if not holds(error)]
