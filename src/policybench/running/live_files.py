"""Keeps the files that `status`, `report` and TensorBoard read up to date while a run trains."""

import time
from contextlib import suppress
from pathlib import Path

from policybench.storage.live_progress import LiveProgress, write_progress
from policybench.storage.run_folders import PROGRESS
from policybench.storage.run_tables import LIVE_TABLES, write_live_tables
from policybench.training.run import Run

LIVE_FILES = (*LIVE_TABLES, PROGRESS)
REFRESH_SECONDS = 2.0


class LiveFiles:
    def __init__(self, folder: Path, run: Run) -> None:
        self._folder, self._run = folder, run
        self._first_step, self._started_at = 0, 0.0
        self._due_at = 0.0
        self._row_counts = (0, 0)

    def refresh_if_due(self) -> None:
        run, now = self._run, time.monotonic()
        if now < self._due_at:
            return
        if not self._due_at:  # the pace is timed from here, after the first evaluation
            self._first_step, self._started_at = run.task_steps, now
        self._due_at = now + REFRESH_SECONDS
        taken, left = run.task_steps - self._first_step, run.budget.task_steps - run.task_steps
        seconds_left = left * (now - self._started_at) / taken if taken else None
        row_counts = (len(run.scoreboard.rows), len(run.metrics.rows))
        with suppress(OSError):  # the next checkpoint reports a full disk
            if row_counts != self._row_counts:
                write_live_tables(self._folder, run)
                self._row_counts = row_counts
            write_progress(self._folder, LiveProgress(run.task_steps, seconds_left))
