"""The backend that runs jobs on a Dask cluster.

Jobs and results travel as messages, so the machines need no shared disk. The code that the
workers run is in remote.py.
"""

import importlib.util
import logging
import time
from collections import Counter
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

from filelock import BaseFileLock, Timeout

from policybench.errors import UsageError
from policybench.experiments.jobs import Job
from policybench.files import replacing
from policybench.running import remote
from policybench.running.local import POLL_SECONDS
from policybench.running.messages import Ending, Execution, JobOutcome, News, Progress
from policybench.running.waiting_jobs import WaitingJobs
from policybench.storage import run_folders
from policybench.storage.records import RunRecord, Status, description_of, write_record
from policybench.storage.run_folders import folder_of

CONNECT_SECONDS = 10
MAX_ATTEMPTS = 3


class Cluster:
    """A backend for `run_jobs`. Without TLS files, Dask's own configuration applies."""

    def __init__(self, address: str, ca_file: Path | None, cert: Path | None, key: Path | None):
        if importlib.util.find_spec("distributed") is None:
            raise UsageError("--scheduler needs Dask: install policybench with its cluster extra")
        self._address = address
        files = {"tls_ca_file": ca_file, "tls_client_cert": cert, "tls_client_key": key}
        self._tls = {name: str(path) for name, path in files.items() if path}

    def __call__(
        self, jobs: list[Job], results: Path, workers: int, execution: Execution, stop: Event
    ) -> Generator[News, None, None]:
        with (
            self._connect() as client,
            closing(_Dispatcher(client, jobs, results, execution)) as dispatcher,
        ):
            while dispatcher.busy and not stop.is_set():
                yield from dispatcher.submit()
                yield from dispatcher.collect()
                time.sleep(POLL_SECONDS)

    def _connect(self) -> Any:
        distributed: Any = importlib.import_module("distributed")
        try:
            encrypted = {"require_encryption": True} if self._tls else {}
            security = distributed.Security(**self._tls, **encrypted)
            return distributed.Client(self._address, security=security, timeout=CONNECT_SECONDS)
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            raise UsageError(f"cannot reach the scheduler at {self._address}: {error}") from None


class _Submitted(NamedTuple):
    job: Job
    worker: str
    lock: BaseFileLock  # on the run's folder here, held until its result has come back


class _Dispatcher:
    """Keeps one job on each thread of each worker that has our code and libraries."""

    def __init__(self, client: Any, jobs: list[Job], results: Path, execution: Execution) -> None:
        self._client, self._results, self._execution = client, results, execution
        self._waiting = WaitingJobs(jobs)
        self._one_job_per_experiment = list({job.experiment: job for job in jobs}.values())
        self._submitted: dict[Any, _Submitted] = {}  # by Dask's future
        self._refusals: dict[str, str | None] = {}  # by worker; None for one that is accepted
        self._lost_attempts: Counter[Path] = Counter()  # by the run's folder
        self._threads: dict[str, int] = {}  # of each accepted worker that is connected
        self._said_idle = False

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._submitted)

    def submit(self) -> Generator[News, None, None]:
        self._survey_workers()
        for worker in self._threads:
            while self._has_free_thread(worker) and (job := self._waiting.take()):
                yield News(job, self._start(job, worker))

    def _has_free_thread(self, worker: str) -> bool:
        taken = sum(submitted.worker == worker for submitted in self._submitted.values())
        return taken < self._threads[worker]

    def _survey_workers(self) -> None:
        """Ask each new worker whether it has our code, and note which workers are usable."""
        workers = self._client.nthreads()
        for worker in workers.keys() - self._refusals.keys():
            answers = self._client.run(
                remote.refusal, self._one_job_per_experiment, workers=[worker], on_error="return"
            )
            if isinstance(answer := answers.get(worker), OSError):
                continue  # it has just left
            self._refusals[worker] = None if answer is None else str(answer)
            if answer is not None:
                logging.warning("the worker %s is refused: %s", worker, answer)
        accepted = {worker for worker, refusal in self._refusals.items() if refusal is None}
        self._threads = {worker: count for worker, count in workers.items() if worker in accepted}
        if workers and all(self._refusals.get(worker) for worker in workers):
            raise UsageError(f"every worker is refused: {self._refusals[next(iter(workers))]}")
        if not workers and not self._said_idle:
            logging.warning("waiting for a worker to join the cluster")
        self._said_idle = not workers

    def _start(self, job: Job, worker: str) -> Progress:
        """Returns step 0 if the job was sent to the worker, and otherwise the reason why not."""
        folder = folder_of(job, self._results)
        folder.mkdir(parents=True, exist_ok=True)
        lock = run_folders.lock(folder)
        try:
            lock.acquire()
        except Timeout:
            self._waiting.retry_later(job)
            return JobOutcome(Ending.BUSY)
        if run_folders.is_complete(folder):
            lock.release()
            return JobOutcome(Ending.COMPLETE)
        write_record(folder, RunRecord(status=Status.RUNNING, step=0, **description_of(job)))
        future = self._client.submit(remote.run, job, self._execution, workers=[worker], pure=False)
        self._submitted[future] = _Submitted(job, worker, lock)
        return 0

    def collect(self) -> Generator[News, None, None]:
        for future, (job, worker, lock) in list(self._submitted.items()):
            worker_alive = worker in self._threads
            if worker_alive and not future.done():
                continue
            del self._submitted[future]
            try:
                outcome = self._fetch(future, job, worker_alive)
            finally:
                lock.release()
            future.cancel()
            if outcome.ending == Ending.INTERRUPTED:
                self._waiting.retry_first(job)
            else:
                yield News(job, outcome)

    def _fetch(self, future: Any, job: Job, worker_alive: bool) -> JobOutcome:
        """Write a finished job's files into its folder here."""
        folder = folder_of(job, self._results)
        try:
            if not worker_alive:
                raise TimeoutError("its worker left")
            result: remote.RemoteResult = future.result(timeout=60)
        except Exception as error:
            self._lost_attempts[folder] += 1
            if worker_alive and self._lost_attempts[folder] >= MAX_ATTEMPTS:
                return JobOutcome(Ending.FAILED, f"on the cluster: {error!r}")
            return JobOutcome(Ending.INTERRUPTED)
        try:
            for name in (*run_folders.OUTPUTS, run_folders.LOG):
                if name in result.files:
                    with replacing(folder / name) as file:
                        file.write(result.files[name])
            if result.record:  # written last, because it is what says that the run is complete
                write_record(folder, replace(result.record, **description_of(job)))
        except OSError as error:
            return JobOutcome(Ending.FAILED, f"cannot write to {folder}: {error.strerror}")
        (folder / run_folders.CHECKPOINT).unlink(missing_ok=True)
        return result.outcome

    def close(self) -> None:
        """Tell the workers to stop our jobs, because Dask cannot cancel a task that has started."""
        try:
            if self._submitted:
                keys = [remote.key(submitted.job) for submitted in self._submitted.values()]
                self._client.run(remote.stop, keys, on_error="ignore")
        finally:
            for submitted in self._submitted.values():
                submitted.lock.release()
