"""What a check can find."""

from enum import StrEnum
from typing import NamedTuple


class CheckStatus(StrEnum):
    PASS = "pass"
    FAIL = "FAIL"
    SKIP = "skip"


class CheckResult(NamedTuple):
    check: str
    actions: str
    status: CheckStatus
    detail: str


class Failed(Exception):
    """A check failed. The message says what it found, and a cause if the evidence points to one."""

    def __init__(self, found: str, cause: str | None = None) -> None:
        super().__init__(f"{found}. Likely cause: {cause}" if cause else found)
        self.found, self.cause = found, cause


class Skipped(Exception):
    """A check does not apply. The message says why."""
