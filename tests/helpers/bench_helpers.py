"""Runs `bench` in the background, and compares what it leaves."""

import contextlib
import os
import signal
import subprocess
import sys
import time

from policybench.storage.run_folders import CHECKPOINT, OUTPUTS, find_runs


@contextlib.contextmanager
def bench(folder, results, *more, **options):
    command = [sys.executable, "-m", "policybench", "bench", "suite.toml", "--no-report"]
    with subprocess.Popen(
        [*command, "--results", results, *more],
        cwd=folder,
        start_new_session=True,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def finish(folder, results, *more, **options):
    with bench(folder, results, *more, **options) as process:
        messages = process.communicate()[1]
        assert process.returncode == 0, messages
    return messages


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def checkpoints(results):
    return list(results.glob(f"*/*/*/*/{CHECKPOINT}"))


def contents(results):
    assert not checkpoints(results)
    return {
        (run.folder.relative_to(results), name): (run.folder / name).read_bytes()
        for run in find_runs(results)
        for name in OUTPUTS
    }
