"""Argument types that the commands share."""

import argparse


def count(text: str) -> int:
    """A whole number from 1 up; `1e6` is one."""
    return _whole_number(text, minimum=1)


def index(text: str) -> int:
    """A whole number from 0 up."""
    return _whole_number(text, minimum=0)


def _whole_number(text: str, minimum: int) -> int:
    try:
        number = float(text)
    except ValueError:
        number = float("nan")
    if not number.is_integer() or not minimum <= number < 2**53:
        raise argparse.ArgumentTypeError(f"needs a whole number from {minimum} up, not {text!r}")
    return int(number)
