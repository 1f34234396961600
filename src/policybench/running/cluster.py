"""Runs jobs on a Dask cluster. Jobs go out and results come back as messages, without a disk."""

import importlib.util
import json
import logging
import time
from collections import deque
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path
from threading import Event
from typing import Any

from filelock import Timeout

from policybench.errors import UsageError
from policybench.files import replacing
from policybench.running import remote, store
from policybench.running.jobs import Execution, Job, Outcome
from policybench.running.processes import RETRY_SECONDS, News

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
        self, jobs: list[Job], results: Path, workers: int, execution: Execution, stop: Event
    ) -> Generator[News, None, None]:
        with self._connect() as client, ExitStack() as cleanup:
            dispatcher = _Dispatcher(client, jobs, results, execution)
            cleanup.callback(dispatcher.cancel)
            while dispatcher.busy and not stop.is_set():
                yield from dispatcher.submit()
                yield from dispatcher.collect()
                time.sleep(0.2)

    def _connect(self) -> Any:
        distributed: Any = importlib.import_module("distributed")
        try:
            encrypted = {"require_encryption": True} if self._tls else {}
            security = distributed.Security(**self._tls, **encrypted)
            return distributed.Client(self._address, security=security, timeout=CONNECT_SECONDS)
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            raise UsageError(f"cannot reach the scheduler at {self._address}: {error}") from None


class _Dispatcher:
    """Keeps one job on each thread of each worker that has our code and libraries."""

    def __init__(self, client: Any, jobs: list[Job], results: Path, execution: Execution) -> None:
        self._client, self._results, self._execution = client, results, execution
        self._waiting = deque((0.0, job) for job in jobs)
        self._examples = list({job.experiment: job for job in jobs}.values())
        self._active: dict[Any, tuple[Job, str, ExitStack]] = {}  # by future: job, worker, lock
        self._refusals: dict[str, str | None] = {}
        self._losses: dict[Path, int] = {}
        self._threads: dict[str, int] = {}
        self._said_idle = False

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._active)

    def submit(self) -> Generator[News, None, None]:
        self._survey()
        for worker, threads in self._threads.items():
            free = threads - sum(own == worker for _, own, _ in self._active.values())
            while free > 0 and self._waiting and self._waiting[0][0] <= time.monotonic():
                _, job = self._waiting.popleft()
                outcome = self._start(job, worker)
                free -= outcome is None
                yield job, outcome or 0

    def _survey(self) -> None:
        workers = self._client.nthreads()
        for worker in workers.keys() - self._refusals.keys():
            answers = self._client.run(
                remote.refusal, self._examples, workers=[worker], on_error="return"
            )
            if isinstance(answer := answers.get(worker), OSError):
                continue  # it has just left
            self._refusals[worker] = None if answer is None else str(answer)
            if answer is not None:
                logging.warning("the worker %s is refused: %s", worker, answer)
        self._threads = {w: n for w, n in workers.items() if self._refusals.get(w, "") is None}
        if workers and all(self._refusals.get(worker) for worker in workers):
            raise UsageError(f"every worker is refused: {self._refusals[next(iter(workers))]}")
        if not workers and not self._said_idle:
            logging.warning("waiting for a worker to join the cluster")
        self._said_idle = not workers

    def _start(self, job: Job, worker: str) -> Outcome | None:
        folder, held = job.folder(self._results), ExitStack()
        folder.mkdir(parents=True, exist_ok=True)
        try:
            held.enter_context(store.lock(folder))
        except Timeout:
            self._waiting.append((time.monotonic() + RETRY_SECONDS, job))
            return Outcome("busy")
        if store.is_complete(folder):
            held.close()
            return Outcome("complete")
        store.write_record(folder, job.record() | {"status": "running", "step": 0})
        future = self._client.submit(remote.run, job, self._execution, workers=[worker], pure=False)
        self._active[future] = job, worker, held
        return None

    def collect(self) -> Generator[News, None, None]:
        for future, (job, worker, held) in list(self._active.items()):
            if worker in self._threads and not future.done():
                continue
            del self._active[future]
            with held:
                outcome = self._fetch(future, job, worker in self._threads)
            future.cancel()
            if outcome.status == "interrupted":
                self._waiting.appendleft((0.0, job))
            else:
                yield job, outcome

    def _fetch(self, future: Any, job: Job, worker_alive: bool) -> Outcome:
        folder = job.folder(self._results)
        try:
            if not worker_alive:
                raise TimeoutError("its worker left")
            answer: tuple[Outcome, dict[str, bytes]] = future.result(timeout=60)
        except Exception as error:
            self._losses[folder] = self._losses.get(folder, 0) + 1
            if worker_alive and self._losses[folder] >= 3:
                return Outcome("failed", f"on the cluster: {error!r}")
            return Outcome("interrupted")
        outcome, files = answer
        try:
            for name in (*store.OUTPUTS, store.LOG):
                if name in files:
                    with replacing(folder / name) as file:
                        file.write(files[name])
            if store.RECORD in files:  # last, because it is what says that the run is complete
                store.write_record(folder, json.loads(files[store.RECORD]) | job.record())
        except OSError as error:
            return Outcome("failed", f"cannot write to {folder}: {error.strerror}")
        (folder / store.CHECKPOINT).unlink(missing_ok=True)
        return outcome

    def cancel(self) -> None:
        """Dask cannot stop a task that has started, so the workers are told to."""
        try:
            if self._active:
                started = [remote.key(job) for job, _, _ in self._active.values()]
                self._client.run(remote.stop, started, on_error="ignore")
        finally:
            for _, _, held in self._active.values():
                held.close()
