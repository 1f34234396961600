"""Shows how far a set of jobs has come, and estimates the time left."""

import sys
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from rich import progress as rich_progress
from rich.console import Console

from policybench.experiments.jobs import Job
from policybench.running.messages import Advice, Ending, JobOutcome, Progress
from policybench.storage.longer_runs import describe_hidden, is_longer
from policybench.storage.run_folders import LOG, find_runs, folder_of

MIN_TIMED_STEPS = 100  # the time of fewer is mostly that of the evaluation at step 0


@dataclass
class _Pace:
    """The time that some steps of training took."""

    steps: int = 0
    seconds: float = 0


class _Sighting(NamedTuple):
    step: int
    time: float


class TimeLeft:
    """Estimates the time that the remaining steps will take.

    A step is priced at the pace measured for its algorithm on its task. Until that is known, the
    algorithm's pace on other tasks is used, or failing that, the pace of all runs.
    """

    def __init__(self, jobs: list[Job]) -> None:
        self.steps_left: Counter[tuple[str, str]] = Counter()  # by algorithm and task
        for job in jobs:
            self.steps_left[job.label, job.task] += job.steps
        self._by_algorithm_and_task: dict[tuple[str, str], _Pace] = defaultdict(_Pace)
        self._by_algorithm: dict[str, _Pace] = defaultdict(_Pace)
        self._overall = _Pace()
        self._last_seen: dict[tuple[str, str], _Sighting] = {}  # by job name and experiment

    def reach(self, job: Job, step: int) -> None:
        last, now = self._last_seen.get((job.name, job.experiment)), time.monotonic()
        self._last_seen[job.name, job.experiment] = _Sighting(step, now)
        self.steps_left[job.label, job.task] -= step - (last.step if last else 0)
        if last and step > last.step:
            for pace in self._paces(job.label, job.task):
                pace.steps += step - last.step
                pace.seconds += now - last.time

    def give_up(self, job: Job) -> None:
        last = self._last_seen.get((job.name, job.experiment))
        self.steps_left[job.label, job.task] -= job.steps - (last.step if last else 0)

    def seconds(self) -> float | None:
        """The time that one worker would need, or None before any step has been timed."""
        if not self._overall.steps:
            return None
        total = 0.0
        for (label, task), steps in self.steps_left.items():
            known = (pace for pace in self._paces(label, task) if pace.steps >= MIN_TIMED_STEPS)
            pace = next(known, self._overall)
            total += steps * pace.seconds / pace.steps
        return total

    def _paces(self, label: str, task: str) -> list[_Pace]:
        """From the most specific to the most general."""
        return [self._by_algorithm_and_task[label, task], self._by_algorithm[label], self._overall]


class Display:
    """Prints a line to standard error for each run that ends. A terminal also gets a bar."""

    def __init__(self, jobs: list[Job], workers: int) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        self._time_left, self._workers = TimeLeft(jobs), workers
        self._total, self._ended = len(jobs), 0
        self._steps = self._time_left.steps_left.total()
        self._waited_for: set[str] = set()
        self._advised: set[tuple[str, Advice]] = set()
        self.bar = rich_progress.Progress(
            rich_progress.BarColumn(),
            rich_progress.TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
        )
        self._task = self.bar.add_task("starting", total=self._steps)

    def show(self, job: Job, progress: Progress) -> None:
        if isinstance(progress, int):
            self._time_left.reach(job, progress)
        elif isinstance(progress, Advice):
            self._advise(job, progress)
        elif progress.ending == Ending.BUSY:
            if job.name not in self._waited_for:
                self._waited_for.add(job.name)
                self._console.print(f"{job.name}: another runner has it")
        else:
            self._ended += 1
            if progress.ending == Ending.COMPLETE:
                self._time_left.reach(job, job.steps)
            else:
                self._time_left.give_up(job)
            for advice in progress.advice:
                self._advise(job, advice)
            for note in progress.notes:
                self._console.print(f"{job.name}: {note}")
            self._console.print(f"{job.name}: {progress.ending} ({self._summary()})")
        done = self._steps - self._time_left.steps_left.total()
        self.bar.update(self._task, completed=done, description=self._summary())

    def _advise(self, job: Job, advice: Advice) -> None:
        if (job.algorithm, advice) not in self._advised:
            self._advised.add((job.algorithm, advice))
            self._console.print(f"note: in {job.label}, {advice.text}")

    def _summary(self) -> str:
        summary, seconds = f"{self._ended} of {self._total} runs", self._time_left.seconds()
        if seconds is None or self._ended == self._total:
            return summary
        workers = min(self._workers, self._total - self._ended)
        return f"{summary}, about {timedelta(seconds=round(seconds / workers))} left"


def say_what_is_hidden(jobs: list[Job], results: Path) -> None:
    """Name the longer runs that these jobs are about to supersede."""
    budgets = {folder_of(job, results).parent.parent: job.steps for job in jobs}
    hidden = [
        run
        for cell, steps in budgets.items()
        if cell.is_dir()
        for run in find_runs(cell)
        if not run.superseded and is_longer(run, steps)
    ]
    for sentence in describe_hidden(hidden, Path()):
        print(f"note: {sentence}", file=sys.stderr)


def say_failed(job: Job, outcome: JobOutcome, folder: Path) -> None:
    print(f"FAILED {job.name}: {outcome.error} (log: {folder / LOG})", file=sys.stderr)


def say_stopped() -> None:
    print("stopped; the same command goes on from here", file=sys.stderr)
