"""Decides when a run that keeps losing its worker on a cluster has failed.

A worker's death does not say which of its runs caused it, or whether any did. So a run fails only
after it has been present at several deaths, and alone on the worker at the last of them.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from policybench.experiments.jobs import Job

DEATHS_BEFORE_ISOLATION = 2
# Workers that shut down in good order are not the run's fault, but if none stays long enough for
# it to get further, then trying again would go on for ever.
MAX_SHUTDOWNS = 10
# A run can outlive the worker that it kills, save, and so get a little further with each death.
# Progress therefore makes up for a death only if the attempt had lasted this long.
LONG_ATTEMPT_SECONDS = 300


@dataclass
class _Losses:
    """The lost attempts that count against one run."""

    first_step: int = 0  # the latest step from which an attempt has started
    last_seconds: float = 0  # how long the last attempt lasted
    deaths: list[str] = field(default_factory=list)  # the address of each worker that died
    shutdowns: int = 0
    excused: bool = False  # whether deaths have already been put down to another run


class LostAttempts:
    def __init__(self) -> None:
        self._losses: dict[tuple[str, str], _Losses] = defaultdict(_Losses)

    def note_attempt(self, job: Job, first_step: int, seconds: float) -> None:
        """A later first step shows that the attempt before this one got further and was saved."""
        losses = self._losses[_key(job)]
        if first_step > losses.first_step:
            losses.first_step, losses.shutdowns = first_step, 0
            if losses.last_seconds >= LONG_ATTEMPT_SECONDS:
                losses.deaths = []
        losses.last_seconds = seconds

    def needs_own_worker(self, job: Job) -> bool:
        """Whether this would be the run's last try."""
        losses = self._losses[_key(job)]
        one_shutdown_left = losses.shutdowns >= MAX_SHUTDOWNS - 1
        return len(losses.deaths) >= DEATHS_BEFORE_ISOLATION or one_shutdown_left

    def note_death(self, job: Job, worker: str, cause: str, was_alone: bool) -> str | None:
        """Returns the reason why the run has now failed, or None if it gets another try."""
        deaths = self._losses[_key(job)].deaths
        deaths.append(worker)
        if not was_alone or len(deaths) <= DEATHS_BEFORE_ISOLATION:
            return None
        self._excuse_bystanders(set(deaths))
        return f"{cause}; {len(deaths)} tries in a row were lost, the last on a worker of its own"

    def _excuse_bystanders(self, explained: set[str]) -> None:
        """Deaths that a failed run explains no longer count against the runs that were beside it.

        Each run is excused only once, because all the seeds of an experiment may kill workers.
        """
        for losses in self._losses.values():
            if not losses.excused and explained.intersection(losses.deaths):
                losses.deaths = [worker for worker in losses.deaths if worker not in explained]
                losses.excused = True

    def note_shutdown(self, job: Job) -> str | None:
        """Returns the reason why the run has now failed, or None if it gets another try."""
        losses = self._losses[_key(job)]
        losses.shutdowns += 1
        if losses.shutdowns < MAX_SHUTDOWNS:
            return None
        return (
            f"it was stopped on {losses.shutdowns} workers in a row without getting further; "
            "let workers live longer, or give them a shared POLICYBENCH_CACHE to resume from"
        )


def _key(job: Job) -> tuple[str, str]:
    return job.name, job.experiment
