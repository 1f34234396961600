"""Mirrors a run to wandb. This is the run's end; wandb itself runs in wandb_process.py.

That process is a separate one, so no failure of wandb can touch the run, and it outlives a run
that dies for long enough to mark it as failed.
"""

import fcntl
import json
import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from policybench.experiments.jobs import Job
from policybench.files import without_paths, write_text
from policybench.running.messages import Ending, Execution
from policybench.running.signals import GRACE_SECONDS
from policybench.storage.records import FORMAT, LOCAL_FIELDS, description_of, read_versioned_json
from policybench.storage.run_folders import WANDB_FOLDER, WANDB_LOCK, WANDB_LOG
from policybench.storage.run_tables import LIVE_TABLES, read_rows

RECEIPT = f"{WANDB_FOLDER}/mirrored.json"  # lists where the complete run has been mirrored to

DEFAULT_PROJECT = "policybench"
FINISH_SECONDS = 60  # how long wandb may take over the rest of a run that has ended
# These fields of a record can hold paths of this machine.
PRIVATE_FIELDS = ("algorithm", "context", *LOCAL_FIELDS)

Rows = list[dict[str, float]]


class Mirror:
    """Sends one attempt at a run to wandb. It does nothing unless the execution asks for wandb."""

    def __init__(self, job: Job, folder: Path, execution: Execution) -> None:
        self._job, self._folder, self._execution = job, folder, execution
        self._process: subprocess.Popen[bytes] | None = None
        self._connection: Connection | None = None
        self._sender = ThreadPoolExecutor(1)  # a stalled mirror must not stall training
        self._rows_sent = dict.fromkeys(LIVE_TABLES.values(), 0)

    def start(self) -> None:
        if self._execution.wandb == "off":
            return
        with suppress(OSError):  # `finish` says that the run was not mirrored
            self._start_process()
        described = description_of(self._job)
        if self._job.environment:
            described["environment"] = without_paths(asdict(self._job.environment))
        self._send({key: value for key, value in described.items() if key not in PRIVATE_FIELDS})

    def _start_process(self) -> None:
        reading_end, writing_end = multiprocessing.Pipe(duplex=False)
        with (
            reading_end,
            (self._folder / WANDB_LOG).open("ab") as log,
            (self._folder / WANDB_LOCK).open("a+b") as lock,
        ):
            # The process inherits this lock and holds it until it ends: see `wait_for_mirrors`.
            fcntl.flock(lock, fcntl.LOCK_SH)
            arguments = map(str, (self._folder, reading_end.fileno(), os.getpid()))
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "policybench.running.wandb_process", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[reading_end.fileno(), lock.fileno()],
                env=wandb_environment(self._execution),
                start_new_session=True,  # it ends when the run does, not at Ctrl-C
            )
        self._connection = writing_end

    def send_new(self, metrics: Rows, evaluations: Rows) -> None:
        """Takes all the rows so far, and sends those that have not been sent."""
        for group, rows in zip(LIVE_TABLES.values(), (metrics, evaluations), strict=True):
            for row in rows[self._rows_sent[group] :]:
                known = {name: value for name, value in row.items() if value is not None}
                values = {f"{group}/{n}": value for n, value in known.items() if n != "step"}
                self._send({"env_step": int(row["step"])} | values)
            self._rows_sent[group] = len(rows)

    def finish(self, ending: Ending) -> tuple[str, ...]:
        """Tell wandb how the run ended, and wait for it. Returns any notes for the user."""
        if self._execution.wandb == "off":
            return ()
        self._send(ending)
        # An interrupted run must leave time to report its outcome before it is killed.
        patience = GRACE_SECONDS / 2 if ending == Ending.INTERRUPTED else FINISH_SECONDS
        if not self._ends_well(patience):
            return (f"wandb did not get the whole run; see {self._folder / WANDB_LOG}",)
        if ending == Ending.COMPLETE:
            with suppress(OSError):
                _add_to_receipt(self._folder, self._execution)
        return ()

    def _ends_well(self, seconds: float) -> bool:
        if self._process is None or self._connection is None:
            return False
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        self._process.kill()
        self._sender.shutdown(cancel_futures=True)
        self._connection.close()
        return self._process.wait() == 0

    def _send(self, message: dict[str, Any] | Ending) -> None:
        """Sending to a process that has died fails silently, and `finish` reports the death."""
        if self._connection is not None:
            self._sender.submit(self._connection.send_bytes, json.dumps(message).encode())


def wandb_environment(execution: Execution) -> dict[str, str]:
    """The environment variables of a process that imports wandb."""
    project = execution.wandb_project or os.environ.get("WANDB_PROJECT") or DEFAULT_PROJECT
    ours = {"WANDB_MODE": execution.wandb, "WANDB_PROJECT": project}
    return {"WANDB_ERROR_REPORTING": "false", **os.environ, **ours}


def needs_mirroring(folder: Path, execution: Execution) -> bool:
    """Whether a complete run has yet to be mirrored in the way that the execution asks for."""
    return execution.wandb != "off" and _destination(execution) not in _destinations(folder)


def mirror_complete_run(job: Job, folder: Path, execution: Execution) -> tuple[str, ...]:
    """Mirror a run from its tables, if that is needed. Returns any notes for the user."""
    if not needs_mirroring(folder, execution):
        return ()
    try:
        metrics, evaluations = (read_rows(folder / name) for name in LIVE_TABLES)
    except ValueError as error:
        return (f"it was not mirrored to wandb, because a table is damaged ({error})",)
    mirror = Mirror(job, folder, execution)
    mirror.start()
    mirror.send_new(metrics, evaluations)
    return mirror.finish(Ending.COMPLETE)


def wait_for_mirrors(folder: Path) -> None:
    """Wait until wandb has closed a run whose own process died and so could not wait for it."""
    deadline = time.monotonic() + FINISH_SECONDS
    with suppress(OSError), (folder / WANDB_LOCK).open("r+b") as lock:
        while time.monotonic() < deadline:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            time.sleep(0.05)


def portable_wandb_files(folder: Path) -> list[Path]:
    """The files of wandb in a run's folder that are of use on another machine."""
    offline_runs = folder.glob(f"{WANDB_FOLDER}/offline-run-*/**/*")
    paths = [*offline_runs, folder / WANDB_LOG, folder / RECEIPT]
    return [path for path in paths if path.is_file() and not path.is_symlink()]


def _destination(execution: Execution) -> dict[str, str]:
    return {"mode": execution.wandb, "project": execution.wandb_project or DEFAULT_PROJECT}


def _destinations(folder: Path) -> list[dict[str, str]]:
    return list(read_versioned_json(folder / RECEIPT).get("destinations", []))


def _add_to_receipt(folder: Path, execution: Execution) -> None:
    if needs_mirroring(folder, execution):
        destinations = [*_destinations(folder), _destination(execution)]
        (folder / WANDB_FOLDER).mkdir(exist_ok=True)
        receipt = {"format": FORMAT, "destinations": destinations}
        write_text(folder / RECEIPT, json.dumps(receipt) + "\n")
