"""Runs jobs on this machine, each in a process of its own."""

import multiprocessing
import os
import time
from collections import deque
from collections.abc import Generator
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from threading import Event

from policybench.running.jobs import Execution, Job, Outcome
from policybench.running.signals import GRACE_SECONDS

RETRY_SECONDS = 2
# A job's progress: the step that it has reached, or how it ended.
News = tuple[Job, int | Outcome]


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_locally(
    jobs: list[Job], results: Path, workers: int, execution: Execution, stop: Event
) -> Generator[News, None, None]:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["policybench.running.worker"])
    waiting = deque((0.0, job) for job in jobs)  # each with the time before which it must not start
    active: dict[Connection, tuple[Job, BaseProcess]] = {}
    deadline = None
    try:
        while active or (waiting and not stop.is_set()):
            if stop.is_set() and deadline is None:
                deadline = time.monotonic() + GRACE_SECONDS
                for _, process in active.values():
                    process.terminate()
            if deadline and time.monotonic() > deadline:
                return
            due = waiting and waiting[0][0] <= time.monotonic()
            if due and len(active) < workers and not stop.is_set():
                _, job = waiting.popleft()
                receiver, sender = context.Pipe(duplex=False)
                process = context.Process(
                    target=_work, args=(job, job.folder(results), execution, sender)
                )
                process.start()
                sender.close()
                active[receiver] = job, process
                continue
            for ready in wait(list(active), timeout=0.2):
                assert isinstance(ready, Connection)
                job, process = active[ready]
                message = _receive(ready, process, stop)
                if isinstance(message, Outcome):
                    process.join()
                    ready.close()
                    del active[ready]
                    if message.status == "busy":
                        waiting.append((time.monotonic() + RETRY_SECONDS, job))
                yield job, message
    finally:
        for _, process in active.values():
            process.kill()
            process.join()


def _work(job: Job, folder: Path, execution: Execution, runner: Connection) -> None:
    from policybench.running.worker import work  # the runner itself has no need of it

    def send(message: int | Outcome) -> None:
        with suppress(OSError):  # the runner may be dead
            runner.send(message)

    parent = multiprocessing.parent_process()
    assert parent is not None
    send(work(job, folder, execution, send, parent.join))


def _receive(connection: Connection, process: BaseProcess, stop: Event) -> int | Outcome:
    try:
        message: int | Outcome = connection.recv()
    except EOFError:
        process.join()
        if stop.is_set():
            return Outcome("interrupted")
        return Outcome("failed", f"its process died with exit code {process.exitcode}")
    return message
