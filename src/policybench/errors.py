"""The errors that a user sees as one line, without a traceback."""

import difflib
from collections.abc import Iterable

MAX_NAMES_LISTED = 15


class UsageError(Exception):
    """Bad usage or input. The message names the cause and the fix; the exit code is 2."""


class TrainingError(Exception):
    """A run cannot go on. The message names the step and the cause; the exit code is 1."""


class UnknownName(UsageError):
    """Whoever knows more valid names can catch this, and suggest one of those."""

    def __init__(self, message: str, kind: str = "", name: str = "") -> None:
        super().__init__(message)
        self.kind, self.name = kind, name


def unknown(kind: str, name: str, valid: Iterable[str]) -> UnknownName:
    """The error for a name that does not exist. It suggests the nearest name that does."""
    by_lower_case = {option.lower(): option for option in valid}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0)
    hint = f"; the nearest is {by_lower_case[nearest[0]]!r}" if nearest else ""
    if 1 < len(by_lower_case) <= MAX_NAMES_LISTED:
        hint += f" (valid: {', '.join(by_lower_case.values())})"
    return UnknownName(f"unknown {kind} {name!r}{hint}", kind, name)
