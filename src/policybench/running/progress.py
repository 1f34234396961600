"""Shows how far a set of jobs has come, and estimates the time left."""

import sys
import time
from collections import Counter, defaultdict
from datetime import timedelta
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from policybench.running.jobs import Job, Outcome
from policybench.running.store import LOG

Cell = tuple[str, str]


class Estimate:
    """Prices the steps left by the pace of their cell, or else their algorithm, or else all."""

    def __init__(self, jobs: list[Job]) -> None:
        self.left: Counter[Cell] = Counter()
        for job in jobs:
            self.left[job.label, job.task] += job.steps
        self._seconds: dict[object, float] = defaultdict(float)
        self._steps: dict[object, int] = Counter()
        self._last: dict[str, tuple[int, float]] = {}

    def reach(self, job: Job, step: int) -> None:
        cell, now = (job.label, job.task), time.monotonic()
        before, then = self._last.get(job.name + job.experiment, (0, None))
        self._last[job.name + job.experiment] = step, now
        self.left[cell] -= step - before
        if then is not None and step > before:
            for scope in (cell, job.label, None):
                self._seconds[scope] += now - then
                self._steps[scope] += step - before

    def give_up(self, job: Job) -> None:
        before, _ = self._last.get(job.name + job.experiment, (0, None))
        self.left[job.label, job.task] -= job.steps - before

    def seconds_left(self) -> float | None:
        """Of one worker's time."""
        if not self._steps[None]:
            return None
        total = 0.0
        for cell, steps in self.left.items():
            scope = next(scope for scope in (cell, cell[0], None) if self._steps[scope])
            total += steps * self._seconds[scope] / self._steps[scope]
        return total


class Display:
    """A line for each run that ends, above a bar if this is a terminal. All on standard error."""

    def __init__(self, jobs: list[Job], workers: int) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        self._estimate, self._workers = Estimate(jobs), workers
        self._total, self._ended = len(jobs), 0
        self._steps = self._estimate.left.total()
        self._waited_for: set[str] = set()
        self.bar = Progress(
            BarColumn(),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._task = self.bar.add_task("starting", total=self._steps)

    def show(self, job: Job, news: int | Outcome) -> None:
        if isinstance(news, int):
            self._estimate.reach(job, news)
        elif news.status == "busy":
            if job.name not in self._waited_for:
                self._waited_for.add(job.name)
                self._console.print(f"{job.name}: another runner has it")
        else:
            self._ended += 1
            if news.status == "complete":
                self._estimate.reach(job, job.steps)
            else:
                self._estimate.give_up(job)
            for note in news.notes:
                self._console.print(f"{job.name}: {note}")
            self._console.print(f"{job.name}: {news.status} ({self._summary()})")
        done = self._steps - self._estimate.left.total()
        self.bar.update(self._task, completed=done, description=self._summary())

    def _summary(self) -> str:
        summary, seconds = f"{self._ended} of {self._total} runs", self._estimate.seconds_left()
        if seconds is None or self._ended == self._total:
            return summary
        workers = min(self._workers, self._total - self._ended)
        return f"{summary}, about {timedelta(seconds=round(seconds / workers))} left"


def say_failed(job: Job, outcome: Outcome, folder: Path) -> None:
    print(f"FAILED {job.name}: {outcome.error} (log: {folder / LOG})", file=sys.stderr)


def say_stopped() -> None:
    print("stopped; the same command goes on from here", file=sys.stderr)
