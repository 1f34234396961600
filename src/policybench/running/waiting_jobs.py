"""The queue of jobs that have not started."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from policybench.experiments.jobs import Job

RETRY_SECONDS = 2


class _Waiting(NamedTuple):
    job: Job
    not_before: float = 0  # on the monotonic clock


class WaitingJobs:
    def __init__(self, jobs: Iterable[Job]) -> None:
        self._queue = deque(_Waiting(job) for job in jobs)

    def __len__(self) -> int:
        return len(self._queue)

    def take(self, suitable: Callable[[Job], bool] = lambda job: True) -> Job | None:
        """The first suitable job that may start now, or None if there is none."""
        now = time.monotonic()
        for position, waiting in enumerate(self._queue):
            if waiting.not_before <= now and suitable(waiting.job):
                del self._queue[position]
                return waiting.job
        return None

    def retry_first(self, job: Job) -> None:
        self._queue.appendleft(_Waiting(job))

    def retry_later(self, job: Job) -> None:
        self._queue.append(_Waiting(job, not_before=time.monotonic() + RETRY_SECONDS))
