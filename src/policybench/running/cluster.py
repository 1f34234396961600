"""The backend that runs jobs on a Dask cluster.

Jobs and results travel as messages, so the machines need no shared disk. The code that the
workers run is in remote.py.
"""

import importlib.util
import logging
import time
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

from filelock import BaseFileLock, Timeout

from policybench.errors import UsageError
from policybench.experiments.changes import InputCheck, in_brief
from policybench.experiments.jobs import Job
from policybench.files import replacing
from policybench.running import mirror, remote
from policybench.running.cluster_workers import ClusterWorkers, Placeholders, new_task_key
from policybench.running.launcher import POLL_SECONDS
from policybench.running.live_files import LIVE_FILES
from policybench.running.lost_attempts import LostAttempts
from policybench.running.messages import Ending, Execution, JobOutcome, News, Progress
from policybench.running.waiting_jobs import WaitingJobs
from policybench.storage import run_folders
from policybench.storage.records import RunRecord, Status, description_of, write_record
from policybench.storage.run_folders import folder_of
from policybench.storage.run_tables import LIVE_TABLES

CONNECT_SECONDS = 10


class Cluster:
    """A backend for `run_jobs`. Without TLS files, Dask's own configuration applies."""

    def __init__(self, address: str, ca_file: Path | None, cert: Path | None, key: Path | None):
        if importlib.util.find_spec("distributed") is None:
            raise UsageError("--scheduler needs Dask: install policybench with its cluster extra")
        self._address = address
        files = {"tls_ca_file": ca_file, "tls_client_cert": cert, "tls_client_key": key}
        self._tls = {name: str(path) for name, path in files.items() if path}

    def __call__(
        self, jobs: list[Job], results: Path, workers: int | None, execution: Execution, stop: Event
    ) -> Generator[News, None, None]:
        with (
            self._connect() as client,
            closing(_Dispatcher(client, jobs, results, execution)) as dispatcher,
        ):
            while dispatcher.busy and not stop.is_set():
                yield from dispatcher.advance()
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
    future: Any  # Dask's handle on the task
    lock: BaseFileLock  # on the run's folder here, held until its result has come back
    alone: bool  # no other job of ours may join it on the worker
    sent_at: float  # on the monotonic clock


class _Dispatcher:
    """Keeps one job on each thread of each accepted worker.

    We choose the workers, and do not leave that to Dask, in order to keep jobs off the refused
    ones and to know which runs a worker had when it died.
    """

    def __init__(self, client: Any, jobs: list[Job], results: Path, execution: Execution) -> None:
        self._client, self._results, self._execution = client, results, execution
        self._waiting = WaitingJobs(jobs)
        self._submitted: dict[str, _Submitted] = {}  # by the key of the task
        self._workers = ClusterWorkers(client, jobs, execution)
        self._placeholders = Placeholders(client)
        self._lost = LostAttempts()
        self._first_steps: dict[str, int] = {}  # by the key of the task
        client.subscribe_topic(remote.STARTS_TOPIC, self._hear_of_start)
        self._live_news: dict[str, dict[str, Any]] = {}  # the latest, by the key of the task
        client.subscribe_topic(remote.LIVE_TOPIC, self._hear_of_progress)

    def _hear_of_progress(self, event: tuple[float, dict[str, Any]]) -> None:
        """Dask calls this in a thread of its own, so the files are written later."""
        _, news = event
        self._live_news[news["key"]] = news

    def _pass_on_progress(self) -> Generator[News, None, None]:
        while self._live_news:
            key, news = self._live_news.popitem()
            if submitted := self._submitted.get(key):
                folder = folder_of(submitted.job, self._results)
                for name in set(LIVE_FILES) & news["files"].keys():
                    with suppress(OSError), replacing(folder / name) as file:
                        file.write(news["files"][name])
                yield News(submitted.job, news["step"])

    def _hear_of_start(self, event: tuple[float, dict[str, Any]]) -> None:
        _, start = event
        self._first_steps[start["key"]] = start["step"]

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._submitted)

    def advance(self) -> Generator[News, None, None]:
        self._workers.survey()
        yield from self._pass_on_progress()
        yield from self._collect()
        for worker in self._workers.threads:
            while job := self._next_job_for(worker):
                yield News(job, self._start(job, worker))
        self._placeholders.keep(len(self._waiting))

    def _next_job_for(self, worker: str) -> Job | None:
        present = [each for each in self._submitted.values() if each.worker == worker]
        if len(present) >= self._workers.threads[worker] or any(each.alone for each in present):
            return None
        if not present and (job := self._waiting.take(self._lost.needs_own_worker)):
            return job
        return self._waiting.take(lambda job: not self._lost.needs_own_worker(job))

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
        key = new_task_key()
        placement = {"key": key, "workers": [worker]}
        if not run_folders.is_reusable(job, folder, InputCheck(follow_search_path=True)):
            write_record(folder, RunRecord(status=Status.RUNNING, step=0, **description_of(job)))
            future = self._client.submit(remote.train, job, self._execution, key, **placement)
        elif mirror.needs_mirroring(folder, self._execution):
            needed = (folder / name for name in (*LIVE_TABLES, mirror.RECEIPT))
            files = remote.read_files(folder, needed)
            future = self._client.submit(
                remote.mirror_only, job, self._execution, files, **placement
            )
        else:
            lock.release()
            return JobOutcome(Ending.COMPLETE)
        alone = self._lost.needs_own_worker(job)
        self._submitted[key] = _Submitted(job, worker, future, lock, alone, time.monotonic())
        return 0

    def _collect(self) -> Generator[News, None, None]:
        for key, submitted in list(self._submitted.items()):
            if submitted.worker in self._workers.threads and not submitted.future.done():
                continue
            outcome = self._fetch(submitted)
            del self._submitted[key]
            submitted.lock.release()
            submitted.future.release()
            if outcome.ending == Ending.INTERRUPTED:
                self._waiting.retry_first(submitted.job)
            elif outcome.ending == Ending.BUSY:  # an earlier attempt may still be saving
                self._waiting.retry_later(submitted.job)
            else:
                yield News(submitted.job, outcome)

    def _fetch(self, submitted: _Submitted) -> JobOutcome:
        """The outcome of an attempt that has ended. INTERRUPTED means that it is tried again."""
        job, worker, future = submitted.job, submitted.worker, submitted.future
        try:
            if not future.done():
                raise TimeoutError
            result: remote.RemoteResult = future.result(timeout=CONNECT_SECONDS)
        except TimeoutError:  # the worker has left, with the attempt or with its result
            if self._workers.shut_down_in_order(worker):
                return self._after_loss(submitted, crash=None)
            return self._after_loss(submitted, crash=f"its worker {worker} died")
        except Exception as error:
            return self._after_loss(submitted, crash=f"its worker {worker} raised {error!r}")
        if result.outcome.ending == Ending.INTERRUPTED:
            return self._after_loss(submitted, crash=None)
        return self._store(job, result)

    def _after_loss(self, submitted: _Submitted, crash: str | None) -> JobOutcome:
        """`crash` says what went wrong. It is None if the attempt was stopped in good order."""
        job, folder = submitted.job, folder_of(submitted.job, self._results)
        first_step = self._first_steps.get(submitted.future.key, 0)
        self._lost.note_attempt(job, first_step, seconds=time.monotonic() - submitted.sent_at)
        if crash:
            failure = self._lost.note_death(job, submitted.worker, crash, submitted.alone)
        else:
            failure = self._lost.note_shutdown(job)
        if failure is None:
            cause = crash or f"it was stopped on the worker {submitted.worker}"
            logging.warning("%s is tried again, because %s", job.name, cause)
            return JobOutcome(Ending.INTERRUPTED)
        if run_folders.is_complete(folder):  # it was only to be mirrored
            return JobOutcome(Ending.COMPLETE, notes=(f"it was not mirrored: {failure}",))
        return JobOutcome(Ending.FAILED, failure)

    def _store(self, job: Job, result: remote.RemoteResult) -> JobOutcome:
        """Write the files that came back into the run's folder here."""
        folder, result = folder_of(job, self._results), _failed_if_inputs_differ(job, result)
        try:
            for name, content in result.files.items():
                if Path(name).is_absolute() or ".." in Path(name).parts:
                    return JobOutcome(Ending.FAILED, f"its worker sent a file named {name}")
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with replacing(folder / name) as file:
                    file.write(content)
            if result.record:  # written last, because it is what says that the run is complete
                write_record(folder, replace(result.record, **description_of(job)))
        except OSError as error:
            return JobOutcome(Ending.FAILED, f"cannot write to {folder}: {error.strerror}")
        if result.outcome.ending == Ending.COMPLETE:
            run_folders.remove_checkpoint(folder)
        (folder / run_folders.PROGRESS).unlink(missing_ok=True)
        return result.outcome

    def close(self) -> None:
        """Closing the client then cancels our tasks, and their runs save and stop."""
        for submitted in self._submitted.values():
            submitted.lock.release()


def _failed_if_inputs_differ(job: Job, result: remote.RemoteResult) -> remote.RemoteResult:
    """A worker is accepted for what planning read. What its run read later is compared here."""
    record = result.record
    if record is None or record.inputs is None or record.status != Status.COMPLETE:
        return result
    inputs = record.inputs.for_another_machine()
    changes = InputCheck(follow_search_path=True).changes(inputs, job.folders)
    if not changes:
        return result
    error = f"its worker differs from your machine in {in_brief(changes)}"
    failed = replace(record, status=Status.FAILED, error=error, inputs=None)
    return remote.RemoteResult(JobOutcome(Ending.FAILED, error), failed, result.files)
