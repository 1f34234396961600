"""What we know of a Dask cluster's workers, and how we ask an adaptive cluster for more."""

import logging
import sys
import uuid
from typing import Any

from policybench.errors import UsageError
from policybench.experiments.jobs import Job
from policybench.running import remote
from policybench.running.messages import Execution


def new_task_key() -> str:
    """Dask expects tasks whose keys start with the same word to take equally long."""
    return f"policybench-{uuid.uuid4().int}"


class ClusterWorkers:
    """Follows the workers as they come and go, and accepts those that can run our jobs."""

    def __init__(self, client: Any, jobs: list[Job], execution: Execution) -> None:
        self.threads: dict[str, int] = {}  # of each accepted worker that is connected
        self._client, self._execution = client, execution
        self._one_job_per_experiment = [
            remote.PlannedJob(job, job.inputs_in(job.journal, sys.path).for_another_machine())
            for job in {job.experiment: job for job in jobs}.values()
        ]
        self._refusals: dict[str, str | None] = {}  # by worker; None for one that is accepted
        self._ever_accepted = False
        self._said_waiting = False

    def survey(self) -> None:
        connected: dict[str, int] = self._client.nthreads()
        # A worker that comes back under an old address is asked again.
        self._refusals = {w: why for w, why in self._refusals.items() if w in connected}
        if newcomers := [worker for worker in connected if worker not in self._refusals]:
            self._ask(newcomers)
        accepted = [worker for worker, refusal in self._refusals.items() if refusal is None]
        self.threads = {worker: connected[worker] for worker in accepted}
        self._ever_accepted |= bool(accepted)
        # Once a worker has been accepted, another like it may come to take its place.
        if connected and len(self._refusals) == len(connected) and not self._ever_accepted:
            raise UsageError(f"every worker is refused: {next(iter(self._refusals.values()))}")
        if not accepted and not self._said_waiting:
            logging.warning("waiting for a worker to join the cluster")
        self._said_waiting = not accepted

    def _ask(self, newcomers: list[str]) -> None:
        answers = self._client.run(
            remote.refusal,
            self._one_job_per_experiment,
            self._execution,
            workers=newcomers,
            on_error="return",
        )
        for worker, answer in answers.items():
            if isinstance(answer, OSError):
                continue  # it has just left
            self._refusals[worker] = None if answer is None else str(answer)
            if answer is not None:
                logging.warning("the worker %s is refused: %s", worker, answer)

    def shut_down_in_order(self, worker: str) -> bool:
        """Whether a worker that has left was retired, or said that it was closing."""
        for _, event in reversed(self._client.get_events(worker)):
            if event.get("action") == "add-worker":
                break  # anything earlier concerns another worker that had this address
            if event.get("action") == "closing-worker" or event.get("expected"):
                return True
        return False


class Placeholders:
    """Shows the scheduler how many jobs are waiting, so that an adaptive cluster can grow.

    Such a cluster starts workers only for tasks that were submitted, but we submit a job only when
    we have chosen its worker. So each waiting job is stood in for by a task that never runs,
    because it needs a resource that no worker has.
    """

    def __init__(self, client: Any) -> None:
        self._client = client
        self._futures: list[Any] = []

    def keep(self, count: int) -> None:
        # A scheduler with a `no-workers-timeout` ends such tasks after a while.
        pending = [future for future in self._futures if not future.done()]
        if keys := [new_task_key() for _ in range(count - len(pending))]:
            pending += self._client.map(len, keys, key=keys, resources={"policybench-waiting": 1})
        for surplus in pending[count:]:
            surplus.release()
        self._futures = pending[:count]
