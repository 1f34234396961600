"""Writes numbers and lists as the report's text and tables show them."""

from collections.abc import Iterable

from policybench.theory.checks.equalities import TOLERANCE, holds
from policybench.theory.estimation.measurement import GradientMeasurement


def number(value: float) -> str:
    """Returns three significant digits, or a whole number for values from 100 up to 1e9."""
    return with_minus_sign(f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}")


def with_minus_sign(digits: str) -> str:
    """Replaces the hyphens that Python writes in numbers with true minus signs."""
    return digits.replace("-", "−")


def listed(items: Iterable[object]) -> str:
    """Returns one or more items in the form "1, 2 and 3"."""
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def exact_error(error: float) -> str:
    """Returns the table cell for an exact check, which shows the error only if the check fails.

    The error of a check that passes is rounding, which would make reports differ between machines.
    """
    return f"< {TOLERANCE:g}" if holds(error) else f"{error:.1e} FAILS"


def sampled_variance(found: GradientMeasurement) -> str:
    return f"{number(found.variance)} ± {found.variance_margin:.2g}"
