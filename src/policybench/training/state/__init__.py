"""Saves all that an algorithm carries from one iteration to the next, and restores it.

A resumed run first executes `train` up to its loop, which builds the same objects as before. We
call those the originals, and number them. A checkpoint describes every object that the loop can
still reach: an original by its number and present content, and any other by its class and content.
Restoring refills the originals in place and builds the others, without running code from the file.
"""

from policybench.training.state.errors import CannotRestore, CannotSave
from policybench.training.state.loop import Loop

__all__ = ["CannotRestore", "CannotSave", "Loop"]
