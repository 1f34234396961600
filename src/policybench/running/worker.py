"""The process of one run. Locally it is forked from a server that has imported this module."""

import contextlib
import importlib
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from policybench.errors import UsageError
from policybench.running import sources, store
from policybench.running.execution import execute
from policybench.running.jobs import Execution, Job, Outcome
from policybench.running.signals import stop_requests

# Done once in the server, for every run. It also keeps edits made meanwhile out of the runs.
for _module in (*sources.harness_sources(), "scipy.linalg", "gymnasium.envs.classic_control"):
    importlib.import_module(_module.removesuffix(".__init__"))
sources.code_of(sources.harness_sources(), [])


def work(
    job: Job,
    folder: Path,
    execution: Execution,
    on_step: Callable[[int], None],
    wait_for_parent_to_die: Callable[[], object],
) -> Outcome:
    with stop_requests(impatient=False) as stop:

        def stop_when_orphaned() -> None:
            wait_for_parent_to_die()
            stop.set()

        threading.Thread(target=stop_when_orphaned, daemon=True).start()
        with contextlib.suppress(OSError):  # `execute` reports a folder that cannot be written
            _redirect_output(folder)
        try:
            return execute(job, folder, execution, stop, on_step)
        except UsageError as error:
            return Outcome("failed", str(error))


def _redirect_output(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / store.LOG).open("ab") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())
