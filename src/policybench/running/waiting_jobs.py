"""The queue of jobs that have not started."""

import time
from collections import deque
from collections.abc import Iterable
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

    def take(self) -> Job | None:
        """The next job, or None if no job may start yet."""
        if self._queue and self._queue[0].not_before <= time.monotonic():
            return self._queue.popleft().job
        return None

    def retry_first(self, job: Job) -> None:
        self._queue.appendleft(_Waiting(job))

    def retry_later(self, job: Job) -> None:
        self._queue.append(_Waiting(job, not_before=time.monotonic() + RETRY_SECONDS))
