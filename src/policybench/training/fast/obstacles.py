"""The reasons why an update runs in plain PyTorch, worded for its author."""

import sys
from pathlib import Path
from types import FrameType
from typing import NamedTuple

from policybench.training.fast.objects import is_users_module


class Obstacle(NamedTuple):
    cause: str  # completes "the update ...", as in "changes agent.steps"
    remedy: str
    place: str | None = None  # such as "mine.py, line 12"

    def sentence(self, update: str) -> str:
        where = f" ({self.place})" if self.place else ""
        return (
            f"{update} runs in plain PyTorch, which is slower, because it {self.cause}{where}. "
            f"To have it replayed, {self.remedy}."
        )


def users_line(frame: FrameType | None = None) -> str | None:
    """The line of the algorithm's own code that is running, beneath any calls into libraries."""
    frame = frame or sys._getframe()
    while frame and not is_users_module(frame.f_globals):
        frame = frame.f_back
    return place_of(frame.f_code.co_filename, frame.f_lineno) if frame else None


def running_library_layer() -> str | None:
    """The name of the library's layer that is running, if no code of the user's runs inside it."""
    frame: FrameType | None = sys._getframe()
    while frame and not is_users_module(frame.f_globals):
        if frame.f_code.co_name == "forward":
            return type(frame.f_locals.get("self")).__name__
        frame = frame.f_back
    return None


def place_of(file: str, line: int) -> str:
    return f"{Path(file).name}, line {line}"
