"""The process of one run, forked from the launcher's server."""

import os
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from policybench.errors import UsageError
from policybench.running.execution import execute
from policybench.running.messages import Assignment, Ending, JobOutcome, Progress
from policybench.running.signals import stop_requests
from policybench.storage.run_folders import LOG


def work(assignment: Assignment, server: Connection) -> None:
    """Train the job, and tell the server each step reached and then the outcome."""

    def report(progress: Progress) -> None:
        with suppress(OSError):  # the server may have died
            server.send(progress)

    with stop_requests(impatient=False) as stop:

        def stop_when_told() -> None:
            server.poll(None)  # returns when the server sends its order to stop, or dies
            stop.set()

        threading.Thread(target=stop_when_told, daemon=True).start()
        with suppress(OSError):  # `execute` reports a folder that cannot be written
            _send_output_to_log(assignment.folder)
        folder, (working_directory, *_) = assignment.folder.absolute(), assignment.job.folders
        with suppress(OSError):  # so that a relative path means the same on a cluster's worker
            os.chdir(working_directory)
        try:
            outcome = execute(assignment.job, folder, assignment.execution, stop, report)
        except UsageError as error:
            outcome = JobOutcome(Ending.FAILED, str(error))
    with suppress(OSError):  # now, because the server kills a process that is slow to exit
        sys.stdout.flush()
    report(outcome)


def _send_output_to_log(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / LOG).open("ab") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())
